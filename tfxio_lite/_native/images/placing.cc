#include "images/placing.h"

#include "tensors/builder.h"

namespace tfxio {
namespace {

template <size_t kChannels, typename Item, typename Convert>
void PlaceAll(const uint8_t* pixels, const Placing& placing, Item* out, Convert convert) {
  const size_t height = placing.height, width = placing.width;
  const size_t pixel_stride = placing.channels_first ? 1 : kChannels;
  const size_t channel_stride = placing.channels_first ? height * width : 1;
  const bool flip = placing.flip;
  for (size_t row = 0; row < height; ++row, pixels += width * kChannels) {
    for (size_t column = 0; column < width; ++column, out += pixel_stride) {
      const uint8_t* const pixel = pixels + (flip ? width - 1 - column : column) * kChannels;
      for (size_t channel = 0; channel < kChannels; ++channel) {
        out[channel * channel_stride] = convert(channel, pixel[channel]);
      }
    }
  }
}

template <typename Item, typename Convert>
void PlaceAll(const uint8_t* pixels, const Placing& placing, Item* out, Convert convert) {
  if (placing.channels == 1) return PlaceAll<1>(pixels, placing, out, convert);
  if (placing.channels == 3) return PlaceAll<3>(pixels, placing, out, convert);
  PlaceAll<4>(pixels, placing, out, convert);
}

}  // namespace

void PlacePixels(const uint8_t* pixels, const Placing& placing, uint8_t* out) {
  if (placing.table) {
    return VisitItemType(placing.item_bytes, [&](auto item) {
      using Item = decltype(item);
      const auto look_up = [table = placing.table](size_t channel, uint8_t value) {
        return Load<Item>(table + (256 * channel + value) * sizeof(Item));
      };
      PlaceAll(pixels, placing, reinterpret_cast<Item*>(out), look_up);
    });
  }
  if (placing.flip || placing.channels_first) {
    return PlaceAll(pixels, placing, out, [](size_t, uint8_t value) { return value; });
  }
  std::memcpy(out, pixels, placing.height * placing.width * placing.channels);
}

}  // namespace tfxio
