#include "base/file_ranges.h"

#if defined(_WIN32)

std::optional<tfxio::Buffer> tfxio::ReadRanges(const std::vector<FileRange>&) { return {}; }

#else

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tfxio {
namespace {

bool IsAsListed(int descriptor, const FileRange& range) {
  struct stat found;
  if (fstat(descriptor, &found) != 0) return false;
#if defined(__APPLE__)
  const timespec time = found.st_mtimespec;
#else
  const timespec time = found.st_mtim;
#endif
  return found.st_size == range.file_size &&
         time.tv_sec * int64_t{1000000000} + time.tv_nsec == range.file_modified;
}

bool ReadRange(const FileRange& range, uint8_t* target) {
  const int descriptor = open(range.path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const int64_t size = range.stop - range.start;
  const bool is_read = pread(descriptor, target, static_cast<size_t>(size), range.start) == size &&
                       IsAsListed(descriptor, range);
  close(descriptor);
  return is_read;
}

}  // namespace

std::optional<Buffer> ReadRanges(const std::vector<FileRange>& ranges) {
  size_t total = 0;
  for (const FileRange& range : ranges) {
    if (range.start < 0 || range.start > range.stop || range.stop > range.file_size) return {};
    total += static_cast<size_t>(range.stop - range.start);
  }
  Buffer data;
  data.Room(total);
  for (const FileRange& range : ranges) {
    if (!ReadRange(range, data.data() + data.size())) return {};
    data.Advance(static_cast<size_t>(range.stop - range.start));
  }
  return data;
}

}  // namespace tfxio

#endif
