// Each of these checks a column's rows against one layout, and appends the tensor's parts.
#pragma once

#include "tensors/column.h"

namespace tfxio {

// In plan.cc. The first gives the values that a layout starts from, decoded and converted.
TensorColumn ReadValues(const TensorBuilder& builder);
void AddTensor(const TensorBuilder& builder);

// In cross.cc.
TensorColumn ReadCross(const TensorBuilder& builder);

// In stack.cc.
void AddStack(const TensorBuilder& builder);

// In dense.cc.
void AddDense(const TensorBuilder& builder, const TensorColumn& column);
void AddDenseVectors(const TensorBuilder& builder, const TensorColumn& column);
void AddPadded(const TensorBuilder& builder, const TensorColumn& column);
void AddMask(const TensorBuilder& builder, const TensorColumn& column);
// One part of numbers. Strings give their bytes, and then their offsets.
void AddValues(const TensorBuilder& builder, const TensorColumn& column);

// In sparse.cc.
void AddVarLenSparse(const TensorBuilder& builder, const TensorColumn& column);
void AddSparse(const TensorBuilder& builder, const TensorColumn& column);

// In ragged.cc.
void AddRagged(const TensorBuilder& builder, const TensorColumn& column);
void AddSplits(const TensorBuilder& builder, Splits level);
Splits MakeEvenSplits(const TensorBuilder& builder, int64_t num_lists, int64_t size);
// Divides the innermost lists by the plan's partitions, each of which adds a level.
void AddPartitions(const TensorBuilder& builder, std::vector<Splits>& levels);

}  // namespace tfxio
