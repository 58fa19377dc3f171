#include "avro/column.h"

#include <algorithm>

namespace tfxio {
namespace {

using Kind = AvroKind;

constexpr int kMostDigitsOfDecimal128 = 38;

size_t GetWidth(const AvroType& type) {
  if (type.kind == Kind::kInt) return sizeof(int32_t);
  if (type.kind == Kind::kLong) return sizeof(int64_t);
  if (type.kind == Kind::kDecimal) return type.precision <= kMostDigitsOfDecimal128 ? 16 : 32;
  return type.kind == Kind::kFixed ? static_cast<size_t>(type.size) : 0;
}

bool HasOffsets(Kind kind) {
  return kind == Kind::kBytes || kind == Kind::kString || kind == Kind::kDecimalText ||
         kind == Kind::kEnum || kind == Kind::kArray;
}

bool IsAlwaysNull(Kind kind) { return kind == Kind::kNull || kind == Kind::kTooDeep; }

bool IsStruct(Kind kind) { return kind == Kind::kRecord || kind == Kind::kUnion; }

}  // namespace

AvroColumn::AvroColumn(const AvroType& source)
    : kind(source.kind),
      is_wanted(source.is_wanted),
      size(source.size),
      children(source.children.begin(), source.children.end()),
      type(&source),
      width(GetWidth(source)),
      has_offsets(HasOffsets(kind)),
      takes_no_bytes(kind == Kind::kNull || size == 0) {
  if (kind == Kind::kDecimal) decimal_bound = MakePowerOfTen(source.precision);
  if (kind == Kind::kRecord) {
    takes_no_bytes = std::all_of(children.begin(), children.end(),
                                 [](const AvroColumn& field) { return field.takes_no_bytes; });
  }
}

void AvroColumn::Start(size_t count) {
  if (!is_wanted) return;
  values.Clear();
  values.Room(count * std::min(width, sizeof(int64_t)));
  lists.Clear();
  lists.all_single = false;
  if (has_offsets) {
    lists.offsets.Room((count + 1) * sizeof(int64_t));
    lists.offsets.Push(int64_t{0});
  }
  for (AvroColumn& child : children) child.Start(kind == Kind::kRecord ? count : 0);
}

size_t AvroColumn::AddNull() {
  if (kind == Kind::kOptional) return children[0].AddNull();
  if (!IsAlwaysNull(kind)) lists.nulls.Mark(lists.length);
  return AddPlaceholder();
}

size_t AvroColumn::AddPlaceholder() {
  if (kind == Kind::kOptional) return children[0].AddPlaceholder();
  size_t bytes = width;
  if (has_offsets) {
    const size_t end = kind == Kind::kArray ? children[0].CountValues() : values.size();
    lists.offsets.Push(static_cast<int64_t>(end));
    bytes = sizeof(int64_t);
  } else if (IsStruct(kind)) {
    for (AvroColumn& field : children) bytes += field.is_wanted ? field.AddPlaceholder() : 0;
  } else if (kind == Kind::kBoolean) {
    AddBit(false);
  } else {
    values.PadWithZeros(values.size() + width);
  }
  ++lists.length;
  return bytes;
}

size_t AvroColumn::CountValues() const {
  return kind == Kind::kOptional ? children[0].CountValues() : lists.length;
}

size_t AvroColumn::CountFields() const {
  if (kind != Kind::kRecord) return 0;
  size_t count = children.size();
  for (const AvroColumn& field : children) count += field.CountFields();
  return count;
}

ArrowArray* AvroColumn::Export(BatchBuilder& builder) {
  if (kind == Kind::kOptional) return children[0].Export(builder);
  if (IsAlwaysNull(kind)) return builder.AddNullArray(lists.length);
  if (kind == Kind::kArray) return builder.AddLists(lists, children[0].Export(builder));
  ArrowArray* array;
  if (IsStruct(kind)) {
    array = builder.AddStructs(lists.length, ExportFields(builder));
  } else {
    // An empty buffer would get the address of the next, which Arrow then leaves out of the size.
    values.PadWithZeros(1);
    array = builder.AddValues(lists.length, has_offsets ? &lists.offsets : nullptr, values);
  }
  builder.SetNulls(array, lists.nulls);
  return array;
}

std::vector<ArrowArray*> AvroColumn::ExportFields(BatchBuilder& builder) {
  std::vector<ArrowArray*> fields;
  for (AvroColumn& field : children) {
    if (field.is_wanted) fields.push_back(field.Export(builder));
  }
  return fields;
}

}  // namespace tfxio
