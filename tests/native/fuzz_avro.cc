// The Avro decoder. The first record spells out the types of a row's fields. Each other record is a
// block, after a byte with its number of rows.
#include "avro/decoder.h"
#include "base/utf8.h"
#include "check.h"

using namespace tfxio;

namespace {

using Kind = AvroKind;

constexpr int kNumKinds = static_cast<int>(Kind::kTooDeep) + 1;
constexpr int kMostDepth = 6;
constexpr uint8_t kUnwanted = 0x80;

// A type is a byte with its kind, a byte with its size or number of children, and its children.
class TypeReader {
 public:
  explicit TypeReader(Span text) : text_(text) {}

  AvroType ReadRow() {
    AvroType row;
    row.kind = Kind::kRecord;
    while (text_.size) row.children.push_back(Read(0, true));
    return row;
  }

 private:
  uint8_t TakeByte() {
    if (!text_.size) return 0;
    --text_.size;
    return *text_.data++;
  }

  AvroType Read(int depth, bool is_field) {
    const uint8_t code = TakeByte(), number = TakeByte();
    AvroType type;
    if (depth < kMostDepth) type.kind = static_cast<Kind>((code & ~kUnwanted) % kNumKinds);
    type.is_wanted = !is_field || !(code & kUnwanted);
    const bool is_decimal = type.kind == Kind::kDecimal || type.kind == Kind::kDecimalText;
    if (type.kind == Kind::kFixed) type.size = number;
    if ((type.kind == Kind::kBytes || is_decimal) && number >= 128) type.size = number - 128;
    type.precision = number % 76 + 1;
    type.scale = number % 16;
    type.symbols = {"first", "", "a symbol of over 16 bytes"};
    const bool has_fields = type.kind == Kind::kRecord || type.kind == Kind::kUnion;
    const bool has_one_child = type.kind == Kind::kArray || type.kind == Kind::kOptional;
    type.branches = {AvroType::kNullBranch};
    for (int i = 0; i < (has_fields ? number % 4 : has_one_child); ++i) {
      type.branches.push_back(i);
      type.children.push_back(Read(depth + 1, has_fields));
    }
    return type;
  }

  Span text_;
};

void ReadBuffer(const void* data, int64_t size) {
  CHECK(data);
  Buffer().Append(data, static_cast<size_t>(size));
}

// Returns the last offset.
int64_t CheckOffsets(const ArrowArray& array) {
  const auto* offsets = static_cast<const int64_t*>(array.buffers[1]);
  CHECK(offsets[0] == 0);
  for (int64_t i = 0; i < array.length; ++i) CHECK(offsets[i] <= offsets[i + 1]);
  return offsets[array.length];
}

// Reads every buffer of an array, as far as Arrow would.
void CheckArray(const AvroColumn& column, const ArrowArray& array, int64_t length) {
  if (column.kind == Kind::kOptional) return CheckArray(column.children[0], array, length);
  CHECK(array.length == length);
  if (column.kind == Kind::kNull || column.kind == Kind::kTooDeep) return;
  int64_t nulls = 0;
  for (int64_t i = 0; array.buffers[0] && i < length; ++i) nulls += !GetBit(array.buffers[0], i);
  CHECK(nulls == array.null_count);
  if (column.kind == Kind::kArray) {
    CheckArray(column.children[0], *array.children[0], CheckOffsets(array));
  } else if (column.kind == Kind::kRecord || column.kind == Kind::kUnion) {
    int64_t index = 0;
    for (const AvroColumn& field : column.children) {
      if (field.is_wanted) CheckArray(field, *array.children[index++], length);
    }
    CHECK(index == array.n_children);
  } else if (column.has_offsets) {
    const int64_t size = CheckOffsets(array);
    ReadBuffer(array.buffers[2], size);
    const Span text{static_cast<const uint8_t*>(array.buffers[2]), static_cast<size_t>(size)};
    CHECK(column.kind == Kind::kBytes || IsUtf8(text));
  } else if (column.kind == Kind::kBoolean) {
    ReadBuffer(array.buffers[1], (length + 7) / 8);
  } else {
    ReadBuffer(array.buffers[1], length * static_cast<int64_t>(column.width));
  }
}

// Returns the error, if there is one.
std::optional<AvroError> DecodeAll(const AvroType& row, const std::vector<AvroBlock>& blocks,
                                   size_t batch_rows) {
  const AvroColumn layout(row);
  AvroDecoder decoder(row, {batch_rows, 8 * batch_rows, 1000});
  int64_t rows_left = 0;
  for (const AvroBlock& block : blocks) {
    decoder.Queue(block);
    rows_left += static_cast<int64_t>(block.num_rows);
  }
  try {
    while (decoder.CountQueuedBlocks()) {
      const ExportedBatch batch = decoder.Decode();
      CHECK(static_cast<size_t>(batch.root()->length) <= batch_rows);
      CheckArray(layout, *batch.root(), batch.root()->length);
      rows_left -= batch.root()->length;
    }
  } catch (const AvroError& error) {
    CHECK(error.fault == AvroFault::kLeftOver || error.column < row.children.size());
    return error;
  }
  CHECK(rows_left == 0 && !decoder.HasFullBatch());
  return std::nullopt;
}

// Neither the size of batches nor passing over the values may change which bytes are sound.
void CheckBlocks(AvroType row, const std::vector<AvroBlock>& blocks) {
  const auto whole = DecodeAll(row, blocks, 10000);
  const auto small = DecodeAll(row, blocks, 3);
  for (AvroType& field : row.children) field.is_wanted = false;
  const auto skipped = DecodeAll(row, blocks, 10000);
  const auto matches = [&](const std::optional<AvroError>& other) {
    if (!whole || !other) return !whole && !other;
    return whole->record == other->record && whole->detail == other->detail;
  };
  CHECK(matches(small));
  CHECK(matches(skipped) || (whole && whole->fault == AvroFault::kMisfit));
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Records input(data, size);
  if (input.spans.size() < 2) return 0;
  std::vector<AvroBlock> blocks;
  int64_t record = 0;
  for (size_t i = 1; i < input.spans.size(); ++i) {
    const Span block = input.spans[i];
    if (!block.size) continue;
    blocks.push_back({{block.data + 1, block.size - 1}, record, block.data[0]});
    record += block.data[0];
  }
  CheckBlocks(TypeReader(input.spans[0]).ReadRow(), blocks);
  return 0;
}
