#include "check.h"
#include "tables/csv_rows.h"

using namespace tfxio;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The seeds are not text, so each byte stands for one of those that matter.
  std::vector<uint8_t> text(data, data + size);
  for (uint8_t& byte : text) byte = static_cast<uint8_t>("\"\",,\n\r\\ \tabcdefg"[byte % 16]);
  for (int flags = 0; flags < 16; ++flags) {
    const CsvDialect dialect{flags & 8 ? uint8_t{' '} : uint8_t{','}, (flags & 1) != 0,
                             (flags & 2) != 0, (flags & 4) != 0};
    Buffer ends;
    const auto stray_quote = FindRowEnds({text.data(), size}, dialect, ends);
    CHECK(!stray_quote || text.at(*stray_quote) == '"');
    size_t start = 0;
    for (size_t i = 0; i < ends.size() / 8; ++i) {  // each row is one row by itself too
      const auto stop = static_cast<size_t>(ends.as<int64_t>()[i]);
      CHECK(start < stop && stop <= size);
      Buffer own;
      CHECK(!FindRowEnds({&text[start], stop - start}, dialect, own) && own.size() == 8);
      start = stop;
    }
  }
  return 0;
}
