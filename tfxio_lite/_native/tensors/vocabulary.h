// Gives ids to distinct values, and counts them. An integer is taken as its eight bytes.
#pragma once

#include <vector>

#include "base/buffer.h"

namespace tfxio {

// Strings end to end. String i is `data` from offsets[i] to offsets[i + 1].
struct Strings {
  const uint8_t* data;
  const int64_t* offsets;
  size_t count;

  Span operator[](size_t i) const {
    return {data + offsets[i], static_cast<size_t>(offsets[i + 1] - offsets[i])};
  }
};

// Threads may share one while none adds to it.
class Vocabulary {
 public:
  static constexpr int64_t kUnknown = -1;

  Vocabulary();

  int64_t size() const { return static_cast<int64_t>(offsets_.size() - 1); }
  Strings GetValues() const { return {data_.data(), offsets_.data(), offsets_.size() - 1}; }

  // Both write each value's id. The first gives a new value the next one.
  void Add(Strings values, int64_t* ids);
  void Find(Strings values, int64_t* ids) const;

 private:
  // A value of up to eight bytes is its own key. A longer one's key is its hash.
  struct Slot {
    uint64_t key;
    uint32_t size;        // its last bits
    uint32_t id_and_one;  // 0 in an empty slot
  };

  void Reserve(size_t num_values);
  size_t FindHome(uint64_t key) const;
  size_t FindNext(size_t slot) const { return slot + 1 == num_slots_ ? 0 : slot + 1; }
  // Calls `visit(i, key, slot)` with the slot that holds each value, or else the empty one for it.
  template <typename Visit>
  void VisitSlots(Strings values, Visit visit) const;

  size_t num_slots_ = 0;
  Buffer slots_;
  Buffer data_;
  std::vector<int64_t> offsets_ = {0};
};

// For one thread at a time.
struct Counter {
  // Counts each value once, or `weights[i]` times if there are weights.
  void Add(Strings values, const int64_t* weights);

  Vocabulary distinct;
  std::vector<int64_t> counts;  // by id
};

}  // namespace tfxio
