// Finds the ids of a vocabulary's values. An integer is looked up as its eight bytes.
#pragma once

#include <vector>

#include "base/buffer.h"

namespace tfxio {

class Vocabulary {
 public:
  static constexpr int64_t kUnknown = -1;

  // `data` holds the values end to end, in the order of their ids.
  Vocabulary(Span data, const std::vector<uint32_t>& sizes);

  int64_t size() const { return static_cast<int64_t>(size_); }

  // Writes the ids of the values from `data + offsets[i]` to `data + offsets[i + 1]`.
  void Find(const uint8_t* data, const int64_t* offsets, size_t count, int64_t* ids) const;

 private:
  // A value of up to eight bytes is its own key. A longer one's key is its hash.
  struct Slot {
    uint64_t key;
    uint32_t size;
    uint32_t id_and_one;  // 0 in an empty slot
  };

  size_t FindHome(uint64_t key) const;
  size_t FindNext(size_t slot) const { return slot + 1 == num_slots_ ? 0 : slot + 1; }
  int64_t FindOne(Span value, uint64_t key, size_t home) const;

  const size_t size_, num_slots_;
  Buffer slots_;
  std::vector<uint8_t> data_;   // these two stay empty unless a value is longer than a key
  std::vector<size_t> starts_;  // by id
};

}  // namespace tfxio
