#include "records/column.h"

namespace tfxio {
namespace {

Kind GetKind(uint32_t tag) {
  const bool is_kind = (tag & 7) == kDelimited && tag >> 3 >= 1 && tag >> 3 <= 3;
  return is_kind ? static_cast<Kind>(tag >> 3) : Kind::kNone;
}

// Appends the contents of a BytesList, FloatList or Int64List, packed or not.
void AppendList(Kind kind, Span list, int max_depth, Values& out) {
  for (Wire wire(list); !wire.done();) {
    const uint32_t tag = wire.NextTag();
    if (tag == Tag(1, kDelimited)) {
      const Span item = wire.Delimited();
      if (kind == Kind::kInt) {
        UnpackVarints(item, out.data);
        continue;
      }
      if (kind == Kind::kFloat && item.size % 4) Fail("a float is cut short");
      out.data.Append(item.data, item.size);
      if (kind == Kind::kBytes) out.offsets.Push(static_cast<int64_t>(out.data.size()));
    } else if (kind == Kind::kInt && tag == Tag(1, kVarint)) {
      out.data.Push(wire.Varint());
    } else if (kind == Kind::kFloat && tag == Tag(1, kFixed32)) {
      out.data.Append(wire.Bytes(4).data, 4);
    } else {
      wire.Skip(tag, max_depth);
    }
  }
  out.length = kind == Kind::kBytes ? out.offsets.size() / 8 - 1
               : kind == Kind::kInt ? out.data.size() / 8
                                    : out.data.size() / 4;
}

// The size of the one value in a Feature that reads: kind, size, tag 1, size, value. Else 0.
template <Kind kind>
TFXIO_INLINE size_t MeasureScalar(Span feature) {
  if (feature.size - 5 > 124) return 0;
  const auto size = static_cast<uint32_t>(feature.size - 4);
  constexpr uint32_t tags = Tag(static_cast<uint32_t>(kind), kDelimited) | Tag(1, kDelimited) << 16;
  return Load<uint32_t>(feature.data) == (tags | (size + 2) << 8 | size << 24) ? size : 0;
}

size_t AppendFloats(const Span* features, size_t count, Values& out) {
  uint8_t* const next = out.data.Room(count * 4);
  size_t i = 0;
  for (; i < count && MeasureScalar<Kind::kFloat>(features[i]) == 4; ++i) {
    std::memcpy(next + 4 * i, features[i].data + 4, 4);
  }
  out.data.Advance(i * 4);
  return i;
}

size_t AppendInts(const Span* features, size_t count, Values& out) {
  auto* const next = reinterpret_cast<uint64_t*>(out.data.Room(count * 8));
  size_t i = 0;
  for (; i < count; ++i) {
    const size_t size = MeasureScalar<Kind::kInt>(features[i]);
    if (size - 1 >= 8) break;
    // One load that ends where the feature does replaces a loop of unpredictable length.
    const uint8_t* const end = features[i].data + 4 + size;
    const uint64_t word = size <= 4 ? Load<uint32_t>(end - 4) >> (32 - 8 * size)
                                    : Load<uint64_t>(end - 8) >> (64 - 8 * size);
    if ((word & 0x8080808080808080) != uint64_t{0x0080808080808080} >> (64 - 8 * size)) break;
    next[i] = SqueezeVarint(word & 0x7f7f7f7f7f7f7f7f);
  }
  out.data.Advance(i * 8);
  return i;
}

size_t AppendStrings(const Span* features, size_t count, Values& out) {
  auto* const offsets = reinterpret_cast<int64_t*>(out.offsets.Room(count * 8));
  const size_t before = out.data.size();
  uint8_t* const data = out.data.Room(count * 128) - before;
  size_t i = 0, end = before;
  for (size_t size; i < count && (size = MeasureScalar<Kind::kBytes>(features[i])); ++i) {
    CopyShort(data + end, features[i].data + 4, size);
    end += size;
    offsets[i] = static_cast<int64_t>(end);
  }
  out.data.Advance(end - before);
  out.offsets.Advance(i * 8);
  return i;
}

}  // namespace

void Values::Clear() {
  length = 0;
  data.Clear();
  offsets.Clear();
  offsets.Push(int64_t{0});
}

void Column::Clear(Kind new_kind) {
  kind = new_kind;
  steps_of_rows.Clear();
  features.Clear();
  values.Clear();
}

size_t Column::AppendScalars(const Span* first, size_t count) {
  if (kind == Kind::kNone) return 0;
  const size_t done = kind == Kind::kFloat ? AppendFloats(first, count, values)
                      : kind == Kind::kInt ? AppendInts(first, count, values)
                                           : AppendStrings(first, count, values);
  if (features.all_single) {
    features.length += done;
  } else {
    for (size_t i = 1; i <= done; ++i) features.Close(values.length + i);
  }
  values.length += done;
  return done;
}

void Column::Expect(Kind found) {
  if (kind == Kind::kNone) kind = found;
  if (kind != found) throw KindClash{found};
}

void Column::AppendFeature(Span feature, int max_depth) {
  // `kind` is a oneof: lists of one kind in a row are joined, and another kind replaces them.
  Kind last = Kind::kNone;
  const uint8_t* kept_from = nullptr;
  Span only_list;
  for (Wire wire(feature); !wire.done();) {
    const uint8_t* field = wire.position();
    const uint32_t tag = wire.NextTag();
    const Kind found = GetKind(tag);
    if (found == Kind::kNone) {
      wire.Skip(tag, max_depth);
      continue;
    }
    const Span list = wire.Delimited();
    only_list = last == Kind::kNone ? list : Span{};
    if (found != last) kept_from = field;
    last = found;
  }
  if (last == Kind::kNone) return features.CloseNull(values.length);
  Expect(last);
  if (only_list.data) {
    AppendList(kind, only_list, max_depth, values);
    return features.Close(values.length);
  }
  Values replaced;  // protobuf rejects a malformed list even if a later one replaces it
  for (Wire wire(feature); !wire.done();) {
    const bool kept = wire.position() >= kept_from;
    const uint32_t tag = wire.NextTag();
    if (GetKind(tag) == Kind::kNone) {
      wire.Skip(tag, max_depth);
      continue;
    }
    replaced.Clear();
    AppendList(GetKind(tag), wire.Delimited(), max_depth, kept ? values : replaced);
  }
  features.Close(values.length);
}

void Column::AppendFeatureList(Span feature_list, int max_depth) {
  if (!feature_list.data) return steps_of_rows.CloseNull(features.length);
  for (Wire wire(feature_list); !wire.done();) {
    const uint32_t tag = wire.NextTag();
    if (tag == Tag(1, kDelimited)) {
      const Span step = wire.Delimited();
      if (!AppendScalars(&step, 1)) AppendFeature(step, max_depth);
    } else {
      wire.Skip(tag, max_depth);
    }
  }
  steps_of_rows.Close(features.length);
}

}  // namespace tfxio
