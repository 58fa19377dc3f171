#include "avro/decimals.h"

#include <algorithm>
#include <vector>

namespace tfxio {
namespace {

constexpr size_t kMostFormattedBytes = 1786;  // enough for 4,300 digits
constexpr int kDigitsPerDivision = 9;
constexpr uint32_t kDivisor = 1'000'000'000;
constexpr int64_t kMostLeadingZeros = 5;  // after the point; with more, an exponent is written

bool IsNegative(Span integer) { return integer.size && integer.data[0] >= 0x80; }

// Drops the leading bytes that only repeat the sign.
Span TrimSign(Span integer) {
  const uint8_t sign = IsNegative(integer) ? 0xff : 0;
  while (integer.size > 1 && integer.data[0] == sign && (integer.data[1] ^ sign) < 0x80) {
    integer = {integer.data + 1, integer.size - 1};
  }
  return integer;
}

// `words` must have room for the integer.
template <typename Words>
void CopyToWords(Span integer, Words& words) {
  std::fill(words.begin(), words.end(), IsNegative(integer) ? UINT32_MAX : 0);
  std::reverse_copy(integer.data, integer.data + integer.size,
                    reinterpret_cast<uint8_t*>(words.data()));
}

template <typename Words>
void Negate(Words& words) {
  bool carries = true;
  for (uint32_t& word : words) {
    word = ~word + carries;
    carries = carries && word == 0;
  }
}

std::string FormatMagnitude(std::vector<uint32_t> words) {
  std::string digits;  // from the last to the first
  while (!words.empty()) {
    uint64_t rest = 0;
    for (auto word = words.rbegin(); word != words.rend(); ++word) {
      rest = rest << 32 | *word;
      *word = static_cast<uint32_t>(rest / kDivisor);
      rest %= kDivisor;
    }
    for (int i = 0; i < kDigitsPerDivision; ++i, rest /= 10) {
      digits.push_back(static_cast<char>('0' + rest % 10));
    }
    while (!words.empty() && words.back() == 0) words.pop_back();
  }
  while (digits.size() > 1 && digits.back() == '0') digits.pop_back();
  return {digits.rbegin(), digits.rend()};
}

std::string PlacePoint(std::string digits, int scale) {
  if (scale == 0) return digits;
  const int64_t whole_digits = static_cast<int64_t>(digits.size()) - scale;
  if (whole_digits > 0) return digits.insert(static_cast<size_t>(whole_digits), ".");
  if (-whole_digits <= kMostLeadingZeros) {
    return "0." + std::string(static_cast<size_t>(-whole_digits), '0') + digits;
  }
  if (digits.size() > 1) digits.insert(1, ".");
  return digits + "E" + std::to_string(whole_digits - 1);
}

}  // namespace

Int256 MakePowerOfTen(int exponent) {
  Int256 power{1};
  for (int i = 0; i < exponent; ++i) {
    uint64_t carry = 0;
    for (uint32_t& word : power) {
      carry += uint64_t{word} * 10;
      word = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
  }
  return power;
}

std::optional<Int256> WidenDecimal(Span integer, const Int256& bound) {
  integer = TrimSign(integer);
  if (integer.size > sizeof(Int256)) return std::nullopt;
  Int256 value;
  CopyToWords(integer, value);
  Int256 magnitude = value;
  if (IsNegative(integer)) Negate(magnitude);
  const bool fits = std::lexicographical_compare(magnitude.rbegin(), magnitude.rend(),
                                                 bound.rbegin(), bound.rend());
  return fits ? std::optional(value) : std::nullopt;
}

std::optional<std::string> FormatDecimal(Span integer, int scale) {
  integer = TrimSign(integer);
  if (integer.size > kMostFormattedBytes) return std::nullopt;
  std::vector<uint32_t> words(integer.size / sizeof(uint32_t) + 1);
  CopyToWords(integer, words);
  if (IsNegative(integer)) Negate(words);
  return (IsNegative(integer) ? "-" : "") + PlacePoint(FormatMagnitude(std::move(words)), scale);
}

}  // namespace tfxio
