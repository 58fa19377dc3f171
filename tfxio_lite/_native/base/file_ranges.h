// Reads many small ranges of local files in one call, so that Python need not run between them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"

namespace tfxio {

struct FileRange {
  std::string path;
  int64_t file_size, file_modified;  // as it was listed; the time is in nanoseconds
  int64_t start, stop;
};

// Returns the bytes of the ranges, end to end. Returns nothing if a file cannot be read or is not
// as it was listed, and on Windows; the caller then reads it in the way that says what is wrong.
std::optional<Buffer> ReadRanges(const std::vector<FileRange>& ranges);

}  // namespace tfxio
