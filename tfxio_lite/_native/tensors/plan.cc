#include "tensors/plan.h"

#include "tensors/layouts.h"

namespace tfxio {

using Layout = TensorPlan::Layout;

TensorColumn ReadValues(const TensorBuilder& builder) {
  const TensorPlan& plan = builder.plan;
  TensorColumn values = plan.members.empty() ? ReadColumn(builder, 0) : ReadCross(builder);
  if (plan.decode) DecodeBytes(builder, values);
  // Padding converts only the values that it keeps, straight into their places.
  if (plan.cast && plan.layout != Layout::kPadded) ConvertAll(builder, values);
  return values;
}

void AddTensor(const TensorBuilder& builder) {
  switch (builder.plan.layout) {
    case Layout::kDense:
      if (builder.plan.is_vector) return AddDenseVectors(builder, ReadValues(builder));
      return AddDense(builder, ReadValues(builder));
    case Layout::kVarLenSparse: return AddVarLenSparse(builder, ReadValues(builder));
    case Layout::kSparse: return AddSparse(builder, ReadValues(builder));
    case Layout::kRagged: return AddRagged(builder, ReadValues(builder));
    case Layout::kPadded: return AddPadded(builder, ReadValues(builder));
    case Layout::kMask: return AddMask(builder, ReadValues(builder));
    case Layout::kValues: return AddValues(builder, ReadValues(builder));
    case Layout::kStack: return AddStack(builder);
  }
}

std::shared_ptr<Packet> RunPlan(const std::vector<TensorPlan>& plans, ExportedBatch batch) {
  auto packet = std::make_shared<Packet>(std::move(batch));
  const int64_t num_rows = packet->batch.root()->length;
  packet->parts.reserve(plans.size());
  VisitPlans(plans, *packet, num_rows, AddTensor);
  return packet;
}

}  // namespace tfxio
