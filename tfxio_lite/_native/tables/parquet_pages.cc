#include "tables/parquet_pages.h"

#include <algorithm>
#include <array>

namespace tfxio {
namespace {

struct Unreadable {};

void Require(bool condition) {
  if (!condition) throw Unreadable{};
}

// Takes bytes from the front of a Span.
class ByteReader {
 public:
  explicit ByteReader(Span bytes) : rest_(bytes) {}

  size_t size() const { return rest_.size; }

  Span Take(size_t count) {
    Require(count <= rest_.size);
    const Span taken{rest_.data, count};
    rest_ = {rest_.data + count, rest_.size - count};
    return taken;
  }
  uint8_t TakeByte() { return *Take(1).data; }
  Span TakeWithLength() { return Take(Load<uint32_t>(Take(4).data)); }

  uint32_t TakeVarint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const uint8_t byte = TakeByte();
      value |= uint64_t{byte & 0x7fu} << shift;
      Require(shift < 32 && value <= UINT32_MAX);
      if (byte < 0x80) return static_cast<uint32_t>(value);
    }
  }

 private:
  Span rest_;
};

// The numbers from parquet.thrift. Fields of a PageHeader:
constexpr size_t kPageType = 1, kInflatedBytes = 2, kStoredBytes = 3, kCrc = 4;
constexpr size_t kDataHeader = 5, kDictionaryHeader = 7, kDataHeaderV2 = 8;
// Fields of the header within it:
constexpr size_t kNumValues = 1, kEncoding = 2, kDefinitionEncoding = 3, kRepetitionEncoding = 4;
// Those that follow kNumValues in a data page of version 2:
constexpr size_t kNumNulls = 2, kNumRows = 3, kEncodingV2 = 4;
constexpr size_t kDefinitionBytes = 5, kRepetitionBytes = 6, kIsCompressed = 7;
// Types of pages, and encodings:
constexpr size_t kDataPage = 0, kDictionaryPage = 2, kDataPageV2 = 3;
constexpr size_t kPlain = 0, kPlainDictionary = 2, kRuns = 3, kBitPacked = 4, kRunsDictionary = 8;

// A struct in Thrift's compact protocol. It keeps int32 fields, structs, and which fields are
// false.
class ThriftStruct {
 public:
  explicit ThriftStruct(ByteReader& reader, int depth = 0) {
    enum Type { kTrue = 1, kFalse = 2, kInt32 = 5, kInt64 = 6, kBytes = 8, kStruct = 12 };
    Require(depth <= kMostDepth);
    size_t field = 0;
    // A field starts with the increase from the last one's number, and its type. Zero ends the
    // struct.
    while (const uint8_t start = reader.TakeByte()) {
      const size_t increase = start >> 4;
      field += increase;
      Require(increase && field < numbers_.size());
      switch (start & 15) {
        case kTrue: break;
        case kFalse: is_false_[field] = true; break;
        case kInt32: numbers_[field] = DecodeZigzag(reader.TakeVarint()); break;
        case kInt64: reader.TakeVarint(); break;  // a count of a page's values, so it is short
        case kBytes: reader.Take(reader.TakeVarint()); break;
        case kStruct:
          Require(!child_);
          child_ = std::make_unique<ThriftStruct>(reader, depth + 1);
          child_field_ = field;
          break;
        default: throw Unreadable{};
      }
    }
  }

  std::optional<uint32_t> FindBits(size_t field) const { return numbers_[field]; }
  bool IsFalse(size_t field) const { return is_false_[field]; }

  // The field must be there, and not be negative.
  size_t Get(size_t field) const {
    Require(numbers_[field] && *numbers_[field] <= INT32_MAX);
    return *numbers_[field];
  }

  const ThriftStruct& GetStruct(size_t field) const {
    Require(child_field_ == field);
    return *child_;
  }

 private:
  static constexpr int kMostDepth = 2;  // a page's header, its type's header, and statistics

  static uint32_t DecodeZigzag(uint32_t bits) { return bits & 1 ? ~(bits >> 1) : bits >> 1; }

  std::array<std::optional<uint32_t>, 16> numbers_;
  std::array<bool, 16> is_false_{};
  std::unique_ptr<ThriftStruct> child_;  // no struct of a page's header has two
  size_t child_field_ = 0;
};

void ReadDictionaryHeader(const ThriftStruct& header, ParquetPage& page) {
  Require(header.Get(kEncoding) == kPlain || header.Get(kEncoding) == kPlainDictionary);
  page.num_values = header.Get(kNumValues);
}

bool IndexesDictionary(size_t encoding) {
  return encoding == kRunsDictionary || encoding == kPlainDictionary;
}

void ReadDataHeader(const ThriftStruct& header, ParquetPage& page) {
  Require(IndexesDictionary(header.Get(kEncoding)) && header.Get(kDefinitionEncoding) == kRuns);
  const size_t unused = header.Get(kRepetitionEncoding);
  Require(unused == kRuns || unused == kBitPacked);
  page.num_values = header.Get(kNumValues);
}

void ReadDataHeaderV2(const ThriftStruct& header, ParquetPage& page) {
  Require(IndexesDictionary(header.Get(kEncodingV2)) && !header.Get(kRepetitionBytes));
  page.is_version_2 = true;
  page.num_values = header.Get(kNumValues);
  page.num_nulls = header.Get(kNumNulls);
  page.level_bytes = header.Get(kDefinitionBytes);
  page.is_compressed = !header.IsFalse(kIsCompressed);  // a missing field means true
  Require(header.Get(kNumRows) == page.num_values);
  Require(page.level_bytes <= std::min(page.stop - page.start, page.inflated_bytes));
}

ParquetPage TakePage(ByteReader& reader, size_t column_bytes, bool is_first) {
  const ThriftStruct header(reader);
  ParquetPage page;
  page.start = column_bytes - reader.size();
  page.stop = page.start + reader.Take(header.Get(kStoredBytes)).size;
  page.inflated_bytes = header.Get(kInflatedBytes);
  page.crc = header.FindBits(kCrc);
  const size_t type = header.Get(kPageType);
  Require(is_first == (type == kDictionaryPage));
  switch (type) {
    case kDictionaryPage: ReadDictionaryHeader(header.GetStruct(kDictionaryHeader), page); break;
    case kDataPage: ReadDataHeader(header.GetStruct(kDataHeader), page); break;
    case kDataPageV2: ReadDataHeaderV2(header.GetStruct(kDataHeaderV2), page); break;
    default: throw Unreadable{};
  }
  return page;
}

// Writes the first `count` numbers of `width` bits. `readable` counts the bytes from `packed` on.
void Unpack(const uint8_t* packed, size_t readable, size_t width, size_t count, uint32_t* out) {
  const uint64_t mask = (uint64_t{1} << width) - 1;
  const bool has_slack = count * width / 8 + sizeof(uint64_t) <= readable;
  if (has_slack) {
    for (size_t i = 0, bit = 0; i < count; ++i, bit += width) {
      out[i] = static_cast<uint32_t>(Load<uint64_t>(packed + bit / 8) >> bit % 8 & mask);
    }
    return;
  }
  for (size_t i = 0, bit = 0; i < count; ++i, bit += width) {
    uint64_t word = 0;
    std::memcpy(&word, packed + bit / 8, std::min(sizeof word, readable - bit / 8));
    out[i] = static_cast<uint32_t>(word >> bit % 8 & mask);
  }
}

// Writes `count` numbers from Parquet's mix of repeats and bit-packed groups of eight. All must be
// less than `limit`.
void DecodeRuns(ByteReader reader, size_t width, uint32_t limit, size_t count, uint32_t* out) {
  Require(width <= 32);
  for (size_t done = 0; done < count;) {
    const uint32_t header = reader.TakeVarint();
    const bool is_packed = header & 1;
    const size_t length = size_t{header >> 1} * (is_packed ? 8 : 1);
    Require(length && length <= INT32_MAX);
    const size_t taken = std::min(length, count - done);
    if (is_packed) {
      const size_t readable = reader.size();
      Unpack(reader.Take(length / 8 * width).data, readable, width, taken, out + done);
    } else {
      uint32_t value = 0;
      for (size_t bit = 0; bit < width; bit += 8) value |= uint32_t{reader.TakeByte()} << bit;
      std::fill_n(out + done, taken, value);
    }
    done += taken;
  }
  unsigned misfits = 0;  // the loop has no early exit, so that it is vectorized
  for (size_t i = 0; i < count; ++i) misfits |= out[i] >= limit;
  Require(!misfits);
}

class StringDecoder {
 public:
  StringDecoder(size_t num_rows, bool is_nullable)
      : num_rows_(num_rows), is_nullable_(is_nullable) {
    indices_.Room(num_rows * sizeof(uint32_t));
    indices_.Advance(num_rows * sizeof(uint32_t));
  }

  void ReadDictionary(ByteReader reader, size_t count) {
    Require(reader.size() <= INT32_MAX && count <= reader.size() / 4);
    num_entries_ = static_cast<uint32_t>(count);
    auto* const offsets = reinterpret_cast<int32_t*>(offsets_.Room((count + 1) * sizeof(int32_t)));
    uint8_t* const text = text_.Room(reader.size());
    size_t size = 0;
    offsets[0] = 0;
    for (size_t i = 0; i < count; ++i) {
      const Span entry = reader.TakeWithLength();
      CopyShort(text + size, entry.data, entry.size);
      size += entry.size;
      offsets[i + 1] = static_cast<int32_t>(size);
    }
    offsets_.Advance((count + 1) * sizeof(int32_t));
    text_.Advance(size);
  }

  void ReadData(ByteReader reader, const ParquetPage& page) {
    const size_t count = page.num_values;
    Require(count && count <= num_rows_ - row_);
    size_t num_valid = count;
    if (is_nullable_) {
      const Span levels =
          page.is_version_2 ? reader.Take(page.level_bytes) : reader.TakeWithLength();
      num_valid = ReadLevels(levels, count);
    } else {
      Require(!page.level_bytes);
    }
    Require(!page.is_version_2 || page.num_nulls == count - num_valid);
    uint32_t* const indices = indices_.as<uint32_t>() + row_;
    const size_t width = reader.TakeByte();
    DecodeRuns(reader, width, num_entries_, num_valid, indices);
    // Nulls have no index in the file. From the end, so that none is overwritten before it moves.
    for (size_t row = count, left = num_valid; row > left;) {
      const bool is_valid = levels_.as<uint32_t>()[--row];
      indices[row] = is_valid ? indices[--left] : 0;
      if (!is_valid) nulls_.Mark(row_ + row);
    }
    row_ += count;
  }

  ExportedBatch Finish() {
    Require(row_ == num_rows_);
    BatchBuilder builder;
    ArrowArray* column = builder.AddValues(num_rows_, nullptr, indices_);
    column->dictionary = builder.AddValues(num_entries_, &offsets_, text_);
    builder.SetNulls(column, nulls_);
    return builder.Finish(num_rows_, {column});
  }

 private:
  // Returns how many of a page's rows are not null.
  size_t ReadLevels(Span runs, size_t count) {
    auto* const levels = reinterpret_cast<uint32_t*>(levels_.Room(count * sizeof(uint32_t)));
    DecodeRuns(ByteReader(runs), /*width=*/1, /*limit=*/2, count, levels);
    uint32_t num_valid = 0;
    for (size_t i = 0; i < count; ++i) num_valid += levels[i];
    return num_valid;
  }

  const size_t num_rows_;
  const bool is_nullable_;
  size_t row_ = 0;  // the next to read
  uint32_t num_entries_ = 0;
  Buffer offsets_, text_, indices_;
  Buffer levels_;  // for each row of the last page: 1 for a value, and 0 for a null
  Nulls nulls_;
};

}  // namespace

std::optional<std::vector<ParquetPage>> FindParquetPages(Span column) try {
  ByteReader reader(column);
  std::vector<ParquetPage> pages;
  while (reader.size()) {
    pages.push_back(TakePage(reader, column.size, /*is_first=*/pages.empty()));
  }
  return pages;
} catch (const Unreadable&) {
  return std::nullopt;
}

std::optional<ExportedBatch> DecodeParquetStrings(const std::vector<ParquetPage>& pages,
                                                  const std::vector<Span>& bodies, size_t num_rows,
                                                  bool is_nullable) try {
  Require(!pages.empty() && pages.size() == bodies.size() && num_rows <= INT32_MAX);
  StringDecoder decoder(num_rows, is_nullable);
  // This also refuses the compressed pages that Arrow before 3.0 marked as uncompressed.
  for (size_t i = 0; i < pages.size(); ++i) Require(bodies[i].size == pages[i].inflated_bytes);
  decoder.ReadDictionary(ByteReader(bodies[0]), pages[0].num_values);
  for (size_t i = 1; i < pages.size(); ++i) decoder.ReadData(ByteReader(bodies[i]), pages[i]);
  return decoder.Finish();
} catch (const Unreadable&) {
  return std::nullopt;
}

}  // namespace tfxio
