// Converts Avro's decimals, which are big-endian integers in two's complement of any length.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/buffer.h"

namespace tfxio {

// Least significant first, so its bytes are Arrow's decimal256, and the first 16 its decimal128.
using Int256 = std::array<uint32_t, 8>;

// `exponent` is at most 76.
Int256 MakePowerOfTen(int exponent);

// Returns nothing unless the integer's magnitude is below `bound`.
std::optional<Int256> WidenDecimal(Span integer, const Int256& bound);

// Returns integer / 10^scale as Python's Decimal writes it, or nothing if the integer has over
// about 4,300 digits: the time grows with the square of their number.
std::optional<std::string> FormatDecimal(Span integer, int scale);

}  // namespace tfxio
