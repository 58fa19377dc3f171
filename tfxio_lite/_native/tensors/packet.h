// A packet holds all tensors of one batch, as flat parts that no framework has seen yet.
//
// A dense tensor is one part. A sparse one is its values, indices and dense shape. A ragged one is
// its values, and then its row splits from the outermost on.
#pragma once

#include <string>

#include "base/arrow_batch.h"

namespace tfxio {

// The type of a part's items.
struct Dtype {
  char kind = 'i';   // as in NumPy: 'i', 'u', 'f' or 'b', or 'O' for strings
  size_t bytes = 8;  // of a number

  bool is_string() const { return kind == 'O'; }
};

struct Part {
  Dtype dtype;
  std::vector<int64_t> shape;
  size_t count = 0;                  // the product of the shape
  const uint8_t* data = nullptr;     // never null
  const int64_t* offsets = nullptr;  // of strings: count + 1, from 0
  bool is_in_batch = false;          // if not, `data` is the start of one of the packet's buffers

  size_t CountDataBytes() const {
    return offsets ? static_cast<size_t>(offsets[count]) : count * dtype.bytes;
  }
};

// Wherever a column's buffer already is a part, the part points into the batch. So a value is
// written once by the decoder, and at most once more, into the framework's tensor.
struct Packet {
  Packet() = default;  // without a batch
  explicit Packet(ExportedBatch source) : batch(std::move(source)) {}

  // Returns room for `count` items, which lives as long as the packet does.
  template <typename T>
  T* Allocate(size_t count) {
    return reinterpret_cast<T*>(buffers.emplace_back().Room(count * sizeof(T) + 1));
  }

  Part TakeLastPart() {
    Part part = std::move(parts.back());
    parts.pop_back();
    return part;
  }

  ExportedBatch batch;
  std::vector<Buffer> buffers;
  std::vector<Part> parts;
  bool borrows = false;  // whether the batch points into memory that Python owns, and may change

  // Set if this only takes the place of a batch that failed. The code is one of TensorFlow's.
  int error_code = 0;
  std::string error_message;
};

}  // namespace tfxio
