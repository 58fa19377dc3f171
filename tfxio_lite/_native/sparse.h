// The coordinates of a sparse tensor whose rows are lists.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "buffer.h"

namespace tfxio {

// Appends an int64 pair (row, position) for each value. Returns the longest row's length.
inline int64_t SparseIndices(const int64_t* splits, size_t size, Buffer& out) {
  if (size == 0 || splits[0] != 0 || splits[size - 1] > INT64_MAX / 16 ||
      !std::is_sorted(splits, splits + size)) {
    throw std::invalid_argument("row splits must rise from 0");
  }
  const size_t bytes = static_cast<size_t>(splits[size - 1]) * 2 * sizeof(int64_t);
  auto* next = reinterpret_cast<int64_t*>(out.Room(bytes));
  int64_t longest = 0;
  for (size_t row = 0; row + 1 < size; ++row) {
    const int64_t length = splits[row + 1] - splits[row];
    longest = std::max(longest, length);
    for (int64_t position = 0; position < length; ++position) {
      *next++ = static_cast<int64_t>(row);
      *next++ = position;
    }
  }
  out.Advance(bytes);
  return longest;
}

}  // namespace tfxio
