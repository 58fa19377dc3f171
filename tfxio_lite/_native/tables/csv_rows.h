// Finds where CSV rows end, so that whole rows can go to Arrow's parser on many threads.
#pragma once

#include <optional>

#include "base/buffer.h"

namespace tfxio {

struct CsvDialect {
  uint8_t delimiter;
  bool has_quotes;       // whether a quote at a cell's start encloses the cell
  bool has_backslashes;  // whether a backslash between quotes escapes the next byte
  bool skips_spaces;     // whether spaces may come before an opening quote
};

// Appends to `ends`, as int64, the offset after each line break that is not quoted.
//
// It stops at a closing quote after which the cell goes on, and returns its offset. Arrow would
// accept that, and then take the rows below for part of a cell.
std::optional<size_t> FindRowEnds(Span text, const CsvDialect& dialect, Buffer& ends);

}  // namespace tfxio
