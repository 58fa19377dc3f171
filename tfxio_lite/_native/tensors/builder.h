// Appends the parts of one tensor to a packet. Every layout writes through it.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include "tensors/plan.h"

namespace tfxio {

// Values that are copied to the end of a new part: `count` from `start` on, or as many defaults.
struct Stretch {
  static constexpr int64_t kDefaults = -1;
  int64_t start, count;
};

inline int64_t Multiply(const std::vector<int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

inline std::vector<int64_t> Prepend(int64_t first, const std::vector<int64_t>& rest) {
  std::vector<int64_t> shape(rest.size() + 1, first);
  std::copy(rest.begin(), rest.end(), shape.begin() + 1);
  return shape;
}

// Calls `visit` with an unsigned integer of 1, 2, 4 or 8 bytes, as which any number can be moved.
template <typename Visit>
void VisitItemType(size_t bytes, Visit visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

// Gives a part its memory, and fills that with numbers or strings from first to last.
class PartWriter {
 public:
  PartWriter(Packet& packet, Part& part, size_t most_bytes);

  TFXIO_INLINE void Write(const std::string& value) {
    CopyShort(next_, View(value).data, value.size());
    next_ += value.size();
    if (end_) *++end_ = next_ - data_;
  }

  TFXIO_INLINE void Copy(const Part& source, int64_t start, int64_t count) {
    const auto find_byte = [&](int64_t item) {
      return end_ ? source.offsets[item] : item * static_cast<int64_t>(source.dtype.bytes);
    };
    const int64_t first_byte = find_byte(start), shift = (next_ - data_) - first_byte;
    for (int64_t i = 1; end_ && i <= count; ++i) *++end_ = source.offsets[start + i] + shift;
    const auto size = static_cast<size_t>(find_byte(start + count) - first_byte);
    CopyShort(next_, source.data + first_byte, size);
    next_ += size;
  }

 private:
  uint8_t* const data_;
  uint8_t* next_;
  int64_t* end_;  // the last offset that was written, for strings
};

struct TensorBuilder {
  [[noreturn]] void Refuse(Misfit misfit, size_t column, int64_t row, int64_t found = 0,
                           int64_t expected = 0) const {
    throw TensorError{misfit, {}, column, row, found, expected};
  }

  // Both append a part, and return where to write it.
  uint8_t* AddNumbers(Dtype dtype, std::vector<int64_t> shape) const;
  int64_t* AddIntegers(std::vector<int64_t> shape) const {
    return reinterpret_cast<int64_t*>(AddNumbers(Dtype{}, std::move(shape)));
  }

  // Appends a part that holds these stretches of `values`. `num_defaults` counts their defaults.
  void AddCopy(const Part& values, const std::vector<Stretch>& stretches,
               std::vector<int64_t> shape, int64_t num_defaults = 0) const;

  template <typename Visit>
  void VisitMembers(Visit visit) const;

  const TensorPlan& plan;
  Packet& packet;
  const int64_t num_rows;
};

// Calls `visit` with a builder for each plan, and has an error say which plan that was.
template <typename Visit>
void VisitPlans(const std::vector<TensorPlan>& plans, Packet& packet, int64_t num_rows,
                Visit visit) {
  for (size_t i = 0; i < plans.size(); ++i) {
    try {
      visit(TensorBuilder{plans[i], packet, num_rows});
    } catch (TensorError& error) {
      error.tensor.insert(error.tensor.begin(), i);
      throw;
    }
  }
}

template <typename Visit>
void TensorBuilder::VisitMembers(Visit visit) const {
  VisitPlans(plan.members, packet, num_rows, visit);
}

}  // namespace tfxio
