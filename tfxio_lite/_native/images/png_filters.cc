#include "images/png_filters.h"

#include <cstdlib>
#include <cstring>
#include <vector>

namespace tfxio {
namespace {

enum Filter { kNone, kLeft, kAbove, kAverage, kPaeth };

// Returns the neighbour that is nearest to left + above - corner, and of equal ones the first.
TFXIO_INLINE int GuessByPaeth(int left, int above, int corner) {
  const int to_left = std::abs(above - corner), to_above = std::abs(left - corner);
  const int to_corner = std::abs(left + above - 2 * corner);
  const int nearer = to_above < to_left ? above : left;
  const int distance = to_above < to_left ? to_above : to_left;
  return to_corner < distance ? corner : nearer;
}

template <size_t kChannels, typename Guess>
TFXIO_INLINE void AddGuesses(const uint8_t* in, const uint8_t* above, size_t size, uint8_t* out,
                             Guess guess) {
  int left[kChannels] = {}, corner[kChannels] = {};
  for (size_t at = 0; at < size; at += kChannels) {
    for (size_t channel = 0; channel < kChannels; ++channel) {
      const int top = above[at + channel];
      left[channel] = (in[at + channel] + guess(left[channel], top, corner[channel])) & 255;
      corner[channel] = top;
      out[at + channel] = static_cast<uint8_t>(left[channel]);
    }
  }
}

template <size_t kChannels>
bool UnfilterRow(int filter, const uint8_t* in, const uint8_t* above, size_t size, uint8_t* out) {
  const auto add = [&](auto guess) { AddGuesses<kChannels>(in, above, size, out, guess); };
  if (filter == kNone) std::memcpy(out, in, size);
  if (filter == kLeft) add([](int left, int, int) { return left; });
  if (filter == kAbove) add([](int, int top, int) { return top; });
  if (filter == kAverage) add([](int left, int top, int) { return (left + top) / 2; });
  if (filter == kPaeth) add([](int l, int t, int corner) { return GuessByPaeth(l, t, corner); });
  return filter <= kPaeth;
}

}  // namespace

bool UnfilterPng(Span rows, size_t height, size_t row_bytes, size_t channels, uint8_t* out) {
  constexpr decltype(&UnfilterRow<1>) kByChannels[] = {UnfilterRow<1>, UnfilterRow<2>,
                                                       UnfilterRow<3>, UnfilterRow<4>};
  const std::vector<uint8_t> zeros(row_bytes);  // above an image's first row
  for (size_t row = 0; row < rows.size / (row_bytes + 1); ++row, out += row_bytes) {
    const uint8_t* const in = rows.data + row * (row_bytes + 1);
    const uint8_t* const above = row % height ? out - row_bytes : zeros.data();
    if (!kByChannels[channels - 1](in[0], in + 1, above, row_bytes, out)) return false;
  }
  return true;
}

}  // namespace tfxio
