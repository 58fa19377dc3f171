#include "avro/decoder.h"

#include <algorithm>

#include "base/utf8.h"

namespace tfxio {
namespace {

using Kind = AvroKind;
using Position = const uint8_t*;

constexpr size_t kMostFilledBytes = size_t{1} << 27;  // a batch also ends at this `filled_bytes_`

[[noreturn]] void Fail(AvroFault fault, const char* detail) { throw AvroError{fault, detail}; }

[[noreturn]] void Fail(AvroFault fault, const char* before, int64_t number, const char* after) {
  throw AvroError{fault, before + std::to_string(number) + after};
}

[[noreturn]] void FailTooDeep(const AvroColumn& column) {
  throw AvroError{AvroFault::kTooDeep, column.type->symbols[0]};
}

// The functions that take a part of a value move `next` past it.

TFXIO_INLINE int64_t TakeLong(Position& next, Position end) {
  uint64_t zigzag = 0;
  for (int shift = 0;; shift += 7) {
    if (next == end) Fail(AvroFault::kDamaged, "its block ends inside it");
    const uint8_t byte = *next++;
    if (shift == 63 && byte > 1) Fail(AvroFault::kDamaged, "a number has more than 64 bits");
    zigzag |= uint64_t{byte & 0x7fu} << shift;
    if (byte < 0x80) return static_cast<int64_t>(zigzag >> 1) ^ -static_cast<int64_t>(zigzag & 1);
  }
}

TFXIO_INLINE Span TakeBytes(int64_t size, Position& next, Position end) {
  // A negative size becomes larger than any block.
  if (static_cast<uint64_t>(size) > static_cast<uint64_t>(end - next)) {
    Fail(AvroFault::kDamaged, "a length of ", size, " does not fit in its block");
  }
  return {std::exchange(next, next + size), static_cast<size_t>(size)};
}

TFXIO_INLINE Span TakeRun(const AvroColumn& column, Position& next, Position end) {
  const int64_t size = column.size == AvroType::kCounted ? TakeLong(next, end) : column.size;
  return TakeBytes(size, next, end);
}

// Returns the index of a child, or kNullBranch.
TFXIO_INLINE int TakeBranch(const AvroColumn& column, Position& next, Position end) {
  const std::vector<int>& branches = column.type->branches;
  const int64_t index = TakeLong(next, end);
  if (static_cast<uint64_t>(index) >= branches.size()) {
    Fail(AvroFault::kDamaged, "its union has no branch number ", index, "");
  }
  return branches[static_cast<size_t>(index)];
}

// Returns the number of items in an array's next group. The last group has none.
uint64_t TakeItemCount(Position& next, Position end) {
  const int64_t count = TakeLong(next, end);
  if (count >= 0) return static_cast<uint64_t>(count);
  TakeLong(next, end);  // a negative count is followed by the group's size, which is not needed
  return 0 - static_cast<uint64_t>(count);
}

Span FindSymbol(const AvroColumn& column, int64_t index) {
  const std::vector<std::string>& symbols = column.type->symbols;
  if (static_cast<uint64_t>(index) >= symbols.size()) {
    Fail(AvroFault::kMisfit, "its enum has no symbol number ", index, "");
  }
  return View(symbols[static_cast<size_t>(index)]);
}

void AddDecimal(AvroColumn& column, Span integer) {
  const std::optional<Int256> value = WidenDecimal(integer, column.decimal_bound);
  if (!value) {
    Fail(AvroFault::kMisfit, "a decimal has more than ", column.type->precision, " digits");
  }
  column.values.Append(value->data(), column.width);
}

void AddDecimalText(AvroColumn& column, Span integer) {
  const std::optional<std::string> text = FormatDecimal(integer, column.type->scale);
  if (!text) Fail(AvroFault::kMisfit, "a decimal has more than 4300 digits");
  column.AddBytes(View(*text));
}

}  // namespace

// Calls `visit` with the start of each of an array's items. It returns the item's end.
template <typename Visit>
Position AvroDecoder::VisitItems(const AvroColumn& item, Position next, Position end, Visit visit) {
  while (const uint64_t count = TakeItemCount(next, end)) {
    // The end of the block stops any other items.
    if (item.takes_no_bytes) {
      const size_t allowed = bounds_.most_empty_items + blocks_.front().data.size;
      if (count > allowed - block_empty_items_) Fail(AvroFault::kEmptyItems, "");
      block_empty_items_ += count;
      batch_bytes_ += count;
    }
    for (uint64_t i = 0; i < count; ++i) next = visit(next);
  }
  return next;
}

// Skip and Read have the commonest kinds, and are inlined into the loops over fields and items.

Position AvroDecoder::Skip(const AvroColumn& column, Position next, Position end) {
  switch (column.kind) {
    case Kind::kInt:
    case Kind::kLong:
    case Kind::kEnum: TakeLong(next, end); return next;
    case Kind::kFixed:
    case Kind::kBytes:
    case Kind::kString:
    case Kind::kDecimal:
    case Kind::kDecimalText: TakeRun(column, next, end); return next;
    default: return SkipRare(column, next, end);
  }
}

Position AvroDecoder::SkipRare(const AvroColumn& column, Position next, Position end) {
  switch (column.kind) {
    case Kind::kBoolean: TakeBytes(1, next, end); return next;
    case Kind::kArray: {
      const AvroColumn& item = column.children[0];
      return VisitItems(item, next, end, [&](Position start) { return Skip(item, start, end); });
    }
    case Kind::kRecord:
      for (const AvroColumn& field : column.children) next = Skip(field, next, end);
      return next;
    case Kind::kOptional:
    case Kind::kUnion: {
      const int branch = TakeBranch(column, next, end);
      if (branch == AvroType::kNullBranch) return next;
      return Skip(column.children[static_cast<size_t>(branch)], next, end);
    }
    case Kind::kTooDeep: FailTooDeep(column);
    default:  // kNull
      return next;
  }
}

Position AvroDecoder::Read(AvroColumn& given, Position next, Position end) {
  AvroColumn* column = &given;
  while (column->kind == Kind::kOptional) {
    if (TakeBranch(*column, next, end) == AvroType::kNullBranch) {
      filled_bytes_ += column->AddNull();
      return next;
    }
    column = &column->children[0];
  }
  switch (column->kind) {
    case Kind::kInt: {
      const int64_t number = TakeLong(next, end);
      if (number < INT32_MIN || number > INT32_MAX) {
        Fail(AvroFault::kMisfit, "", number, " is too large for an int");
      }
      column->AddNumber(static_cast<int32_t>(number));
      break;
    }
    case Kind::kLong: column->AddNumber(TakeLong(next, end)); break;
    case Kind::kFixed: column->AddFixed(TakeBytes(column->size, next, end)); break;
    case Kind::kBytes: column->AddBytes(TakeRun(*column, next, end)); break;
    case Kind::kString: {
      const Span text = TakeRun(*column, next, end);
      if (!IsUtf8(text)) Fail(AvroFault::kMisfit, "a string is not UTF-8");
      column->AddBytes(text);
      break;
    }
    default: next = ReadRare(*column, next, end);
  }
  ++column->lists.length;
  return next;
}

Position AvroDecoder::ReadOrSkip(AvroColumn& column, Position next, Position end) {
  return column.is_wanted ? Read(column, next, end) : Skip(column, next, end);
}

Position AvroDecoder::ReadRare(AvroColumn& column, Position next, Position end) {
  switch (column.kind) {
    case Kind::kBoolean: column.AddBit(*TakeBytes(1, next, end).data != 0); return next;
    case Kind::kDecimal: AddDecimal(column, TakeRun(column, next, end)); return next;
    case Kind::kDecimalText: AddDecimalText(column, TakeRun(column, next, end)); return next;
    case Kind::kEnum: {
      const Span symbol = FindSymbol(column, TakeLong(next, end));
      column.AddBytes(symbol);
      filled_bytes_ += symbol.size;
      return next;
    }
    case Kind::kArray: {
      AvroColumn& item = column.children[0];
      next = VisitItems(item, next, end, [&](Position start) { return Read(item, start, end); });
      column.lists.offsets.Push(static_cast<int64_t>(item.CountValues()));
      return next;
    }
    case Kind::kRecord:
      for (AvroColumn& field : column.children) next = ReadOrSkip(field, next, end);
      return next;
    case Kind::kUnion: return ReadUnion(column, next, end);
    case Kind::kTooDeep: FailTooDeep(column);
    default:  // kNull
      return next;
  }
}

Position AvroDecoder::ReadUnion(AvroColumn& column, Position next, Position end) {
  const int branch = TakeBranch(column, next, end);
  const bool is_null = branch == AvroType::kNullBranch;
  if (is_null) column.lists.nulls.Mark(column.lists.length);
  for (size_t i = 0; i < column.children.size(); ++i) {
    AvroColumn& field = column.children[i];
    if (static_cast<int>(i) == branch) {
      next = ReadOrSkip(field, next, end);
    } else if (field.is_wanted) {
      filled_bytes_ += is_null ? field.AddPlaceholder() : field.AddNull();
    }
  }
  return next;
}

void AvroDecoder::Queue(const AvroBlock& block) {
  blocks_.push_back(block);
  queued_rows_ += block.num_rows;
  queued_bytes_ += block.data.size;
}

ExportedBatch AvroDecoder::Decode() {
  // A damaged count must not reserve more than the bytes could fill.
  const size_t bytes = std::min(queued_bytes_, bounds_.batch_bytes);
  row_.Start(std::min({queued_rows_, bounds_.batch_rows, bytes / (row_.CountFields() + 1)}));
  batch_bytes_ = filled_bytes_ = 0;
  size_t num_rows = 0;
  while (!blocks_.empty()) {
    const AvroBlock& block = blocks_.front();
    // A block's end is checked before its last rows are given out.
    if (block_rows_ == block.num_rows) {
      FinishBlock(block);
      continue;
    }
    const bool is_full = num_rows == bounds_.batch_rows || batch_bytes_ >= bounds_.batch_bytes ||
                         filled_bytes_ >= kMostFilledBytes;
    if (is_full) break;
    DecodeRow(block);
    ++num_rows;
  }
  BatchBuilder builder;
  return builder.Finish(num_rows, row_.ExportFields(builder));
}

void AvroDecoder::DecodeRow(const AvroBlock& block) {
  const Position start = block.data.data + block_bytes_;
  const Position end = block.data.data + block.data.size;
  Position next = start;
  for (AvroColumn& column : row_.children) {
    try {
      next = ReadOrSkip(column, next, end);
    } catch (AvroError& error) {
      error.record = block.first_record + static_cast<int64_t>(block_rows_);
      error.column = static_cast<size_t>(&column - row_.children.data());
      throw;
    }
  }
  const auto size = static_cast<size_t>(next - start);
  block_bytes_ += size;
  batch_bytes_ += size;
  queued_bytes_ -= size;
  ++block_rows_;
  --queued_rows_;
}

void AvroDecoder::FinishBlock(const AvroBlock& block) {
  if (block_bytes_ != block.data.size) {
    const std::string place =
        "byte " + std::to_string(block_bytes_) + " of " + std::to_string(block.data.size);
    throw AvroError{AvroFault::kLeftOver, place, block.first_record};
  }
  block_rows_ = block_bytes_ = block_empty_items_ = 0;
  blocks_.pop_front();
}

}  // namespace tfxio
