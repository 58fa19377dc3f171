// Checks text.
#pragma once

#include "base/buffer.h"

namespace tfxio {

// Whether the bytes are well-formed UTF-8: no overlong form, no surrogate, nothing above U+10FFFF.
inline bool IsUtf8(Span text) {
  constexpr uint64_t kHighBits = 0x8080808080808080;
  const uint8_t* next = text.data;
  const uint8_t* const end = next + text.size;
  while (next != end) {
    if (end - next >= 8 && !(Load<uint64_t>(next) & kHighBits)) {
      next += 8;
      continue;
    }
    const uint8_t lead = *next++;
    if (lead < 0x80) continue;
    const int followers = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    if (lead < 0xc2 || lead > 0xf4 || end - next < followers) return false;
    const uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (next[0] < least || next[0] > most) return false;
    for (int i = 1; i < followers; ++i) {
      if ((next[i] & 0xc0) != 0x80) return false;
    }
    next += followers;
  }
  return true;
}

}  // namespace tfxio
