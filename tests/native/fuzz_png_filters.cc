// The input is the pixels of some images. Filtered, they must unfilter to the same pixels.
#include "check.h"
#include "images/png_filters.h"

using namespace tfxio;

namespace {

using Bytes = std::vector<uint8_t>;

constexpr int kNumFilters = 5;

struct Shape {
  size_t height, row_bytes, channels;
};

// What each filter subtracts, by the formulas of PNG's specification.
int Guess(int filter, int left, int above, int corner) {
  const int estimate = left + above - corner;
  int nearest = left;
  for (const int other : {above, corner}) {
    if (std::abs(estimate - other) < std::abs(estimate - nearest)) nearest = other;
  }
  const int guesses[kNumFilters] = {0, left, above, (left + above) / 2, nearest};
  return guesses[filter];
}

// A row's first byte chooses its filter.
Bytes Filter(const Bytes& pixels, Shape shape) {
  Bytes rows;
  for (size_t start = 0; start < pixels.size(); start += shape.row_bytes) {
    const int filter = pixels[start] % kNumFilters;
    rows.push_back(static_cast<uint8_t>(filter));
    const bool has_above = start / shape.row_bytes % shape.height != 0;
    for (size_t at = start; at < start + shape.row_bytes; ++at) {
      const bool has_left = at >= start + shape.channels;
      const int left = has_left ? pixels[at - shape.channels] : 0;
      const int above = has_above ? pixels[at - shape.row_bytes] : 0;
      const int corner = has_left && has_above ? pixels[at - shape.row_bytes - shape.channels] : 0;
      rows.push_back(static_cast<uint8_t>(pixels[at] - Guess(filter, left, above, corner)));
    }
  }
  return Bytes(rows);  // a copy has no spare room, so ASan sees a read past its end
}

void CheckImages(const Bytes& pixels, Shape shape) {
  Bytes rows = Filter(pixels, shape), out(pixels.size());
  const auto unfilter = [&] {
    return UnfilterPng({rows.data(), rows.size()}, shape.height, shape.row_bytes, shape.channels,
                       out.data());
  };
  CHECK(unfilter() && out == pixels);
  const uint8_t any_filter = pixels.back();
  rows[rows.size() - 1 - shape.row_bytes] = any_filter;
  CHECK(unfilter() == (any_filter < kNumFilters));
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return 0;
  const size_t height = 1 + data[0] % 4, width = 1 + data[1] % 8;
  for (size_t channels = 1; channels <= 4; ++channels) {
    const size_t whole_images_bytes = size - size % (height * width * channels);
    if (!whole_images_bytes) break;
    CheckImages(Bytes(data, data + whole_images_bytes), {height, width * channels, channels});
  }
  return 0;
}
