#include "tables/csv_rows.h"

namespace tfxio {
namespace {

constexpr uint64_t kLowBits = 0x0101010101010101;

// The lowest set bit of the result is in the first byte of `word` that equals `byte`.
TFXIO_INLINE uint64_t MarkEqualBytes(uint64_t word, uint8_t byte) {
  const uint64_t differences = word ^ (kLowBits * byte);
  return (differences - kLowBits) & ~differences & (kLowBits << 7);
}

// Returns the first of any of some bytes from `p` on, or `end`.
template <typename... Bytes>
TFXIO_INLINE const uint8_t* FindAny(const uint8_t* p, const uint8_t* end, Bytes... bytes) {
  for (; end - p >= 8; p += 8) {
    const uint64_t marks = (MarkEqualBytes(Load<uint64_t>(p), static_cast<uint8_t>(bytes)) | ...);
    // The product moves the number of the lowest marked byte into the top byte.
    if (marks) return p + (((marks & (~marks + 1)) >> 7) * 0x0001020304050607 >> 56);
  }
  while (p != end && ((*p != bytes) && ...)) ++p;
  return p;
}

bool EndsCell(uint8_t byte, const CsvDialect& dialect) {
  return byte == dialect.delimiter || byte == '\n' || byte == '\r' ||
         (byte == '\t' && dialect.delimiter == ' ' && dialect.skips_spaces);
}

bool OpensCell(const uint8_t* quote, const uint8_t* begin, const CsvDialect& dialect) {
  for (const uint8_t* p = quote; p != begin; --p) {
    if (EndsCell(p[-1], dialect)) return true;
    if (p[-1] != ' ' || !dialect.skips_spaces) return false;
  }
  return true;
}

bool ClosesCell(const uint8_t* quote, const uint8_t* end, const CsvDialect& dialect) {
  for (const uint8_t* p = quote + 1; p != end; ++p) {
    if (EndsCell(*p, dialect)) return true;
    if (*p != ' ') return false;
  }
  return true;
}

// Returns the quote that closes the one before `p`, or `end`.
const uint8_t* FindClosingQuote(const uint8_t* p, const uint8_t* end, const CsvDialect& dialect) {
  while (true) {
    p = dialect.has_backslashes ? FindAny(p, end, '"', '\\') : FindAny(p, end, '"');
    if (end - p < 2) return p != end && *p == '"' ? p : end;
    if (*p == '"' && p[1] != '"') return p;
    p += 2;  // a doubled quote, or a backslash and what it escapes
  }
}

}  // namespace

std::optional<size_t> FindRowEnds(Span text, const CsvDialect& dialect, Buffer& ends) {
  const uint8_t* const end = text.data + text.size;
  for (const uint8_t* p = text.data; (p = FindAny(p, end, '"', '\n', '\r')) != end; ++p) {
    if (*p != '"') {
      if (*p == '\r' && end - p > 1 && p[1] == '\n') ++p;
      ends.Push(static_cast<int64_t>(p + 1 - text.data));
    } else if (dialect.has_quotes && OpensCell(p, text.data, dialect)) {
      // Quoted cells often follow each other, and then need no search for the opening quote.
      while ((p = FindClosingQuote(p + 1, end, dialect)) != end && end - p > 2 &&
             p[1] == dialect.delimiter && p[2] == '"') {
        p += 2;
      }
      if (p == end) break;
      if (!ClosesCell(p, end, dialect)) return static_cast<size_t>(p - text.data);
    }
  }
  return std::nullopt;
}

}  // namespace tfxio
