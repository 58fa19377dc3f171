// The layouts that join several tensors of one dtype.
#include "tensors/layouts.h"

namespace tfxio {
namespace {

// So many rows of a stack stay in the processor's nearest cache while each member is written.
constexpr size_t kTileRows = 32;

// Adds the members' parts, and takes them out of the packet again. Their buffers stay.
std::vector<Part> MakeMembers(const TensorBuilder& builder) {
  std::vector<Part>& parts = builder.packet.parts;
  const auto before = static_cast<ptrdiff_t>(parts.size());
  builder.VisitMembers(AddTensor);
  std::vector<Part> members(std::make_move_iterator(parts.begin() + before),
                            std::make_move_iterator(parts.end()));
  parts.erase(parts.begin() + before, parts.end());
  return members;
}

template <typename T>
void InterleaveNumbers(const std::vector<Part>& members, size_t num_rows, size_t width, T* out) {
  for (size_t first = 0; first < num_rows; first += kTileRows) {
    const size_t rows = std::min(kTileRows, num_rows - first);
    T* target = out + first * width;
    for (const Part& member : members) {
      const auto size = static_cast<size_t>(member.shape[1]);
      const uint8_t* const source = member.data + first * size * sizeof(T);
      if (size == 1) {
        for (size_t i = 0; i < rows; ++i) target[i * width] = Load<T>(source + i * sizeof(T));
      } else {
        for (size_t i = 0; i < rows; ++i) {
          std::memcpy(target + i * width, source + i * size * sizeof(T), size * sizeof(T));
        }
      }
      target += size;
    }
  }
}

// Appends a part in which each of `turns` turns takes an equal share of each member's values.
void AddInTurns(const TensorBuilder& builder, const std::vector<Part>& members, size_t turns,
                std::vector<int64_t> shape) {
  Part part{members[0].dtype, std::move(shape)};
  size_t bytes = 0;
  for (const Part& member : members) {
    part.count += member.count;
    bytes += member.CountDataBytes();
  }
  PartWriter writer(builder.packet, part, bytes);
  for (size_t turn = 0; turn < turns; ++turn) {
    for (const Part& member : members) {
      const auto share = static_cast<int64_t>(member.count / turns);
      writer.Copy(member, static_cast<int64_t>(turn) * share, share);
    }
  }
  builder.packet.parts.push_back(std::move(part));
}

void AddDenseStack(const TensorBuilder& builder, std::vector<Part>& members) {
  int64_t width = 0;
  for (Part& member : members) {
    member.shape[0] = 1;
    member.shape = {builder.num_rows, Multiply(member.shape)};
    width += member.shape[1];
  }
  const Dtype dtype = members[0].dtype;
  const auto num_rows = static_cast<size_t>(builder.num_rows);
  if (dtype.is_string()) return AddInTurns(builder, members, num_rows, {builder.num_rows, width});
  uint8_t* const data = builder.AddNumbers(dtype, {builder.num_rows, width});
  VisitItemType(dtype.bytes, [&](auto item) {
    auto* const out = reinterpret_cast<decltype(item)*>(data);
    InterleaveNumbers(members, num_rows, static_cast<size_t>(width), out);
  });
}

// `parts` has each member's values, and then its int64 row splits.
void AddRaggedStack(const TensorBuilder& builder, const std::vector<Part>& parts) {
  const int64_t num_lists = builder.num_rows * static_cast<int64_t>(parts.size() / 2);
  int64_t* const at = builder.packet.Allocate<int64_t>(static_cast<size_t>(num_lists) + 1);
  int64_t* end = at;
  *end = 0;
  std::vector<Part> values;
  for (size_t i = 0; i < parts.size(); i += 2) {
    values.push_back(parts[i]);
    const auto* const splits = reinterpret_cast<const int64_t*>(parts[i + 1].data);
    const int64_t before = *end;
    for (int64_t row = 1; row <= builder.num_rows; ++row) *++end = before + splits[row];
  }
  AddInTurns(builder, values, 1, Prepend(*end, builder.plan.shape));
  AddSplits(builder, {at, num_lists});
}

}  // namespace

void AddStack(const TensorBuilder& builder) {
  std::vector<Buffer>& buffers = builder.packet.buffers;
  const auto first_of_members = static_cast<ptrdiff_t>(buffers.size());
  std::vector<Part> members = MakeMembers(builder);
  const auto first_of_stack = static_cast<ptrdiff_t>(buffers.size());
  if (builder.plan.members[0].layout == TensorPlan::Layout::kRagged) {
    AddRaggedStack(builder, members);
  } else {
    AddDenseStack(builder, members);
  }
  buffers.erase(buffers.begin() + first_of_members, buffers.begin() + first_of_stack);
}

}  // namespace tfxio
