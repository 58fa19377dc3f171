// A chunk of a table: Arrow arrays as a format gave them, seen as columns of the common encoding.
#pragma once

#include "base/arrow_batch.h"

namespace tfxio {

// One level of a column. It points into an ArrowArray, whose offset it has applied.
struct ColumnView {
  enum class Type { kNull, kNumbers, kStrings, kLists, kStructs };

  bool IsNull(int64_t i) const { return validity && !GetBit(validity, i + validity_offset); }

  // Where list i starts in its child, string i in `data`, or struct i in its children.
  int64_t GetStart(int64_t i) const {
    if (offsets64) return offsets64[i];
    return offsets32 ? offsets32[i] : first + i * size;
  }

  // String i, which must not be null.
  Span GetString(int64_t i) const {
    if (indices) i = indices[i];
    const int64_t start = GetStart(i);
    return {data + start, static_cast<size_t>(GetStart(i + 1) - start)};
  }

  // Calls `visit` with strings `start` to `stop` of a dictionary column. A null gives no bytes.
  template <typename Visit>
  TFXIO_INLINE void VisitEntries(int64_t start, int64_t stop, Visit visit) const {
    // Copies, which the compiler need not load again after each store of `visit`.
    const int32_t *const entries = indices, *const offsets = offsets32;
    const uint8_t* const text = data + first;
    const auto width = static_cast<size_t>(size);
    if (validity || offsets64) {
      for (int64_t i = start; i < stop; ++i) visit(IsNull(i) ? Span{} : GetString(i));
    } else if (offsets) {
      for (int64_t i = start; i < stop; ++i) {
        const int32_t* const bounds = offsets + entries[i];
        visit(Span{text + bounds[0], static_cast<size_t>(bounds[1] - bounds[0])});
      }
    } else {
      for (int64_t i = start; i < stop; ++i) {
        visit(Span{text + static_cast<size_t>(entries[i]) * width, width});
      }
    }
  }

  Type type = Type::kNull;
  const void* validity = nullptr;  // absent if nothing is null
  int64_t validity_offset = 0;
  const int64_t* offsets64 = nullptr;
  const int32_t* offsets32 = nullptr;
  int64_t first = 0;                 // without offsets: where the first starts
  int64_t size = 1;                  // without offsets: the items of a list, or a value's bytes
  const uint8_t* data = nullptr;     // of numbers and strings
  const int32_t* indices = nullptr;  // of strings in a dictionary, which the offsets then describe
  std::vector<ColumnView> children;
};

// It takes lists of any width or of a fixed size, structs, numbers, and strings of any width or in
// a dictionary with int32 indices. A column of single values is seen as lists of one. It never
// changes, so threads may share it.
class TableChunk : public std::enable_shared_from_this<TableChunk> {
 public:
  // Throws std::invalid_argument for any other type, and for offsets that pass their items.
  TableChunk(const ArrowSchema& schema, ExportedBatch batch);

  const ColumnView& root() const { return root_; }
  size_t num_rows() const { return rows_.size(); }

  // A Span for each row, so that a table's rows are cut and shuffled just as records are. Its size
  // is the row's in the common encoding. Block edges rest on these sizes, and so do seeded orders
  // and the saved positions in tests/stored.
  Buffer MakeSpans() const;

  // Finds the chunk and the row that such a Span stands for.
  static std::pair<const TableChunk*, int64_t> Resolve(Span row) {
    const auto* entry = reinterpret_cast<const TableChunk* const*>(row.data);
    return {*entry, entry - (*entry)->rows_.data()};
  }

 private:
  ExportedBatch batch_;
  ColumnView root_;
  std::vector<const TableChunk*> rows_;  // each is `this`; what tells them apart is their address
};

}  // namespace tfxio
