// Undoes the filters of PNG, which store each byte as its difference from a guess.
#pragma once

#include "base/buffer.h"

namespace tfxio {

// `rows` are inflated images of `height` rows: a filter's number, and then `row_bytes` bytes of
// pixels that have 1 to 4 `channels`. Returns false if a filter is unknown.
bool UnfilterPng(Span rows, size_t height, size_t row_bytes, size_t channels, uint8_t* out);

}  // namespace tfxio
