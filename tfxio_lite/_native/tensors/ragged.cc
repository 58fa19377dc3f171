// The ragged layout: values, and the row splits of each level.
#include "tensors/layouts.h"

namespace tfxio {
namespace {

// Makes a level count groups of `size` items, where it counted items.
void GroupItems(const TensorBuilder& builder, std::vector<Splits>& levels, size_t depth,
                int64_t size) {
  const Splits level = levels[depth];
  int64_t* grouped = builder.packet.Allocate<int64_t>(static_cast<size_t>(level.length) + 1);
  grouped[0] = 0;
  for (int64_t i = 0; i < level.length; ++i) {
    if (level.GetSize(i) % size) {
      builder.Refuse(Misfit::kUnevenRows, 0, FindRow(i, levels, depth), level.GetSize(i), size);
    }
    grouped[i + 1] = level.at[i + 1] / size;
  }
  levels[depth] = {grouped, level.length};
}

// Both make a level count rows where it counted items, and return the splits of those rows.
Splits SplitEvenly(const TensorBuilder& builder, std::vector<Splits>& levels, size_t depth,
                   int64_t size) {
  GroupItems(builder, levels, depth, size);
  return MakeEvenSplits(builder, levels[depth].total(), size);
}

Splits SplitByLengths(const TensorBuilder& builder, std::vector<Splits>& levels, size_t depth,
                      size_t index) {
  const TensorColumn lengths = ReadColumn(builder, index);
  for (size_t outer = 0; outer < depth; ++outer) {
    for (int64_t i = 0; i < levels[outer].length; ++i) {
      if (lengths.levels[outer].GetSize(i) != levels[outer].GetSize(i)) {
        builder.Refuse(Misfit::kStepCount, index, FindRow(i, levels, outer));
      }
    }
  }
  const Splits items = levels[depth];
  const Splits rows = lengths.levels[depth];
  int64_t* at = builder.packet.Allocate<int64_t>(static_cast<size_t>(rows.total()) + 1);
  at[0] = 0;
  for (int64_t list = 0; list < rows.length; ++list) {
    for (int64_t i = rows.at[list]; i < rows.at[list + 1]; ++i) {
      const int64_t length = lengths.GetInteger(i);
      if (length < 0 || length > items.total()) {
        builder.Refuse(Misfit::kRowLength, index, FindRow(list, levels, depth), length);
      }
      at[i + 1] = at[i] + length;
    }
    if (const int64_t sum = at[rows.at[list + 1]] - items.at[list]; sum != items.GetSize(list)) {
      builder.Refuse(Misfit::kRowLengthSum, index, FindRow(list, levels, depth), sum,
                     items.GetSize(list));
    }
  }
  levels[depth] = rows;
  return {at, rows.total()};
}

}  // namespace

Splits MakeEvenSplits(const TensorBuilder& builder, int64_t num_lists, int64_t size) {
  int64_t* at = builder.packet.Allocate<int64_t>(static_cast<size_t>(num_lists) + 1);
  for (int64_t i = 0; i <= num_lists; ++i) at[i] = i * size;
  return {at, num_lists};
}

void AddSplits(const TensorBuilder& builder, Splits level) {
  Part part{Dtype{}, {level.length + 1}, static_cast<size_t>(level.length) + 1};
  part.data = reinterpret_cast<const uint8_t*>(level.at);
  part.is_in_batch = level.is_in_batch;
  if (builder.plan.int32_splits) {
    if (level.total() > INT32_MAX) builder.Refuse(Misfit::kTooManyValues, 0, 0);
    int32_t* narrow = builder.packet.Allocate<int32_t>(part.count);
    for (size_t i = 0; i < part.count; ++i) narrow[i] = static_cast<int32_t>(level.at[i]);
    part.dtype.bytes = sizeof(int32_t);
    part.data = reinterpret_cast<const uint8_t*>(narrow);
    part.is_in_batch = false;
  }
  builder.packet.parts.push_back(std::move(part));
}

void AddPartitions(const TensorBuilder& builder, std::vector<Splits>& levels) {
  const TensorPlan& plan = builder.plan;
  const size_t last = levels.size() - 1;
  size_t lengths_column = plan.columns.size();
  for (auto size = plan.partitions.rbegin(); size != plan.partitions.rend(); ++size) {
    const Splits inner = *size ? SplitEvenly(builder, levels, last, *size)
                               : SplitByLengths(builder, levels, last, --lengths_column);
    levels.insert(levels.begin() + static_cast<ptrdiff_t>(last) + 1, inner);
  }
}

void AddRagged(const TensorBuilder& builder, const TensorColumn& column) {
  const TensorPlan& plan = builder.plan;
  std::vector<Splits> levels = column.levels;
  if (!plan.shape.empty()) GroupItems(builder, levels, levels.size() - 1, Multiply(plan.shape));
  builder.packet.parts.push_back(column.ViewValues(Prepend(levels.back().total(), plan.shape)));
  AddPartitions(builder, levels);
  for (const Splits level : levels) AddSplits(builder, level);
}

}  // namespace tfxio
