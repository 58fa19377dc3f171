// A 64-bit identity for a string, which is the same in every process.
#pragma once

#include "buffer.h"

namespace tfxio {

// SplitMix64's finaliser: a bijection in which every bit moves every other.
inline uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

inline uint64_t Hash(Span bytes) {
  uint64_t state = Mix(bytes.size + 1), tail = 0;
  size_t at = 0;
  for (; at + 8 <= bytes.size; at += 8) state = Mix(state ^ Load<uint64_t>(bytes.data + at));
  if (at < bytes.size) std::memcpy(&tail, bytes.data + at, bytes.size - at);
  return Mix(state ^ tail);
}

}  // namespace tfxio
