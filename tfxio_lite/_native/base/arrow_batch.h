// Batches as struct arrays of the Arrow C Data Interface.
#pragma once

#include <memory>
#include <vector>

#include "base/lists.h"

// Both layouts are fixed by https://arrow.apache.org/docs/format/CDataInterface.html.
struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

namespace tfxio {

inline bool GetBit(const void* bits, int64_t index) {
  return static_cast<const uint8_t*>(bits)[index / 8] >> (index % 8) & 1;
}

// Owns a root ArrowArray until a consumer moves it out, which sets its `release` to null.
class ExportedBatch {
 public:
  ExportedBatch() : root_{} {}  // owns nothing
  // Moves `root` here.
  explicit ExportedBatch(ArrowArray& root) : root_(root) { root.release = nullptr; }
  ExportedBatch(ExportedBatch&& other) noexcept : ExportedBatch(other.root_) {}
  ~ExportedBatch() {
    if (root_.release) root_.release(&root_);
  }
  ArrowArray* root() { return &root_; }
  const ArrowArray* root() const { return &root_; }

 private:
  ArrowArray root_;
};

// Builds one batch, from its leaves up. The batch is compact: no array has an offset, offsets are
// int64 and start at 0, and a null list covers no items.
//
// The Buffers that it is given must live until Finish(), and be cleared before they are used again.
class BatchBuilder {
 public:
  BatchBuilder();
  ~BatchBuilder();

  ArrowArray* AddNullArray(size_t length);
  // Strings have `offsets`, and numbers have none.
  ArrowArray* AddValues(size_t length, Buffer* offsets, Buffer& data);
  // The same, but `data` stays where it is. Give its owner to KeepAlive().
  ArrowArray* AddBorrowedValues(size_t length, Buffer* offsets, const void* data);
  ArrowArray* AddLists(Lists& lists, ArrowArray* items);
  ArrowArray* AddStructs(size_t length, std::vector<ArrowArray*> fields);
  void SetNulls(ArrowArray* array, Nulls& nulls);
  void KeepAlive(std::shared_ptr<const void> owner);

  ExportedBatch Finish(size_t num_rows, std::vector<ArrowArray*> columns);

 private:
  struct Storage;
  void Keep(Buffer& buffer, const void** slot);

  std::unique_ptr<Storage> storage_;

  // What Finish() has yet to place. Lists of one value each all share the offsets 0, 1, 2, ...
  std::vector<std::pair<const Buffer*, const void**>> small_;
  size_t small_bytes_ = 0;
  std::vector<const void**> single_offsets_;
  size_t longest_single_ = 0;
};

}  // namespace tfxio
