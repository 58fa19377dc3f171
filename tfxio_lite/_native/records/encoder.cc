#include "records/encoder.h"

#include <algorithm>
#include <stdexcept>

#include "base/wire.h"

namespace tfxio {
namespace {

constexpr uint8_t kFirst = Tag(1, kDelimited);
constexpr uint8_t kSecond = Tag(2, kDelimited);

// Records are written a column at a time, so the ends of this many must stay in the cache.
constexpr size_t kBlockRows = 64;

// It uses comparisons, since counting leading zeros is slow on some processors.
TFXIO_INLINE size_t VarintSize(uint64_t value) {
  size_t size = 1;
  for (; value >> 28; value >>= 28) size += 4;
  return size + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21);
}

// The size of a length-delimited field with a tag of one byte.
TFXIO_INLINE size_t FieldSize(size_t body) {
  return (body < 0x80 ? 2 : 1 + VarintSize(body)) + body;
}

TFXIO_INLINE uint8_t* PutVarint(uint8_t* p, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *p++ = static_cast<uint8_t>(value | 0x80);
  *p++ = static_cast<uint8_t>(value);
  return p;
}

// Has no branch on the value's length, which is unpredictable, but needs room for 8 bytes.
TFXIO_INLINE uint8_t* PutVarintAsWord(uint8_t* p, uint64_t x) {
  if (x >> 28) return PutVarint(p, x);
  static constexpr uint32_t kGoesOn[] = {0, 0, 0x80, 0x8080, 0x808080};
  const size_t size = VarintSize(x);
  x = (x & 0x00003fff) | (x & 0x0fffc000) << 2;
  x = (x & 0x007f007f) | (x & 0x3f803f80) << 1 | kGoesOn[size];
  std::memcpy(p, &x, sizeof x);
  return p + size;
}

TFXIO_INLINE uint8_t* PutHeader(uint8_t* p, uint8_t tag, size_t body) {
  *p++ = tag;
  return PutVarint(p, body);
}

TFXIO_INLINE uint8_t* PutBytes(uint8_t* p, const void* data, size_t size) {
  if (size - 8 <= 16) {  // most keys and categories, without a call
    const auto* bytes = static_cast<const uint8_t*>(data);
    for (const size_t at : {size_t{0}, size / 2 - 4, size - 8}) std::memcpy(p + at, bytes + at, 8);
  } else if (size) {
    std::memcpy(p, data, size);
  }
  return p + size;
}

struct Range {
  size_t begin, end;
};

// One level of a column: lists, strings or numbers. Indices leave out the array's offset.
class Level {
 public:
  Level() = default;
  explicit Level(const ArrowArray& array, size_t item_bytes = 8)
      : offset_(static_cast<size_t>(array.offset)) {
    if (array.n_buffers < 2) throw std::invalid_argument("a column is not of its stated kind");
    if (array.null_count) validity_ = static_cast<const uint8_t*>(array.buffers[0]);
    if (array.length) data_ = static_cast<const uint8_t*>(array.buffers[1]) + offset_ * item_bytes;
    if (array.n_children) {
      limit_ = static_cast<size_t>(array.children[0]->length);
    } else if (array.n_buffers == 3 && array.length) {
      limit_ = word(static_cast<size_t>(array.length));
    }
  }

  bool has_nulls() const { return validity_; }
  bool is_null(size_t i) const {
    return validity_ && !(validity_[(offset_ + i) / 8] >> (offset_ + i) % 8 & 1);
  }
  const uint8_t* data() const { return data_; }
  uint64_t word(size_t i) const { return Load<uint64_t>(data_ + 8 * i); }
  Range range(size_t i) const { return {word(i), word(i + 1)}; }
  Range CheckedRange(size_t i) const {
    const Range found = range(i);
    if (found.begin > found.end || found.end > limit_) throw Refusal::kBadOffsets;
    return found;
  }

 private:
  const uint8_t* validity_ = nullptr;
  const uint8_t* data_ = nullptr;
  size_t offset_ = 0;
  size_t limit_ = 0;
};

const ArrowArray& GetChild(const ArrowArray& array, size_t index) {
  if (index >= static_cast<size_t>(array.n_children)) {
    throw std::invalid_argument("the batch lacks a stated column or level");
  }
  return *array.children[index];
}

}  // namespace

// A column, as one entry in each record's map. Rows are written in the order that they were
// measured in, so the sizes of their parts are kept in a queue.
class Encoder::Source {
 public:
  Source(const ArrowArray& array, const std::string& name, Kind kind, bool sequence,
         bool drop_null_items)
      : kind_(kind), sequence_(sequence), drop_null_items_(drop_null_items) {
    key_.resize(FieldSize(name.size()));
    PutBytes(PutHeader(key_.data(), kFirst, name.size()), name.data(), name.size());
    measured_.reserve(static_cast<size_t>(array.length));
    if (sequence) steps_ = Level(array);
    if (kind == Kind::kNone) return;
    const ArrowArray& lists = sequence ? GetChild(array, 0) : array;
    const ArrowArray& items = GetChild(lists, 0);
    lists_ = Level(lists);
    items_ = Level(items, kind == Kind::kFloat ? 4 : 8);
    if (items.n_buffers == 3) text_ = static_cast<const uint8_t*>(items.buffers[2]);
  }

  // The size of the row's entry, with its header.
  TFXIO_INLINE size_t Measure(size_t row) {
    if (!sequence_) return FieldSize(EntrySize(MeasureFeature(row)));
    if (steps_.is_null(row)) return 0;
    const Range steps = steps_.CheckedRange(row);
    const size_t slot = measured_.size();
    measured_.push_back(0);
    size_t size = 0;
    for (size_t i = steps.begin; i < steps.end; ++i) size += FieldSize(MeasureFeature(i));
    measured_[slot] = static_cast<uint32_t>(size);
    return FieldSize(EntrySize(size));
  }

  TFXIO_INLINE uint8_t* Write(uint8_t* p, size_t row) {
    if (!sequence_) {
      if (HasNoKind(row)) return PutKey(p, 0);
      const size_t values = measured_[next_++];
      return PutFeature(PutKey(p, FeatureSize(values)), row, values);
    }
    if (steps_.is_null(row)) return p;
    p = PutKey(p, measured_[next_++]);
    const Range steps = steps_.range(row);
    for (size_t i = steps.begin; i < steps.end; ++i) {
      if (HasNoKind(i)) {
        p = PutHeader(p, kFirst, 0);
      } else {
        const size_t values = measured_[next_++];
        p = PutFeature(PutHeader(p, kFirst, FeatureSize(values)), i, values);
      }
    }
    return p;
  }

 private:
  bool HasNoKind(size_t list) const { return kind_ == Kind::kNone || lists_.is_null(list); }
  size_t EntrySize(size_t value) const { return key_.size() + FieldSize(value); }
  // Numbers are packed into one field, which is left out if there are none.
  size_t ListSize(size_t values) const {
    return kind_ == Kind::kBytes || !values ? values : FieldSize(values);
  }
  size_t FeatureSize(size_t values) const { return FieldSize(ListSize(values)); }

  TFXIO_INLINE size_t MeasureFeature(size_t list) {
    if (HasNoKind(list)) return 0;
    const Range items = lists_.CheckedRange(list);
    const size_t values = items_.has_nulls() ? MeasureWithNulls(items) : MeasureValues(items);
    measured_.push_back(static_cast<uint32_t>(values));  // if it overflows, kTooLarge follows
    return FeatureSize(values);
  }

  TFXIO_INLINE size_t MeasureValues(Range items) const {
    if (kind_ == Kind::kFloat) return 4 * (items.end - items.begin);
    size_t size = 0;
    if (kind_ == Kind::kInt) {
      for (size_t i = items.begin; i < items.end; ++i) size += VarintSize(items_.word(i));
      return size;
    }
    for (size_t i = items.begin; i < items.end; ++i) {
      const Range text = items_.CheckedRange(i);
      size += FieldSize(text.end - text.begin);
    }
    return size;
  }

  size_t MeasureWithNulls(Range items) const {
    size_t size = 0;
    for (size_t i = items.begin; i < items.end; ++i) {
      if (!items_.is_null(i)) {
        size += MeasureValues({i, i + 1});
      } else if (!drop_null_items_) {
        throw Refusal::kNullItem;
      }
    }
    return size;
  }

  // Starts an entry, up to the body of its value.
  TFXIO_INLINE uint8_t* PutKey(uint8_t* p, size_t value) const {
    p = PutBytes(PutHeader(p, kFirst, EntrySize(value)), key_.data(), key_.size());
    return PutHeader(p, kSecond, value);
  }

  TFXIO_INLINE uint8_t* PutFeature(uint8_t* p, size_t list, size_t values) const {
    // A Kind is the number of its field in a Feature.
    const auto tag = static_cast<uint8_t>(Tag(static_cast<uint32_t>(kind_), kDelimited));
    p = PutHeader(p, tag, ListSize(values));
    if (!values) return p;
    if (kind_ != Kind::kBytes) p = PutHeader(p, kFirst, values);
    const Range items = lists_.range(list);
    const uint8_t* end = p + values;
    if (!items_.has_nulls()) return PutValues(p, end, items);
    for (size_t i = items.begin; i < items.end; ++i) {
      if (!items_.is_null(i)) p = PutValues(p, end, {i, i + 1});
    }
    return p;
  }

  TFXIO_INLINE uint8_t* PutValues(uint8_t* p, const uint8_t* end, Range items) const {
    const Level level = items_;  // a copy, as stores through `p` might alias a member
    size_t i = items.begin;
    if (kind_ == Kind::kFloat) return PutBytes(p, level.data() + 4 * i, 4 * (items.end - i));
    if (kind_ == Kind::kInt) {
      for (; i < items.end && end - p >= 8; ++i) p = PutVarintAsWord(p, level.word(i));
      for (; i < items.end; ++i) p = PutVarint(p, level.word(i));
      return p;
    }
    for (; i < items.end; ++i) {
      const Range text = level.range(i);
      const size_t size = text.end - text.begin;
      p = PutBytes(PutHeader(p, kFirst, size), text_ + text.begin, size);
    }
    return p;
  }

  Kind kind_;
  bool sequence_;
  bool drop_null_items_;
  std::vector<uint8_t> key_;  // the entry's whole first field
  Level steps_, lists_, items_;
  const uint8_t* text_ = nullptr;
  std::vector<uint32_t> measured_;
  size_t next_ = 0;
};

Encoder::Encoder(const ArrowArray& batch, const EncodeOptions& options)
    : sizes_(static_cast<size_t>(batch.length)) {
  const auto add_map = [&](const ArrowArray& parent, const FeatureSpecs& names, bool sequence) {
    Map& map = maps_.emplace_back(Map{sequence ? kSecond : kFirst, {}, sizes_});
    map.sources.reserve(names.size());
    for (const auto& [name, kind] : names) {
      const ArrowArray& array = GetChild(parent, map.sources.size());
      if (parent.offset || array.length < batch.length) {
        throw std::invalid_argument("a column is not aligned with the batch's rows");
      }
      map.sources.emplace_back(array, name, kind, sequence, options.drop_null_items);
    }
  };
  add_map(batch, options.features, /*sequence=*/false);
  if (options.sequences) {
    add_map(GetChild(batch, options.features.size()), *options.sequences, /*sequence=*/true);
  }

  size_t column = 0, row = 0;
  try {
    for (Map& map : maps_) {
      for (Source& source : map.sources) {
        for (row = 0; row < sizes_.size(); ++row) map.sizes[row] += source.Measure(row);
        ++column;
      }
    }
  } catch (Refusal refusal) {
    throw EncodeError{refusal, row, column};
  }
  for (row = 0; row < sizes_.size(); ++row) {
    for (const Map& map : maps_) sizes_[row] += FieldSize(map.sizes[row]);
    if (sizes_[row] > options.max_record_bytes) {
      throw EncodeError{Refusal::kTooLarge, row, FindLargestColumn(row)};
    }
  }
}

Encoder::~Encoder() = default;

size_t Encoder::FindLargestColumn(size_t row) {
  std::vector<size_t> entries;
  for (Map& map : maps_) {
    for (Source& source : map.sources) entries.push_back(source.Measure(row));
  }
  return static_cast<size_t>(std::max_element(entries.begin(), entries.end()) - entries.begin());
}

void Encoder::Write(std::vector<uint8_t*> records) {
  uint8_t** const ends = records.data();
  for (size_t first = 0; first < sizes_.size(); first += kBlockRows) {
    const size_t last = std::min(first + kBlockRows, sizes_.size());
    for (Map& map : maps_) {
      for (size_t row = first; row < last; ++row) {
        ends[row] = PutHeader(ends[row], map.tag, map.sizes[row]);
      }
      for (Source& source : map.sources) {
        for (size_t row = first; row < last; ++row) ends[row] = source.Write(ends[row], row);
      }
    }
  }
}

}  // namespace tfxio
