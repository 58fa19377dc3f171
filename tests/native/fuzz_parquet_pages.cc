// The input is an uncompressed column. What decodes must give the same strings when it is gathered.
#include <string_view>

#include "check.h"
#include "tables/gather.h"
#include "tables/parquet_pages.h"

using namespace tfxio;

namespace {

constexpr size_t kMostRows = 4096;

template <typename Offset>
std::string_view GetString(const ArrowArray& strings, int64_t i) {
  CHECK(0 <= i && i < strings.length);
  const auto* offsets = static_cast<const Offset*>(strings.buffers[1]);
  return {static_cast<const char*>(strings.buffers[2]) + offsets[i],
          static_cast<size_t>(offsets[i + 1] - offsets[i])};
}

ArrowSchema MakeSchema(const char* format) {
  ArrowSchema schema{};
  schema.format = format;
  return schema;
}

void CheckGathered(ExportedBatch decoded) {
  ArrowSchema entries = MakeSchema("z"), indices = MakeSchema("i"), root = MakeSchema("+s");
  ArrowSchema* children[] = {&indices};
  indices.dictionary = &entries;
  root.n_children = 1;
  root.children = children;
  const ArrowArray& column = *decoded.root()->children[0];
  const auto chunk = std::make_shared<TableChunk>(root, std::move(decoded));
  const Buffer spans = chunk->MakeSpans();
  const ExportedBatch batch = GatherAll(*chunk, /*borrow=*/true);
  const ArrowArray& lists = *batch.root()->children[0];
  CHECK(lists.length == column.length && lists.null_count == column.null_count);
  for (int64_t row = 0, item = 0; row < column.length; ++row) {
    size_t row_bytes = 8;
    if (!column.null_count || GetBit(column.buffers[0], row)) {
      const int32_t index = static_cast<const int32_t*>(column.buffers[1])[row];
      const std::string_view expected = GetString<int32_t>(*column.dictionary, index);
      CHECK(GetString<int64_t>(*lists.children[0], item++) == expected);
      row_bytes += 8 + expected.size();
    }
    CHECK(spans.as<Span>()[row].size == row_bytes);
  }
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto pages = FindParquetPages({data, size});
  if (!pages) return 0;
  Records bodies(nullptr, 0);
  size_t num_rows = 0;
  for (const ParquetPage& page : *pages) {
    CHECK(page.start <= page.stop && page.stop <= size);
    if (!bodies.spans.empty()) num_rows += page.num_values;
    std::memcpy(bodies.Add(page.stop - page.start), data + page.start, page.stop - page.start);
  }
  if (num_rows > kMostRows) return 0;
  for (const bool is_nullable : {false, true}) {
    auto batch = DecodeParquetStrings(*pages, bodies.spans, num_rows, is_nullable);
    if (batch) CheckGathered(std::move(*batch));
  }
  return 0;
}
