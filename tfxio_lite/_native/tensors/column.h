// Reads the columns that a tensor is made of, and converts their values.
#pragma once

#include "tensors/builder.h"
#include "tensors/convert.h"
#include "tensors/splits.h"

namespace tfxio {

// The columns of a Spark vector, after that of its values.
constexpr size_t kVectorIndices = 1, kVectorSizes = 2, kVectorTypes = 3;

// A column as its levels of lists, and the flat values below them.
struct TensorColumn {
  std::vector<Splits> levels;  // outermost first
  int64_t null_rows = 0;
  const void* validity = nullptr;  // of the rows, if any is null
  Part values;                     // without a shape
  // Where the last level has null items, each item's index among the values. Otherwise empty.
  std::vector<int64_t> places;
  static constexpr int64_t kNullItem = -1;

  int64_t FindValue(int64_t item) const {
    return places.empty() ? item : places[static_cast<size_t>(item)];
  }

  bool IsNull(int64_t row) const { return null_rows && !GetBit(validity, row); }

  Part ViewValues(std::vector<int64_t> shape) const {
    Part part = values;
    part.shape = std::move(shape);
    return part;
  }

  // A uint64 above 2^63 comes out negative, which no index or row length may be.
  int64_t GetInteger(int64_t i) const {
    const Dtype dtype = values.dtype;
    const uint8_t* item = values.data + static_cast<size_t>(i) * dtype.bytes;
    const bool is_signed = dtype.kind == 'i';
    if (dtype.bytes == 8) return Load<int64_t>(item);
    if (dtype.bytes == 4) return is_signed ? int64_t{Load<int32_t>(item)} : Load<uint32_t>(item);
    if (dtype.bytes == 2) return is_signed ? Load<int16_t>(item) : Load<uint16_t>(item);
    return is_signed ? Load<int8_t>(item) : Load<uint8_t>(item);
  }

  // A row's one value, or -1 if it has none or several.
  int64_t GetOnlyInteger(int64_t row) const {
    return levels[0].GetSize(row) == 1 ? GetInteger(levels[0].at[row]) : -1;
  }
};

// Returns the column that `builder.plan.columns[index]` leads to. Only padded tensors, their
// masks and fitting take null items.
TensorColumn ReadColumn(const TensorBuilder& builder, size_t index);

// Returns the splits of rows into values. Inner lists that are dimensions of the shape must have
// its sizes, or values would move.
Splits JoinLevels(const TensorBuilder& builder, const TensorColumn& column, bool are_dimensions);

// Returns [values, 2] coordinates of Spark's vectors, each of which is dense or sparse.
std::vector<int64_t> ReadVectorIndices(const TensorBuilder& builder, Splits rows, int64_t size);

// Makes a column of strings one of the numbers that they hold, with no copy.
void DecodeBytes(const TensorBuilder& builder, TensorColumn& column);

// Replaces the column's values with what the plan's instructions and cast make of them.
void ConvertAll(const TensorBuilder& builder, TensorColumn& column);

// Writes `count` converted items, none of them null, from `start` on. Refuses one that does not
// fit.
inline void Convert(const TensorBuilder& builder, const Converter& converter,
                    const TensorColumn& column, int64_t start, int64_t count, uint8_t* out) {
  if (!count) return;
  const auto first = static_cast<size_t>(column.FindValue(start));
  if (const auto unfit = converter.Run(first, static_cast<size_t>(count), out)) {
    const int64_t item = start + static_cast<int64_t>(unfit->index);
    builder.Refuse(Misfit::kUnfitValue, 0, FindRow(item, column.levels, column.levels.size()),
                   unfit->bits);
  }
}

}  // namespace tfxio
