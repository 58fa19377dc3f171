#include "tensors/column.h"

namespace tfxio {
namespace {

bool IsNull(const ArrowArray& array, int64_t i) {
  return array.null_count && !GetBit(array.buffers[0], i);
}

Splits ViewSplits(const ArrowArray& lists) {
  return {static_cast<const int64_t*>(lists.buffers[1]), lists.length, /*is_in_batch=*/true};
}

// Makes the column's last level, of structs, count the items of one of their fields. A row of one
// struct is null if the field is. Among several structs, a null would make the others move.
void JoinField(const TensorBuilder& builder, TensorColumn& column, const ArrowArray& field,
               size_t index) {
  const Splits structs = column.levels.back();
  const Splits items = ViewSplits(field);
  const size_t depth = column.levels.size() - 1;
  if (field.null_count) {
    const auto length = static_cast<size_t>(structs.length);
    uint8_t* validity = builder.packet.Allocate<uint8_t>(length / 8 + 1);
    std::fill_n(validity, length / 8 + 1, uint8_t{0});
    int64_t null_rows = 0;
    for (int64_t list = 0; list < structs.length; ++list) {
      bool is_null = depth == 0 && column.IsNull(list);
      for (int64_t i = structs.at[list]; i < structs.at[list + 1]; ++i) {
        if (GetBit(field.buffers[0], i)) continue;
        if (structs.GetSize(list) > 1) {
          builder.Refuse(Misfit::kNullItem, index, FindRow(list, column.levels, depth));
        }
        is_null = true;
      }
      validity[list / 8] |= static_cast<uint8_t>(!is_null << list % 8);
      null_rows += is_null;
    }
    if (depth == 0) {
      column.null_rows = null_rows;
      column.validity = validity;
    }
  }
  int64_t* at = builder.packet.Allocate<int64_t>(static_cast<size_t>(structs.length) + 1);
  for (int64_t list = 0; list <= structs.length; ++list) at[list] = items.at[structs.at[list]];
  column.levels.back() = {at, structs.length};
}

// Like JoinField, for a field of values. Among several structs, a null one or a null field is a
// null item.
void JoinFieldWithNulls(const TensorBuilder& builder, TensorColumn& column,
                        const ArrowArray& parent, const ArrowArray& field) {
  const Splits structs = column.levels.back();
  const Splits items = ViewSplits(field);
  int64_t* at = builder.packet.Allocate<int64_t>(static_cast<size_t>(structs.length) + 1);
  at[0] = 0;
  for (int64_t list = 0; list < structs.length; ++list) {
    for (int64_t i = structs.at[list]; i < structs.at[list + 1]; ++i) {
      const bool is_null = IsNull(parent, i) || IsNull(field, i);
      for (int64_t item = items.at[i]; !is_null && item < items.at[i + 1]; ++item) {
        column.places.push_back(item);
      }
      if (is_null && structs.GetSize(list) > 1) {
        column.places.push_back(TensorColumn::kNullItem);
      }
    }
    at[list + 1] = static_cast<int64_t>(column.places.size());
  }
  column.levels.back() = {at, structs.length};
}

void MarkNullItems(TensorColumn& column, const ArrowArray& values) {
  if (column.places.empty()) {
    column.places.resize(static_cast<size_t>(values.length));
    std::iota(column.places.begin(), column.places.end(), 0);
  }
  for (int64_t& place : column.places) {
    if (place >= 0 && IsNull(values, place)) place = TensorColumn::kNullItem;
  }
}

bool TakesNullItems(const TensorPlan& plan) {
  using Layout = TensorPlan::Layout;
  const bool is_padded = plan.layout == Layout::kPadded || plan.layout == Layout::kMask;
  return (is_padded || plan.layout == Layout::kValues) && !plan.decode;
}

}  // namespace

TensorColumn ReadColumn(const TensorBuilder& builder, size_t index) {
  const ColumnPlan& plan = builder.plan.columns[index];
  TensorColumn column;
  const ArrowArray* array = builder.packet.batch.root();
  const ArrowArray* parent = array;
  const bool takes_nulls = TakesNullItems(builder.plan);
  // `array` is the values, or the struct that they are a field of, if `is_item`.
  const auto check_nulls = [&](bool is_item) {
    if (!array->null_count || column.levels.empty()) return;
    if (is_item && takes_nulls) return MarkNullItems(column, *array);
    if (!is_item && builder.plan.layout == TensorPlan::Layout::kValues) return;
    int64_t item = 0;
    while (GetBit(array->buffers[0], item)) ++item;
    builder.Refuse(Misfit::kNullItem, index, FindRow(item, column.levels, column.levels.size()));
  };
  const bool joins_nulls = takes_nulls && plan.path.back() == ColumnPlan::kIntoJoinedLists;
  for (size_t at = 0; at < plan.path.size(); ++at) {
    const int move = plan.path[at];
    const size_t moves_left = plan.path.size() - 1 - at;
    if (move == ColumnPlan::kIntoLists) {
      if (column.levels.empty()) {
        column.null_rows = array->null_count;
        column.validity = array->buffers[0];
      }
      column.levels.push_back(ViewSplits(*array));
    } else if (move != ColumnPlan::kIntoJoinedLists) {
      if (!(joins_nulls && moves_left == 1)) check_nulls(/*is_item=*/moves_left == 0);
    } else if (joins_nulls && !moves_left && (array->null_count || parent->null_count)) {
      JoinFieldWithNulls(builder, column, *parent, *array);
    } else {
      JoinField(builder, column, *array, index);
    }
    parent = std::exchange(array, array->children[std::max(move, 0)]);
  }
  check_nulls(/*is_item=*/true);
  Part& values = column.values;
  values.dtype = plan.dtype;
  values.count = static_cast<size_t>(array->length);
  values.data = static_cast<const uint8_t*>(array->buffers[array->n_buffers - 1]);
  if (plan.dtype.is_string()) values.offsets = static_cast<const int64_t*>(array->buffers[1]);
  values.is_in_batch = true;
  return column;
}

Splits JoinLevels(const TensorBuilder& builder, const TensorColumn& column, bool are_dimensions) {
  const int64_t num_rows = builder.num_rows;
  const std::vector<Splits>& levels = column.levels;
  if (levels.size() == 1) return levels[0];
  int64_t* joined = builder.packet.Allocate<int64_t>(static_cast<size_t>(num_rows) + 1);
  std::copy_n(levels[0].at, num_rows + 1, joined);
  for (size_t depth = 1; depth < levels.size(); ++depth) {
    const Splits level = levels[depth];
    if (are_dimensions) {
      if (const int64_t i = FindOtherSize(level, builder.plan.shape[depth]); i < level.length) {
        builder.Refuse(Misfit::kInnerLength, 0, FindRow(i, levels, depth), level.GetSize(i));
      }
    }
    for (int64_t row = 0; row <= num_rows; ++row) joined[row] = level.at[joined[row]];
  }
  return {joined, num_rows};
}

std::vector<int64_t> ReadVectorIndices(const TensorBuilder& builder, Splits rows, int64_t size) {
  const int64_t num_rows = builder.num_rows;
  const TensorColumn stated = ReadColumn(builder, kVectorIndices);
  const TensorColumn sizes = ReadColumn(builder, kVectorSizes);
  const TensorColumn types = ReadColumn(builder, kVectorTypes);
  std::vector<int64_t> indices(static_cast<size_t>(rows.total() * 2));
  int64_t* next = indices.data();
  for (int64_t row = 0; row < num_rows; ++row) {
    const int64_t count = rows.GetSize(row);
    if (types.IsNull(row) && !count) continue;
    const int64_t type = types.GetOnlyInteger(row);
    const bool is_dense = type == 1;
    const int64_t length = is_dense ? count : sizes.GetOnlyInteger(row);
    if ((type != 0 && !is_dense) || length < 0) builder.Refuse(Misfit::kVector, 0, row);
    if (size >= 0 && length != size) builder.Refuse(Misfit::kLength, 0, row, length, size);
    if (const int64_t found = stated.levels[0].GetSize(row); !is_dense && found != count) {
      builder.Refuse(Misfit::kIndexCount, kVectorIndices, row, found, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = is_dense ? i : stated.GetInteger(stated.levels[0].at[row] + i);
      if (index < 0 || index >= length) {
        builder.Refuse(Misfit::kIndex, kVectorIndices, row, index, length);
      }
      *next++ = row;
      *next++ = index;
    }
  }
  return indices;
}

void DecodeBytes(const TensorBuilder& builder, TensorColumn& column) {
  const TensorPlan& plan = builder.plan;
  const bool is_dense = plan.layout == TensorPlan::Layout::kDense;
  if (is_dense) column.levels = {JoinLevels(builder, column, /*are_dimensions=*/false)};
  const Splits lists = column.levels.back();
  const auto item_bytes = static_cast<int64_t>(plan.decode->bytes);
  const int64_t row_bytes = is_dense ? Multiply(plan.shape) * item_bytes : 0;
  const int64_t* offsets = column.values.offsets;
  int64_t* at = builder.packet.Allocate<int64_t>(static_cast<size_t>(lists.length) + 1);
  at[0] = 0;
  for (int64_t i = 0; i < lists.length; ++i) {
    const int64_t found = offsets[lists.at[i + 1]] - offsets[lists.at[i]];
    if (is_dense && !column.IsNull(i) && found != row_bytes) {
      builder.Refuse(Misfit::kByteCount, 0, i, found, row_bytes);
    }
    if (found % item_bytes) {
      const int64_t row = FindRow(i, column.levels, column.levels.size() - 1);
      builder.Refuse(Misfit::kItemBytes, 0, row, found, item_bytes);
    }
    at[i + 1] = at[i] + found / item_bytes;
  }
  column.levels.back() = {at, lists.length};
  column.values.dtype = *plan.decode;
  column.values.count = static_cast<size_t>(at[lists.length]);
  column.values.offsets = nullptr;
}

void ConvertAll(const TensorBuilder& builder, TensorColumn& column) {
  const TensorPlan& plan = builder.plan;
  const size_t count = column.values.count, bytes = plan.cast->bytes;
  uint8_t* data = builder.packet.Allocate<uint8_t>(count * bytes);
  const Converter converter(column.values, plan.instructions, *plan.cast);
  if (column.places.empty()) {
    Convert(builder, converter, column, 0, static_cast<int64_t>(count), data);
  }
  for (size_t item = 0; item < column.places.size(); ++item) {
    if (column.places[item] == TensorColumn::kNullItem) continue;
    uint8_t* const out = data + static_cast<size_t>(column.places[item]) * bytes;
    Convert(builder, converter, column, static_cast<int64_t>(item), 1, out);
  }
  column.values = {*plan.cast, {}, count, data};
}

}  // namespace tfxio
