// The permutations behind shuffled orders. Saved positions rest on them.
#pragma once

#include <algorithm>
#include <vector>

#include "base/buffer.h"
#include "base/splitmix.h"

namespace tfxio {

// Returns the int64s below `size`, sorted by SplitMix64's output for `first` and each next number.
// That is a bijection, so there is no tie.
inline Buffer MakePermutation(size_t size, uint64_t first, uint64_t seed) {
  const auto hash = [=](uint64_t i) { return Scramble((first + i) * kGolden + seed); };
  // Hashes are spread evenly, so their top bits sort them into buckets of one or two.
  int shift = 63;
  while ((uint64_t{1} << (64 - shift)) < size / 2) --shift;
  std::vector<size_t> ends((size_t{1} << (64 - shift)) + 1);
  for (size_t i = 0; i < size; ++i) ++ends[(hash(i) >> shift) + 1];
  for (size_t bucket = 1; bucket < ends.size(); ++bucket) ends[bucket] += ends[bucket - 1];
  Buffer buffer;
  auto* order = reinterpret_cast<uint64_t*>(buffer.Room(size * sizeof(uint64_t)));
  buffer.Advance(size * sizeof(uint64_t));
  for (size_t i = 0; i < size; ++i) order[ends[hash(i) >> shift]++] = i;
  for (size_t i = 1; i < size; ++i) {
    const uint64_t own = hash(order[i]);
    for (size_t at = i; at && hash(order[at - 1]) > own; --at) std::swap(order[at - 1], order[at]);
  }
  return buffer;
}

}  // namespace tfxio
