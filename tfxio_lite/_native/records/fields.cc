#include "records/fields.h"

#include <algorithm>

namespace tfxio {
namespace {

void DropValuesOf(int64_t owner, FieldColumn& column) {
  size_t count = column.owners.size() / sizeof(int64_t);
  while (count && column.owners.as<int64_t>()[count - 1] == owner) --count;
  column.owners.Truncate(count * sizeof(int64_t));
  column.values.Truncate(count * (column.holds_spans() ? sizeof(Span) : sizeof(uint64_t)));
}

Span ReadGroup(Wire& wire, uint32_t number, int max_depth) {
  const uint8_t* const start = wire.position();
  for (;;) {
    const auto size = static_cast<size_t>(wire.position() - start);
    const uint32_t tag = wire.NextTag();
    if (tag == Tag(number, kEndGroup)) return {start, size};
    wire.Skip(tag, max_depth - 1);
  }
}

void ReadValue(Wire& wire, int max_depth, FieldColumn& column) {
  Buffer& out = column.values;
  switch (column.wire_type) {
    case kVarint: return out.Push(wire.Varint());
    case kFixed64: return out.Push(Load<uint64_t>(wire.Bytes(8).data));
    case kFixed32: return out.Push<uint64_t>(Load<uint32_t>(wire.Bytes(4).data));
    case kDelimited: return out.Push(wire.Delimited());
    default: return out.Push(ReadGroup(wire, column.number, max_depth));
  }
}

void ReadPacked(Span packed, int64_t owner, FieldColumn& column) {
  if (column.wire_type == kVarint) {
    UnpackVarints(packed, column.values);
  } else {
    for (Wire wire(packed); !wire.done();) ReadValue(wire, 0, column);
  }
  while (column.owners.size() < column.values.size()) column.owners.Push(owner);
}

void ReadField(Wire& wire, uint32_t tag, int64_t owner, int max_depth,
               std::vector<FieldColumn>& columns) {
  const auto column = std::lower_bound(
      columns.begin(), columns.end(), tag >> 3,
      [](const FieldColumn& other, uint32_t number) { return other.number < number; });
  if (column == columns.end() || column->number != tag >> 3) return wire.Skip(tag, max_depth);
  if ((tag & 7) != column->wire_type) {
    const bool packed = (tag & 7) == kDelimited && column->repeated && !column->holds_spans();
    // To protobuf, a field with the wrong wire type is an unknown one.
    return packed ? ReadPacked(wire.Delimited(), owner, *column) : wire.Skip(tag, max_depth);
  }
  if (column->oneof >= 0) {
    for (FieldColumn& other : columns) {
      if (other.oneof == column->oneof && &other != &*column) DropValuesOf(owner, other);
    }
  }
  if (!column->repeated) DropValuesOf(owner, *column);
  ReadValue(wire, max_depth, *column);
  column->owners.Push(owner);
}

}  // namespace

void SplitFields(const Span* pieces, const int64_t* owners, size_t count, int max_depth,
                 std::vector<FieldColumn>& columns) {
  for (size_t i = 0; i < count; ++i) {
    for (Wire wire(pieces[i]); !wire.done();) {
      uint32_t tag = 0;
      try {
        tag = wire.NextTag();
        ReadField(wire, tag, owners[i], max_depth, columns);
      } catch (const Malformed& malformed) {
        throw FieldError{owners[i], tag >> 3, malformed.reason};
      }
    }
  }
}

}  // namespace tfxio
