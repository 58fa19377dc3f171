// Crosses the values of several tensors, row by row, as TensorFlow's SparseCross does.
#include "base/farmhash.h"
#include "tensors/layouts.h"

namespace tfxio {
namespace {

constexpr uint64_t kFirstHash = 0xDECAFCAFFE;  // the default `hash_key` of tf.sparse.cross_hashed

// FingerprintCat64 of TensorFlow. tests/tensors/test_cross.py compares the two.
uint64_t JoinHashes(uint64_t first, uint64_t second) {
  constexpr uint64_t kOdd = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t x) { return x ^ x >> 47; };
  const uint64_t joined = (first ^ kOdd ^ fold(second * kOdd) * kOdd) * kOdd;
  return fold(fold(joined) * kOdd);
}

// A string counts as its hash, and an integer as itself.
uint64_t GetHash(const TensorColumn& column, int64_t i) {
  const Part& values = column.values;
  if (!values.offsets) return static_cast<uint64_t>(column.GetInteger(i));
  const auto size = static_cast<size_t>(values.offsets[i + 1] - values.offsets[i]);
  return Fingerprint64({values.data + values.offsets[i], size});
}

// Returns a member's values, in one level of lists.
TensorColumn ReadMember(const TensorBuilder& member) {
  TensorColumn column = ReadValues(member);
  if (member.plan.layout != TensorPlan::Layout::kDense) return column;
  AddDense(member, column);
  TensorColumn filled;
  filled.values = member.packet.TakeLastPart();
  filled.levels = {MakeEvenSplits(member, member.num_rows, Multiply(member.plan.shape))};
  return filled;
}

Splits CountCrosses(const TensorBuilder& builder, const std::vector<TensorColumn>& members) {
  int64_t* at = builder.packet.Allocate<int64_t>(static_cast<size_t>(builder.num_rows) + 1);
  at[0] = 0;
  for (int64_t row = 0; row < builder.num_rows; ++row) {
    double count = 1;  // which may be too large for an integer
    for (const TensorColumn& member : members) {
      count = std::min(count * static_cast<double>(member.levels[0].GetSize(row)), 0x1p61);
    }
    at[row + 1] = at[row] + static_cast<int64_t>(count);
    if (static_cast<size_t>(at[row + 1]) > builder.plan.max_crossed) {
      builder.Refuse(Misfit::kTooManyCrosses, 0, row, at[row + 1]);
    }
  }
  return {at, builder.num_rows};
}

// A row without ids is null, so that a dense tensor gives it the default.
void MarkNullRows(const TensorBuilder& builder, TensorColumn& column) {
  const size_t bytes = static_cast<size_t>(builder.num_rows) / 8 + 1;
  uint8_t* validity = builder.packet.Allocate<uint8_t>(bytes);
  std::fill_n(validity, bytes, uint8_t{0});
  for (int64_t row = 0; row < builder.num_rows; ++row) {
    const bool has_ids = column.levels[0].GetSize(row);
    validity[row / 8] |= static_cast<uint8_t>(has_ids << row % 8);
    column.null_rows += !has_ids;
  }
  column.validity = validity;
}

}  // namespace

TensorColumn ReadCross(const TensorBuilder& builder) {
  std::vector<TensorColumn> members;
  builder.VisitMembers([&](const TensorBuilder& member) { members.push_back(ReadMember(member)); });
  const Splits rows = CountCrosses(builder, members);
  const auto total = static_cast<size_t>(rows.total());
  uint64_t* const ids = builder.packet.Allocate<uint64_t>(total);
  for (int64_t row = 0; row < builder.num_rows; ++row) {
    if (!rows.GetSize(row)) continue;
    uint64_t* const hashes = ids + rows.at[row];
    hashes[0] = kFirstHash;
    int64_t count = 1;
    for (const TensorColumn& member : members) {  // each hash makes way for one with each value
      const int64_t start = member.levels[0].at[row], size = member.levels[0].GetSize(row);
      for (int64_t i = count - 1; i >= 0; --i) {
        const uint64_t before = hashes[i];
        for (int64_t j = 0; j < size; ++j) {
          hashes[i * size + j] = JoinHashes(before, GetHash(member, start + j));
        }
      }
      count *= size;
    }
  }
  for (size_t i = 0; i < total; ++i) ids[i] %= builder.plan.cross_buckets;
  TensorColumn column;
  column.levels = {rows};
  column.values = {Dtype{}, {}, total, reinterpret_cast<const uint8_t*>(ids)};
  MarkNullRows(builder, column);
  return column;
}

}  // namespace tfxio
