// The sparse layouts: values, indices and a dense shape.
#include "tensors/layouts.h"

namespace tfxio {
namespace {

// Returns [values, rank] coordinates, of which the first is the row.
std::vector<int64_t> ReadIndices(const TensorBuilder& builder, Splits rows, int64_t rank) {
  const int64_t num_rows = builder.num_rows;
  std::vector<int64_t> indices(static_cast<size_t>(rows.total() * rank));
  for (int64_t row = 0; rank == 1 && row < num_rows; ++row) {
    std::fill(indices.begin() + rows.at[row], indices.begin() + rows.at[row + 1], row);
  }
  for (size_t axis = 1; axis < builder.plan.columns.size(); ++axis) {
    const TensorColumn column = ReadColumn(builder, axis);
    const int64_t size = builder.plan.shape[axis - 1];
    for (int64_t row = 0; row < num_rows; ++row) {
      if (const int64_t count = column.levels[0].GetSize(row); count != rows.GetSize(row)) {
        builder.Refuse(Misfit::kIndexCount, axis, row, count, rows.GetSize(row));
      }
      for (int64_t i = rows.at[row]; i < rows.at[row + 1]; ++i) {
        const int64_t index = column.GetInteger(i);
        if (index < 0 || (size >= 0 && index >= size)) {
          builder.Refuse(Misfit::kIndex, axis, row, index, size);
        }
        indices[static_cast<size_t>(i * rank)] = row;
        indices[static_cast<size_t>(i * rank) + axis] = index;
      }
    }
  }
  return indices;
}

}  // namespace

void AddVarLenSparse(const TensorBuilder& builder, const TensorColumn& column) {
  const int64_t num_rows = builder.num_rows;
  const Splits rows = column.levels[0];
  builder.packet.parts.push_back(column.ViewValues({rows.total()}));
  int64_t* next = builder.AddIntegers({rows.total(), 2});
  int64_t longest = 0;
  for (int64_t row = 0; row < num_rows; ++row) {
    const int64_t size = rows.GetSize(row);
    longest = std::max(longest, size);
    for (int64_t position = 0; position < size; ++position) {
      *next++ = row;
      *next++ = position;
    }
  }
  if (!builder.plan.shape.empty()) {
    const int64_t width = builder.plan.shape[0];
    if (longest > width) {
      int64_t row = 0;
      while (rows.GetSize(row) <= width) ++row;
      builder.Refuse(Misfit::kTooLong, 0, row, rows.GetSize(row), width);
    }
    longest = width;
  }
  int64_t* dense_shape = builder.AddIntegers({2});
  dense_shape[0] = num_rows;
  dense_shape[1] = longest;
}

void AddSparse(const TensorBuilder& builder, const TensorColumn& column) {
  const int64_t num_rows = builder.num_rows;
  const TensorPlan& plan = builder.plan;
  const Splits rows = column.levels[0];
  const auto rank = static_cast<int64_t>(plan.shape.size()) + 1;
  const std::vector<int64_t> indices = plan.is_vector
                                           ? ReadVectorIndices(builder, rows, plan.shape[0])
                                           : ReadIndices(builder, rows, rank);
  const auto find_index = [&](const Stretch& item) { return indices.data() + item.start * rank; };
  const auto precedes = [&](const Stretch& a, const Stretch& b) {
    return std::lexicographical_compare(find_index(a), find_index(a) + rank, find_index(b),
                                        find_index(b) + rank);
  };
  std::vector<Stretch> order;
  for (int64_t i = 0; i < rows.total(); ++i) order.push_back({i, 1});
  if (plan.already_sorted || std::is_sorted(order.begin(), order.end(), precedes)) {
    builder.packet.parts.push_back(column.ViewValues({rows.total()}));
  } else {
    for (int64_t row = 0; row < num_rows; ++row) {
      std::stable_sort(order.begin() + rows.at[row], order.begin() + rows.at[row + 1], precedes);
    }
    builder.AddCopy(column.values, order, {rows.total()});
  }
  int64_t* next = builder.AddIntegers({rows.total(), rank});
  for (const Stretch& item : order) next = std::copy_n(find_index(item), rank, next);
  std::copy_n(Prepend(num_rows, plan.shape).begin(), rank, builder.AddIntegers({rank}));
}

}  // namespace tfxio
