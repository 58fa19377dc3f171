#include "tensors/convert.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

namespace tfxio {
namespace {

struct Half {
  uint16_t bits;
};

// The least numbers that round to infinity.
constexpr double kHalfOverflow = 65520;
constexpr double kFloatOverflow = 0x1.ffffffp127;

uint64_t GetBits(double value) { return CastBits<uint64_t>(value); }

// Rounds to the nearest, and ties to even.
Half ToHalf(double value) {
  constexpr int kDroppedBits = 52 - 10;
  const double size = std::fabs(value);
  uint64_t bits;
  if (std::isnan(value)) {
    bits = 0x7e00;
  } else if (size >= kHalfOverflow) {
    bits = 0x7c00;
  } else if (size < 0x1p-14) {  // subnormal: the sum's last place is worth 2^-24, as a half's is
    bits = GetBits(size + 0x1p28) - GetBits(0x1p28);
  } else {
    const uint64_t is_odd = GetBits(size) >> kDroppedBits & 1;
    const uint64_t rounded = GetBits(size) + (uint64_t{1} << (kDroppedBits - 1)) - 1 + is_odd;
    bits = (rounded >> kDroppedBits) - ((1023 - 15) << 10);
  }
  return {static_cast<uint16_t>(bits | GetBits(value) >> 63 << 15)};
}

template <typename T>
T Widen(T value) {
  return value;
}

float Widen(Half half) {
  const int exponent = half.bits >> 10 & 31;
  const int fraction = half.bits & 1023;
  float size = std::ldexp(static_cast<float>(fraction + (exponent ? 1024 : 0)),
                          (exponent ? exponent : 1) - 25);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return half.bits >> 15 ? -size : size;
}

// Whether a finite number would round to infinity, as those from `limit` on do.
TFXIO_INLINE bool Overflows(double value, double limit) {
  const double size = std::fabs(value);
  return (size >= limit) & (size < INFINITY);
}

template <typename To, typename From>
TFXIO_INLINE bool Fits(From value) {
  using Bounds = std::numeric_limits<To>;
  if constexpr (std::is_same_v<To, Half>) {
    return !Overflows(static_cast<double>(value), kHalfOverflow);
  } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, double>) {
    return !Overflows(value, kFloatOverflow);
  } else if constexpr (!std::is_integral_v<To> || std::is_same_v<To, bool>) {
    return true;
  } else if constexpr (std::is_floating_point_v<From>) {
    constexpr From kBeyond = static_cast<From>(Bounds::max() / 2 + 1) * 2;  // exact, unlike max()
    const bool is_in_range = value >= static_cast<From>(Bounds::min()) && value < kBeyond;
    return is_in_range && static_cast<From>(static_cast<To>(value)) == value;
  } else {
    const auto narrow = static_cast<To>(value);
    return static_cast<From>(narrow) == value && (narrow > 0) == (value > 0);
  }
}

template <typename To, typename From>
TFXIO_INLINE To CastOne(From value) {
  if constexpr (std::is_same_v<To, Half>) {
    return ToHalf(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return Fits<To>(value) ? static_cast<To>(value) : To{};
  } else {
    return static_cast<To>(value);
  }
}

template <typename To, typename From>
size_t CastMany(const uint8_t* data, size_t count, uint8_t* out) {
  if constexpr (std::is_same_v<To, From>) {
    CopyShort(out, data, count * sizeof(To));
    return count;
  } else {
    const auto read = [data](size_t i) { return Widen(Load<From>(data + i * sizeof(From))); };
    unsigned misfits = 0;  // the loop has no early exit, so that it is vectorized
    for (size_t i = 0; i < count; ++i) {
      const auto value = read(i);
      misfits |= !Fits<To>(value);
      const To cast = CastOne<To>(value);
      std::memcpy(out + i * sizeof cast, &cast, sizeof cast);
    }
    if (!misfits) return count;
    size_t first = 0;
    while (first + 1 < count && Fits<To>(read(first))) ++first;
    return first;
  }
}

// Calls `visit` with a number of the dtype's C++ type. A bool is read as the byte that it is.
template <typename Visit>
Converter::Cast VisitNumber(Dtype dtype, Visit visit) {
  if (dtype.kind == 'f') {
    return dtype.bytes == 2 ? visit(Half{}) : dtype.bytes == 4 ? visit(float{}) : visit(double{});
  }
  const bool is_signed = dtype.kind == 'i';
  switch (dtype.bytes) {
    case 1: return is_signed ? visit(int8_t{}) : visit(uint8_t{});
    case 2: return is_signed ? visit(int16_t{}) : visit(uint16_t{});
    case 4: return is_signed ? visit(int32_t{}) : visit(uint32_t{});
    default: return is_signed ? visit(int64_t{}) : visit(uint64_t{});
  }
}

Converter::Cast ChooseCast(Dtype source, Dtype target) {
  const auto choose = [source](auto to) -> Converter::Cast {
    using To = decltype(to);
    return VisitNumber(source,
                       [](auto from) -> Converter::Cast { return CastMany<To, decltype(from)>; });
  };
  return target.kind == 'b' ? choose(bool{}) : VisitNumber(target, choose);
}

}  // namespace

Converter::Converter(const Part& source, const std::vector<Instruction>& instructions, Dtype target)
    : source_(source), instructions_(instructions), target_bytes_(target.bytes) {
  const bool only_casts = instructions.empty();
  if (!only_casts && !source.offsets) widen_ = ChooseCast(source.dtype, {instructions[0].input});
  cast_ = ChooseCast(only_casts ? source.dtype : Dtype{instructions.back().GetOutput()}, target);
}

std::optional<Converter::Unfit> Converter::CastAll(const uint8_t* data, size_t item_bytes,
                                                   size_t count, uint8_t* out) const {
  const size_t done = cast_(data, count, out);
  if (done == count) return std::nullopt;
  Unfit unfit{done, 0};
  std::memcpy(&unfit.bits, data + done * item_bytes, item_bytes);
  return unfit;
}

std::optional<Converter::Unfit> Converter::Run(size_t start, size_t count, uint8_t* out) const {
  const size_t bytes = source_.dtype.bytes;
  if (instructions_.empty()) return CastAll(source_.data + start * bytes, bytes, count, out);
  Numbers numbers;
  for (size_t done = 0; done < count; done += numbers.count) {
    numbers.count = std::min(count - done, Numbers::kMost);
    auto next = instructions_.begin();
    if (widen_) {
      widen_(source_.data + (start + done) * bytes, numbers.count, numbers.data);
    } else {
      Execute(*next++, source_, start + done, numbers);
    }
    for (; next != instructions_.end(); ++next) Execute(*next, numbers);
    if (const auto unfit = CastAll(numbers.data, 8, numbers.count, out + done * target_bytes_)) {
      return Unfit{done + unfit->index, unfit->bits};
    }
  }
  return std::nullopt;
}

}  // namespace tfxio
