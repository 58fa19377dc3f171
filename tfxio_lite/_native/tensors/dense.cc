// The layouts without indices or splits: dense, padded, its mask, and the values for fitting.
#include "tensors/layouts.h"
#include "tensors/padding.h"

namespace tfxio {
namespace {

// Writes `count` copies of a number.
void FillNumbers(uint8_t* out, const std::string& number, int64_t count) {
  VisitItemType(number.size(), [&](auto item) {
    using T = decltype(item);
    const auto value = Load<T>(View(number).data);
    std::fill_n(reinterpret_cast<T*>(out), count, value);
  });
}

void CheckFilled(const TensorBuilder& builder, double count, int64_t row) {
  if (count <= static_cast<double>(builder.plan.max_filled)) return;
  builder.Refuse(Misfit::kTooMuchPadding, 0, row, static_cast<int64_t>(std::min(count, 0x1p62)));
}

// Returns the runs without their null items.
std::vector<Padding::Run> SkipNullItems(const TensorColumn& column,
                                        std::vector<Padding::Run> runs) {
  if (column.places.empty()) return runs;
  std::vector<Padding::Run> kept;
  for (const Padding::Run& run : runs) {
    bool follows_value = false;
    for (int64_t i = 0; i < run.count; ++i) {
      const bool is_value = column.FindValue(run.source + i) != TensorColumn::kNullItem;
      if (is_value && !follows_value) kept.push_back({run.source + i, run.target + i, 0});
      if (is_value) ++kept.back().count;
      follows_value = is_value;
    }
  }
  return kept;
}

// A padded tensor's shape, and where its values go.
struct Padded {
  std::vector<int64_t> shape;
  std::vector<Padding::Run> runs;
};

Padded Pad(const TensorBuilder& builder, const TensorColumn& column) {
  std::vector<Splits> levels = column.levels;
  AddPartitions(builder, levels);
  const Padding padding(levels, builder.plan);
  CheckFilled(builder, padding.CountFilled(), padding.longest_row());
  return {padding.shape(), SkipNullItems(column, padding.ListRuns())};
}

void AddPaddedStrings(const TensorBuilder& builder, const TensorColumn& column,
                      const Padded& padded) {
  std::vector<Stretch> stretches;
  int64_t done = 0, num_filled = Multiply(padded.shape);
  for (const auto [source, target, count] : padded.runs) {
    if (!count) continue;
    stretches.push_back({Stretch::kDefaults, target - done});
    stretches.push_back({column.FindValue(source), count});
    done = target + count;
    num_filled -= count;
  }
  stretches.push_back({Stretch::kDefaults, Multiply(padded.shape) - done});
  builder.AddCopy(column.values, stretches, padded.shape, num_filled);
}

}  // namespace

void AddDense(const TensorBuilder& builder, const TensorColumn& column) {
  const int64_t num_rows = builder.num_rows;
  const TensorPlan& plan = builder.plan;
  const int64_t size = Multiply(plan.shape);
  const Splits rows = JoinLevels(builder, column, column.levels.size() == plan.shape.size());
  std::vector<int64_t> shape = Prepend(num_rows, plan.shape);
  if (!column.null_rows && FindOtherSize(rows, size) == num_rows) {
    return builder.packet.parts.push_back(column.ViewValues(std::move(shape)));
  }
  std::vector<Stretch> stretches;
  int64_t first_null = -1;
  for (int64_t row = 0; row < num_rows; ++row) {
    if (column.IsNull(row)) {
      if (plan.fill.empty()) builder.Refuse(Misfit::kMissing, 0, row);
      if (first_null < 0) first_null = row;
      stretches.push_back({Stretch::kDefaults, size});
    } else if (rows.GetSize(row) != size) {
      builder.Refuse(Misfit::kLength, 0, row, rows.GetSize(row), size);
    } else if (row && !column.IsNull(row - 1)) {
      stretches.back().count += size;
    } else {
      stretches.push_back({rows.at[row], size});
    }
  }
  if (size && static_cast<size_t>(column.null_rows) > plan.max_filled / static_cast<size_t>(size)) {
    builder.Refuse(Misfit::kTooManyDefaults, 0, first_null, column.null_rows);
  }
  builder.AddCopy(column.values, stretches, std::move(shape), column.null_rows * size);
}

void AddDenseVectors(const TensorBuilder& builder, const TensorColumn& column) {
  const int64_t num_rows = builder.num_rows;
  const TensorPlan& plan = builder.plan;
  const Splits rows = column.levels[0];
  const int64_t size = Multiply(plan.shape);
  const TensorColumn types = ReadColumn(builder, kVectorTypes);
  const Splits stated = ReadColumn(builder, kVectorIndices).levels[0];
  const std::vector<int64_t> indices = ReadVectorIndices(builder, rows, size);
  if (!types.null_rows && !stated.total() && FindOtherSize(rows, size) == num_rows) {
    return builder.packet.parts.push_back(column.ViewValues(Prepend(num_rows, plan.shape)));
  }
  const double count = static_cast<double>(num_rows) * static_cast<double>(size);
  CheckFilled(builder, count - static_cast<double>(rows.total()), 0);
  const size_t bytes = column.values.dtype.bytes;
  uint8_t* const data = builder.AddNumbers(column.values.dtype, Prepend(num_rows, plan.shape));
  for (int64_t row = 0; row < num_rows; ++row) {
    uint8_t* const out = data + static_cast<size_t>(row * size) * bytes;
    if (types.IsNull(row)) {
      if (plan.fill.empty()) builder.Refuse(Misfit::kMissing, 0, row);
      FillNumbers(out, plan.fill[0], size);
      continue;
    }
    FillNumbers(out, plan.zero, size);
    for (int64_t i = rows.at[row]; i < rows.at[row + 1]; ++i) {
      const auto index = static_cast<size_t>(indices[static_cast<size_t>(2 * i + 1)]);
      CopyShort(out + index * bytes, column.values.data + static_cast<size_t>(i) * bytes, bytes);
    }
  }
}

void AddPadded(const TensorBuilder& builder, const TensorColumn& column) {
  const TensorPlan& plan = builder.plan;
  const Padded padded = Pad(builder, column);
  const Dtype dtype = plan.cast.value_or(column.values.dtype);
  if (dtype.is_string()) return AddPaddedStrings(builder, column, padded);
  const Converter converter(column.values, plan.instructions, dtype);
  uint8_t* const data = builder.AddNumbers(dtype, padded.shape);
  const auto locate = [&](int64_t item) { return data + static_cast<size_t>(item) * dtype.bytes; };
  int64_t done = 0;
  for (const auto [source, target, count] : padded.runs) {
    FillNumbers(locate(done), plan.fill[0], target - done);
    Convert(builder, converter, column, source, count, locate(target));
    done = target + count;
  }
  FillNumbers(locate(done), plan.fill[0], Multiply(padded.shape) - done);
}

void AddMask(const TensorBuilder& builder, const TensorColumn& column) {
  const Padded padded = Pad(builder, column);
  uint8_t* const data = builder.AddNumbers({'b', 1}, padded.shape);
  std::fill_n(data, Multiply(padded.shape), uint8_t{0});
  for (const Padding::Run& run : padded.runs) std::fill_n(data + run.target, run.count, uint8_t{1});
}

void AddValues(const TensorBuilder& builder, const TensorColumn& column) {
  std::vector<Part>& parts = builder.packet.parts;
  if (column.places.empty()) {
    parts.push_back(column.ViewValues({static_cast<int64_t>(column.values.count)}));
  } else {
    std::vector<Stretch> stretches;
    for (const int64_t place : column.places) {
      if (place != TensorColumn::kNullItem) stretches.push_back({place, 1});
    }
    builder.AddCopy(column.values, stretches, {static_cast<int64_t>(stretches.size())});
  }
  if (!column.values.offsets) return;
  const Part strings = builder.packet.TakeLastPart();
  const auto add = [&](Dtype dtype, size_t count, const void* data) {
    const std::vector<int64_t> shape = {static_cast<int64_t>(count)};
    const auto* const bytes = static_cast<const uint8_t*>(data);
    parts.push_back({dtype, shape, count, bytes, nullptr, strings.is_in_batch});
  };
  add({'u', 1}, strings.CountDataBytes(), strings.data);
  add({'i', 8}, strings.count + 1, strings.offsets);
}

}  // namespace tfxio
