// The tensor plan: turns a compact batch (see BatchBuilder) into a packet, and checks every row.
#pragma once

#include <optional>
#include <string>

#include "tensors/instructions.h"

namespace tfxio {

// The way from a batch down to the values of one column.
struct ColumnPlan {
  static constexpr int kIntoLists = -1;
  // Into lists that add no level: their items count as those of the level of structs above.
  static constexpr int kIntoJoinedLists = -2;

  std::vector<int> path;  // each move is one of those two, or the index of a struct's field
  Dtype dtype;
};

struct TensorPlan {
  // kValues is for fitting: all values that are not null, whatever their rows.
  enum class Layout { kDense, kVarLenSparse, kSparse, kRagged, kPadded, kMask, kValues, kStack };

  Layout layout = Layout::kDense;
  // The values, and then a sparse tensor's indices or a ragged one's row lengths.
  std::vector<ColumnPlan> columns;
  // Without the batch dimension. For a ragged tensor, only its uniform innermost dimensions. For a
  // sparse one, -1 is a size that is not known. For a padded one, -1 is the longest list's length.
  std::vector<int64_t> shape;

  // Dense and padded: the bytes of one value of the tensor. Dense may have one for each of a row's.
  std::vector<std::string> fill = {};
  size_t max_filled = 0;        // the most fill values, or vectors' zeros, in one batch
  bool already_sorted = false;  // sparse
  // Ragged, padded and mask, outermost first: how the innermost lists are divided further. Each is
  // a uniform row length or, for ragged, 0 for the next column of row lengths.
  std::vector<int64_t> partitions = {};
  bool int32_splits = false;  // ragged

  // Padded and mask.
  bool keep_last = false;
  bool pad_left = false;
  int64_t max_length = INT64_MAX;  // of each level that is as long as its longest list

  // What happens to the values before they are laid out, in this order.
  std::optional<Dtype> decode = {};            // the items of the raw arrays that strings hold
  std::vector<Instruction> instructions = {};  // they need `cast`
  std::optional<Dtype> cast = {};

  // Dense and sparse: whether the columns are the values, indices, size and type of Spark's
  // vectors.
  bool is_vector = false;
  std::string zero = {};  // what a dense tensor holds where such a vector has no entry

  // The tensors that a stack joins. Any other layout crosses them, and has no columns.
  std::vector<TensorPlan> members = {};
  uint64_t cross_buckets = 1;
  size_t max_crossed = 0;  // the most ids of a cross in one batch
};

// What is wrong with a row. tensors/plan.py has the words for each, and for `found` and `expected`.
enum class Misfit {
  kNullItem,
  kMissing,
  kLength,
  kInnerLength,
  kTooManyDefaults,
  kIndexCount,
  kIndex,
  kUnevenRows,
  kStepCount,
  kRowLength,
  kRowLengthSum,
  kTooManyValues,
  kUnfitValue,  // `found` holds the bits of the value
  kByteCount,
  kTooLong,
  kTooMuchPadding,
  kVector,
  kItemBytes,
  kTooManyCrosses,
};

struct TensorError {
  Misfit misfit;
  std::vector<size_t> tensor;  // the index of a plan, and then of a member at each level below it
  size_t column;
  int64_t row, found, expected;
};

// The caller vouches that the batch has the columns that the plans name. Throws TensorError.
std::shared_ptr<Packet> RunPlan(const std::vector<TensorPlan>& plans, ExportedBatch batch);

}  // namespace tfxio
