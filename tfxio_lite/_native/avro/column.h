// The Arrow buffers that the values of one Avro type are decoded into.
#pragma once

#include "avro/decimals.h"
#include "avro/type.h"
#include "base/arrow_batch.h"

namespace tfxio {

// A row writes to more buffers than the processor can follow and fetch ahead by itself.
TFXIO_INLINE void PrefetchEnd(const Buffer& buffer) {
  const uintptr_t end = reinterpret_cast<uintptr_t>(buffer.data()) + buffer.size();
  Prefetch(reinterpret_cast<const void*>(end + kAlignment));
}

// It has a child for each of its type's. One that is not wanted stays empty, and so does a
// kOptional, whose child holds its values and nulls.
struct AvroColumn {
  // `source` must outlive the column.
  explicit AvroColumn(const AvroType& source);

  // Empties the column, and makes room for about `count` values. Call it before each batch.
  void Start(size_t count);

  template <typename Number>
  TFXIO_INLINE void AddNumber(Number number) {
    values.Push(number);
    PrefetchEnd(values);
  }
  TFXIO_INLINE void AddFixed(Span run) {
    if (!run.size) return;
    CopyShort(values.Room(run.size), run.data, run.size);
    values.Advance(run.size);
    PrefetchEnd(values);
  }
  TFXIO_INLINE void AddBytes(Span run) {
    AddFixed(run);
    lists.offsets.Push(static_cast<int64_t>(values.size()));
    PrefetchEnd(lists.offsets);
  }
  void AddBit(bool is_set) {
    if (lists.length % 8 == 0) values.Push(uint8_t{0});
    values.data()[lists.length / 8] |= static_cast<uint8_t>(is_set << (lists.length % 8));
  }
  // Both return how many bytes they wrote. A placeholder is what a field of a null record has.
  size_t AddNull();
  size_t AddPlaceholder();

  size_t CountValues() const;
  size_t CountFields() const;  // of a record, with those of the records in it

  // The column must stay as it is until the builder has finished.
  ArrowArray* Export(BatchBuilder& builder);
  std::vector<ArrowArray*> ExportFields(BatchBuilder& builder);

  // Copies of the type's, which spare the loop over values a pointer.
  AvroKind kind;
  bool is_wanted;
  int64_t size;

  Buffer values;
  Lists lists;  // the length and nulls of any column, and the offsets of arrays and of runs
  std::vector<AvroColumn> children;

  const AvroType* type;
  size_t width;               // the bytes of one value in Arrow, or 0 if that is not fixed
  bool has_offsets;           // whether its values are lists or runs of bytes in Arrow
  bool takes_no_bytes;        // in a block
  Int256 decimal_bound = {};  // 10^precision
};

}  // namespace tfxio
