// Counts equal strings for statistics, by a hash that is the same in every process.
#pragma once

#include <stdexcept>
#include <vector>

#include "base/buffer.h"
#include "base/splitmix.h"

namespace tfxio {

inline uint64_t Hash(Span bytes) {
  uint64_t state = Scramble(bytes.size + 1), tail = 0;
  size_t at = 0;
  for (; at + 8 <= bytes.size; at += 8) state = Scramble(state ^ Load<uint64_t>(bytes.data + at));
  if (at < bytes.size) std::memcpy(&tail, bytes.data + at, bytes.size - at);
  return Scramble(state ^ tail);
}

struct Tallied {
  uint64_t hash, count, first;  // the last is the index of its first occurrence
};

// One Tallied for each distinct string. String i is `data` from offsets[i] to offsets[i + 1].
inline Buffer TallyStrings(const int64_t* offsets, size_t count, Span data) {
  Buffer found;
  size_t distinct = 0;
  std::vector<uint32_t> slots(4096);  // 0, or one more than an index into `found`
  const auto find_slot = [&](uint64_t hash) -> uint32_t& {
    size_t at = hash & (slots.size() - 1);
    while (slots[at] && found.as<Tallied>()[slots[at] - 1].hash != hash) {
      at = (at + 1) & (slots.size() - 1);
    }
    return slots[at];
  };
  for (size_t i = 0; i < count; ++i) {
    const auto start = static_cast<size_t>(offsets[i]), stop = static_cast<size_t>(offsets[i + 1]);
    if (start > stop || stop > data.size) throw std::invalid_argument("offsets pass their data");
    const uint64_t hash = Hash({data.data + start, stop - start});
    if (uint32_t& slot = find_slot(hash); slot) {
      ++found.as<Tallied>()[slot - 1].count;
    } else {
      if (distinct == UINT32_MAX) throw std::length_error("too many distinct strings in one array");
      found.Push(Tallied{hash, 1, i});
      slot = static_cast<uint32_t>(++distinct);
      if (4 * distinct < slots.size()) continue;
      slots.assign(4 * slots.size(), 0);
      for (uint32_t n = 0; n < distinct; ++n) find_slot(found.as<Tallied>()[n].hash) = n + 1;
    }
  }
  return found;
}

}  // namespace tfxio
