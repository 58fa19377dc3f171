// Decodes the blocks of an Avro file, once they are decompressed, into batches.
#pragma once

#include <deque>

#include "avro/column.h"

namespace tfxio {

enum class AvroFault {
  kDamaged,     // the bytes are no value of the type; `detail` says why
  kMisfit,      // a value is outside its type; `detail` says how
  kTooDeep,     // `detail` is the name of the record
  kEmptyItems,  // the block has more than `most_empty_items`
  kLeftOver,    // the block's rows end before its bytes do; `detail` says where
};

struct AvroError {
  AvroFault fault;
  std::string detail;
  int64_t record = 0;  // for kLeftOver, the block's first
  size_t column = 0;   // among all the fields of a row, wanted or not
};

struct AvroBlock {
  Span data;
  int64_t first_record;
  size_t num_rows;
};

struct AvroBounds {
  // A batch ends when it has this many rows, or its rows took this many bytes of the blocks.
  size_t batch_rows;
  size_t batch_bytes;
  // Array items that take no bytes, such as nulls, in one block. Each of its bytes allows one more.
  size_t most_empty_items;
};

// Blocks are queued, and batches are taken from the front of the queue. So a batch may cover many
// small blocks, and a large block gives many batches. It serves one thread at a time.
class AvroDecoder {
 public:
  // `row` is a kRecord, and must outlive the decoder.
  AvroDecoder(const AvroType& row, AvroBounds bounds) : row_(row), bounds_(bounds) {}

  // The block's bytes must stay where they are while it is queued.
  void Queue(const AvroBlock& block);
  size_t CountQueuedBlocks() const { return blocks_.size(); }
  bool HasFullBatch() const {
    return queued_rows_ >= bounds_.batch_rows || queued_bytes_ >= bounds_.batch_bytes;
  }

  // Returns the wanted fields of the next rows. Throws AvroError, after which the decoder is spent.
  ExportedBatch Decode();

 private:
  void DecodeRow(const AvroBlock& block);
  void FinishBlock(const AvroBlock& block);

  // Each takes the start of a value and the end of its block, and returns the end of the value.
  using Position = const uint8_t*;
  TFXIO_INLINE Position ReadOrSkip(AvroColumn& column, Position next, Position end);
  TFXIO_INLINE Position Read(AvroColumn& given, Position next, Position end);
  Position ReadRare(AvroColumn& column, Position next, Position end);
  Position ReadUnion(AvroColumn& column, Position next, Position end);
  TFXIO_INLINE Position Skip(const AvroColumn& column, Position next, Position end);
  Position SkipRare(const AvroColumn& column, Position next, Position end);
  template <typename Visit>
  Position VisitItems(const AvroColumn& item, Position next, Position end, Visit visit);

  AvroColumn row_;
  AvroBounds bounds_;

  std::deque<AvroBlock> blocks_;
  size_t queued_rows_ = 0;
  size_t queued_bytes_ = 0;

  // What has been decoded of the first queued block.
  size_t block_rows_ = 0;
  size_t block_bytes_ = 0;
  size_t block_empty_items_ = 0;

  // What the rows of the current batch took, with a byte for each item that took none.
  size_t batch_bytes_ = 0;
  // What was written for its nulls and symbols, which can be far more than they took.
  size_t filled_bytes_ = 0;
};

}  // namespace tfxio
