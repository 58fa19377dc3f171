// Writes an image's pixels into a batch.
#pragma once

#include "base/buffer.h"

namespace tfxio {

struct Placing {
  size_t height, width, channels;
  bool flip;            // left to right
  bool channels_first;  // of the output
  // For each channel, the 256 items that its values become. Without it, they stay bytes.
  const uint8_t* table;
  size_t item_bytes;
};

// `pixels` are bytes in rows, with the channels last. `out` has room for as many items.
void PlacePixels(const uint8_t* pixels, const Placing& placing, uint8_t* out);

}  // namespace tfxio
