#include "base/wire.h"

#include <algorithm>

#if defined(_MSC_VER)
#include <intrin.h>
#endif

namespace tfxio {
namespace {

// Packed varints are unpacked in blocks. A word is loaded at the start of each, even the last.
constexpr size_t kBlockBytes = 64;
constexpr size_t kReadableBytes = kBlockBytes + sizeof(uint64_t);

inline size_t FindLowestSetBit(uint64_t bits) {
#if defined(_MSC_VER)
  unsigned long index;
  _BitScanForward64(&index, bits);
  return index;
#else
  return static_cast<size_t>(__builtin_ctzll(bits));
#endif
}

// Bit i of the result says that byte i of the 64 at `p` ends a varint.
inline uint64_t MarkVarintEnds(const uint8_t* p) {
  uint64_t ends = 0;
  for (size_t i = 0; i < kBlockBytes; i += 8) {
    const uint64_t high_bits = ~Load<uint64_t>(p + i) & 0x8080808080808080;
    ends |= (high_bits * 0x0002040810204081) >> 56 << i;
  }
  return ends;
}

// Unpacks the varints that end in the first `size` (at most 64) bytes at `p`, and returns how many
// bytes they took. kReadableBytes must be readable. Finding all ends first leaves no branch that
// depends on a value's length, which the processor could not predict.
TFXIO_INLINE size_t UnpackBlock(const uint8_t* p, size_t size, Buffer& out) {
  auto* const first = reinterpret_cast<uint64_t*>(out.Room(size * sizeof(uint64_t)));
  uint64_t* next = first;
  size_t start = 0;
  const uint64_t all_ends = MarkVarintEnds(p) & (~uint64_t{0} >> (64 - size));
  for (uint64_t ends = all_ends; ends; ends &= ends - 1) {
    *next++ = Load<uint64_t>(p + start);
    start = FindLowestSetBit(ends) + 1;
  }
  // Each word starts with a varint. This loop has no branch, so that it is vectorized.
  uint64_t are_long = 0;
  for (uint64_t* word = first; word != next; ++word) {
    const uint64_t last_bytes = ~*word & 0x8080808080808080;
    const uint64_t own_bits = last_bytes ^ (last_bytes - 1);
    are_long |= (last_bytes - 1) & ~last_bytes;  // its top bit is set if no byte is a last one
    *word = SqueezeVarint(*word & own_bits & 0x7f7f7f7f7f7f7f7f);
  }
  if (are_long >> 63) {
    size_t from = 0;
    uint64_t* word = first;
    for (uint64_t ends = all_ends; ends; ends &= ends - 1, ++word) {
      const size_t stop = FindLowestSetBit(ends) + 1;
      if (stop - from > 8) ReadLongVarint(p + from, p + stop, word);
      from = stop;
    }
  }
  if (start == 0) Fail("a number is cut short or too long");
  out.Advance(static_cast<size_t>(next - first) * sizeof(uint64_t));
  return start;
}

}  // namespace

void Fail(const char* reason) { throw Malformed{reason}; }

const uint8_t* ReadLongVarint(const uint8_t* p, const uint8_t* end, uint64_t* value) {
  uint64_t result = 0;
  for (int shift = 0; shift < 70 && p != end; shift += 7) {
    const uint8_t byte = *p++;
    result |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) {
      *value = result;
      return p;
    }
  }
  Fail("a number is cut short or too long");
}

const uint8_t* SkipValue(const uint8_t* p, const uint8_t* end, uint32_t tag, int depth_left) {
  if (tag >> 3 == 0) Fail("a field has the number 0");
  Wire wire({p, static_cast<size_t>(end - p)});
  switch (tag & 7) {
    case kVarint: wire.Varint(); break;
    case kFixed64: wire.Bytes(8); break;
    case kDelimited: wire.Delimited(); break;
    case kFixed32: wire.Bytes(4); break;
    case kStartGroup:
      if (depth_left <= 0) Fail("groups are nested deeper than the limit max_depth");
      for (uint32_t inner; (inner = wire.NextTag()) != Tag(tag >> 3, kEndGroup);) {
        wire.Skip(inner, depth_left - 1);
      }
      break;
    default: Fail("a field has an invalid wire type");
  }
  return wire.position();
}

TFXIO_WIDE_VECTORS void UnpackVarints(Span packed, Buffer& out) {
  const uint8_t* p = packed.data;
  const uint8_t* const end = p + packed.size;
  while (end - p >= ptrdiff_t{kReadableBytes}) p += UnpackBlock(p, kBlockBytes, out);
  if (end - p > 4) {
    uint8_t tail[2 * kReadableBytes] = {};
    const auto size = static_cast<size_t>(end - p);
    std::memcpy(tail, p, size);
    for (size_t at = 0; at < size;) {
      at += UnpackBlock(tail + at, std::min(size - at, kBlockBytes), out);
    }
    return;
  }
  while (p != end) {
    uint64_t value;
    p = ReadLongVarint(p, end, &value);
    out.Push(value);
  }
}

}  // namespace tfxio
