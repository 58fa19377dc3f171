// SplitMix64, as in hashing.py. Saved positions rest on it; tests/stored holds some.
#pragma once

#include <cstdint>

namespace tfxio {

// 2^64 over the golden ratio. It is odd, and a product with it has well-spread high bits.
constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;

// Returns SplitMix64's output for a state: a bijection in which every bit moves every other.
inline uint64_t Scramble(uint64_t state) {
  state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
  state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
  return state ^ (state >> 31);
}

}  // namespace tfxio
