#include "tensors/builder.h"

namespace tfxio {

PartWriter::PartWriter(Packet& packet, Part& part, size_t most_bytes)
    : data_(packet.Allocate<uint8_t>(most_bytes)),
      next_(data_),
      end_(part.dtype.is_string() ? packet.Allocate<int64_t>(part.count + 1) : nullptr) {
  part.data = data_;
  part.offsets = end_;
  if (end_) *end_ = 0;
}

uint8_t* TensorBuilder::AddNumbers(Dtype dtype, std::vector<int64_t> shape) const {
  const auto count = static_cast<size_t>(Multiply(shape));
  uint8_t* data = packet.Allocate<uint8_t>(count * dtype.bytes);
  packet.parts.push_back({dtype, std::move(shape), count, data});
  return data;
}

void TensorBuilder::AddCopy(const Part& values, const std::vector<Stretch>& stretches,
                            std::vector<int64_t> shape, int64_t num_defaults) const {
  const Part source = values;  // a copy, as the writer's stores might alias `values`
  Part part{source.dtype, std::move(shape)};
  part.count = static_cast<size_t>(Multiply(part.shape));
  size_t fill_bytes = 0;
  for (const std::string& value : plan.fill) fill_bytes = std::max(fill_bytes, value.size());
  PartWriter writer(packet, part,
                    source.CountDataBytes() + static_cast<size_t>(num_defaults) * fill_bytes);
  const bool is_uniform = plan.fill.size() == 1;
  for (const auto [start, count] : stretches) {
    if (start != Stretch::kDefaults) {
      writer.Copy(source, start, count);
      continue;
    }
    for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
      writer.Write(plan.fill[is_uniform ? 0 : i]);
    }
  }
  packet.parts.push_back(std::move(part));
}

}  // namespace tfxio
