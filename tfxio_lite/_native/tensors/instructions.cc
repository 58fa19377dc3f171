#include "tensors/instructions.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/farmhash.h"

namespace tfxio {
namespace {

using Code = Instruction::Code;

// Gives remainders by multiplying, as a 64-bit division can take longer than a short string's hash.
class Modulus {
 public:
  explicit Modulus(uint64_t divisor) : divisor_(divisor), inverse_(UINT64_MAX / divisor) {}

  uint64_t Reduce(uint64_t value) const {
#if defined(__SIZEOF_INT128__)
    // The true quotient, or one less.
    const auto quotient = static_cast<uint64_t>(__uint128_t{value} * inverse_ >> 64);
    const uint64_t rest = value - quotient * divisor_;
    return std::min(rest, rest - divisor_);  // the second wraps around unless it is the answer
#else
    return value % divisor_;
#endif
  }

 private:
  const uint64_t divisor_, inverse_;
};

template <typename From, typename Function>
TFXIO_INLINE void Replace(Numbers& numbers, Function function) {
  const size_t count = numbers.count;
  for (size_t i = 0; i < count; ++i) {
    const auto result = function(Load<From>(numbers.data + 8 * i));
    static_assert(sizeof result == 8);
    std::memcpy(numbers.data + 8 * i, &result, 8);
  }
}

template <typename T>
T GetParameter(const Instruction& instruction, size_t index) {
  return Load<T>(View(instruction.parameters).data + 8 * index);
}

template <typename Integer>
uint64_t HashDecimal(Integer value) {
  char text[20];
  const char* const end = std::to_chars(text, text + sizeof text, value).ptr;
  return Fingerprint64({reinterpret_cast<const uint8_t*>(text), static_cast<size_t>(end - text)});
}

// Within a few last bits of std::log1p. It has no branch and no call, so it is vectorized, which
// makes it many times faster.
TFXIO_INLINE double Log1p(double value) {
  constexpr uint64_t kOne = 0x3ff0000000000000, kRootOfHalf = 0x3fe6a09e667f3bcd;
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1, kTwoTo52 = 0x4330000000000000;
  constexpr double kLogOfTwo = 0.6931471805599453;
  // The sum is 2^power * (1 + rest), where the last factor is within a root of two of 1.
  const double sum = 1 + value;
  const uint64_t bits = CastBits<uint64_t>(sum) + (kOne - kRootOfHalf);
  const double power = CastBits<double>(kTwoTo52 | bits >> 52) - (0x1p52 + 1023);
  const double scale = 0.5 * CastBits<double>((2047 - (bits >> 52)) << 52);  // 2^-power
  const double rounded_off = (value - (sum - 1)) * scale;
  const double rest = CastBits<double>((bits & kFraction) + kRootOfHalf) - 1 + rounded_off;
  // log(1 + rest) = 2 * (ratio + ratio^3 / 3 + ratio^5 / 5 + ...)
  const double ratio = rest / (2 + rest), square = ratio * ratio;
  double series = 0;
  for (int divisor = 19; divisor > 1; divisor -= 2) series = (series + 1.0 / divisor) * square;
  const double usual = power * kLogOfTwo + 2 * (ratio + ratio * series);
  const double unusual = sum == 0 ? -INFINITY : sum > 0 ? INFINITY : NAN;
  const uint64_t mask = ((sum > 0) & (sum < INFINITY)) ? UINT64_MAX : 0;
  return CastBits<double>((CastBits<uint64_t>(usual) & mask) |
                          (CastBits<uint64_t>(unusual) & ~mask));
}

TFXIO_WIDE_VECTORS void TakeLog1p(Numbers& numbers) {
  for (size_t i = 0, count = numbers.count; i < count; ++i) {
    const double result = Log1p(Load<double>(numbers.data + 8 * i));
    std::memcpy(numbers.data + 8 * i, &result, 8);
  }
}

double Round(double value) { return static_cast<float>(value); }

// Counts the boundaries that are not above each value. For NaN that is all of them.
template <typename T>
void Bucketize(const Instruction& instruction, Numbers& numbers) {
  const size_t count = instruction.parameters.size() / 8;
  Replace<T>(numbers, [&](T value) {
    size_t first = 0;
    for (size_t left = count; left; left /= 2) {  // a bisection with no branch to mispredict
      const bool is_below = value < GetParameter<T>(instruction, first + left / 2);
      first += is_below ? 0 : left - left / 2;
    }
    return static_cast<int64_t>(first);
  });
}

// `hash(i)` gives the hash of the value i, which is needed only for unknown values.
template <typename Hash>
void LookUp(const Instruction& instruction, const uint8_t* data, const int64_t* offsets, Hash hash,
            Numbers& numbers) {
  int64_t ids[Numbers::kMost];
  instruction.vocabulary->Find({data, offsets, numbers.count}, ids);
  const uint64_t buckets = instruction.buckets;
  const int64_t first_unknown = instruction.vocabulary->size();
  for (size_t i = 0; buckets && i < numbers.count; ++i) {
    if (ids[i] != Vocabulary::kUnknown) continue;
    ids[i] = first_unknown + (buckets == 1 ? 0 : static_cast<int64_t>(hash(i) % buckets));
  }
  std::memcpy(numbers.data, ids, 8 * numbers.count);
}

template <typename Integer>
void MakeIds(const Instruction& instruction, Numbers& numbers) {
  if (instruction.code == Code::kHash) {
    const Modulus modulus(instruction.buckets);
    return Replace<Integer>(numbers, [&](Integer x) { return modulus.Reduce(HashDecimal(x)); });
  }
  int64_t offsets[Numbers::kMost + 1];
  for (size_t i = 0; i <= numbers.count; ++i) offsets[i] = static_cast<int64_t>(8 * i);
  const auto hash = [&](size_t i) { return HashDecimal(Load<Integer>(numbers.data + 8 * i)); };
  LookUp(instruction, numbers.data, offsets, hash, numbers);
}

template <typename T>
void ExecuteOn(const Instruction& instruction, Numbers& numbers) {
  switch (instruction.code) {
    case Code::kHash:
    case Code::kLookUp:
      if constexpr (std::is_integral_v<T>) MakeIds<T>(instruction, numbers);
      return;
    case Code::kToFloat: return Replace<T>(numbers, [](T x) { return static_cast<double>(x); });
    case Code::kRound: return Replace<double>(numbers, [](double x) { return Round(x); });
    case Code::kRoundIfFits:
      return Replace<double>(
          numbers, [](double x) { return std::isinf(Round(x)) || Round(x) == -1 ? x : Round(x); });
    case Code::kLog1p: return TakeLog1p(numbers);
    case Code::kClip: {
      const T low = GetParameter<T>(instruction, 0), high = GetParameter<T>(instruction, 1);
      return Replace<T>(numbers, [=](T x) { return x < low ? low : x > high ? high : x; });
    }
    case Code::kNormalize: {
      const double mean = GetParameter<double>(instruction, 0);
      const double divisor = GetParameter<double>(instruction, 1);
      return Replace<double>(numbers, [=](double x) { return (x - mean) / divisor; });
    }
    case Code::kBucketize: return Bucketize<T>(instruction, numbers);
  }
}

}  // namespace

char Instruction::GetOutput() const {
  const bool gives_ids = code == Code::kHash || code == Code::kLookUp || code == Code::kBucketize;
  return gives_ids ? 'i' : code == Code::kClip ? input : 'f';
}

void Execute(const Instruction& instruction, Numbers& numbers) {
  if (instruction.input == 'f') return ExecuteOn<double>(instruction, numbers);
  if (instruction.input == 'i') return ExecuteOn<int64_t>(instruction, numbers);
  ExecuteOn<uint64_t>(instruction, numbers);
}

void Execute(const Instruction& instruction, const Part& strings, size_t start, Numbers& ids) {
  const int64_t* const offsets = strings.offsets + start;
  const uint8_t* const data = strings.data;
  if (instruction.code == Code::kLookUp) {
    const auto hash = [=](size_t i) {
      return Fingerprint64({data + offsets[i], static_cast<size_t>(offsets[i + 1] - offsets[i])});
    };
    return LookUp(instruction, data, offsets, hash, ids);
  }
  FingerprintMany(data, offsets, ids.count, ids.data);
  const Modulus modulus(instruction.buckets);
  Replace<uint64_t>(ids, [=](uint64_t hash) { return modulus.Reduce(hash); });
}

}  // namespace tfxio
