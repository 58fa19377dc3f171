// Builders of one feature's Arrow buffers, fed with serialized tf.train.Feature messages.
#pragma once

#include "buffer.h"
#include "wire.h"

namespace tfxio {

// The values are the field numbers of Feature's `kind`.
enum class Kind : uint8_t { kNone, kBytes, kFloat, kInt };

// Thrown when a Feature's kind is not its column's.
struct KindClash {
  Kind found;
};

// One level of lists. Most features hold exactly one value a row; for those only `length` is kept.
struct Lists {
  size_t length = 0;
  size_t null_count = 0;
  bool all_single = true;
  Buffer offsets;    // int64[length + 1], unless all_single
  Buffer null_bits;  // a set bit marks a null; may end before `length`

  // Adds a list that ends at item `end` of the level below.
  TFXIO_INLINE void Close(size_t end) {
    ++length;
    if (all_single) {
      if (end == length) return;
      SpellOutOffsets();
    }
    offsets.Push(static_cast<int64_t>(end));
  }
  void CloseNull(size_t end);
  void Clear();

 private:
  void SpellOutOffsets();
};

// The values at the bottom of the lists.
struct Values {
  size_t length = 0;
  Buffer data;
  Buffer offsets;  // bytes only: int64[length + 1]

  void Clear();
};

// large_list<T> for a Feature a row, or large_list<large_list<T>> for a FeatureList a row.
class Column {
 public:
  Kind kind = Kind::kNone;
  Lists steps_of_rows;  // sequences only
  Lists features;
  Values values;

  void Clear(Kind new_kind);

  // Each takes one row; an absent Span is a null. They throw Malformed and KindClash, after which
  // the column must be cleared.
  TFXIO_INLINE void AppendFeature(Span feature, int max_depth) {
    if (!AppendShortScalar(feature)) AppendAnyFeature(feature, max_depth);
  }
  void AppendFeatureList(Span feature_list, int max_depth);

 private:
  // The usual encoding of one short value: kind, size, tag 1, size, value.
  TFXIO_INLINE bool AppendShortScalar(Span feature) {
    if (feature.size - 5 > 124 || kind == Kind::kNone) return false;
    const auto size = static_cast<uint32_t>(feature.size - 4);
    const uint32_t header = Tag(static_cast<uint32_t>(kind), kDelimited) | (size + 2) << 8 |
                            Tag(1, kDelimited) << 16 | size << 24;
    if (Load<uint32_t>(feature.data) != header) return false;
    const uint8_t* p = feature.data + 4;
    if (kind == Kind::kFloat) {
      if (size != 4) return false;
      values.data.Append(p, 4);
    } else if (kind == Kind::kBytes) {
      values.data.Append(p, size);
      values.offsets.Push(static_cast<int64_t>(values.data.size()));
    } else {
      if (size > 9 || p[size - 1] >= 0x80) return false;
      uint64_t value = p[size - 1];
      for (uint32_t i = size - 1; i-- > 0;) {
        if (p[i] < 0x80) return false;
        value = value << 7 | (p[i] & 0x7fu);
      }
      values.data.Push(value);
    }
    features.Close(++values.length);
    return true;
  }
  void AppendAnyFeature(Span feature, int max_depth);
  void Expect(Kind found);
};

}  // namespace tfxio
