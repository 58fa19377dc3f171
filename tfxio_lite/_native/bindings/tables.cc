#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/python.h"
#include "tables/csv_rows.h"
#include "tables/gather.h"
#include "tables/parquet_pages.h"

namespace tfxio {
namespace {

struct ChunkRef {
  std::shared_ptr<const TableChunk> chunk;
};

void BindParquet(nb::module_& m) {
  nb::class_<ParquetPage>(m, "ParquetPage")
      .def_ro("start", &ParquetPage::start)
      .def_ro("stop", &ParquetPage::stop)
      .def_ro("inflated_bytes", &ParquetPage::inflated_bytes)
      .def_ro("level_bytes", &ParquetPage::level_bytes)
      .def_ro("is_compressed", &ParquetPage::is_compressed)
      .def_ro("crc", &ParquetPage::crc);

  m.def("find_parquet_pages", [](const Bytes& column) { return FindParquetPages(View(column)); });

  m.def("decode_parquet_strings",
        [](const std::vector<ParquetPage>& pages, const std::vector<Bytes>& bodies, size_t num_rows,
           bool is_nullable) {
          std::vector<Span> spans;
          for (const Bytes& body : bodies) spans.push_back(View(body));
          nb::gil_scoped_release unlocked;
          return DecodeParquetStrings(pages, spans, num_rows, is_nullable);
        });
}

}  // namespace

void BindTables(nb::module_& m) {
  BindParquet(m);
  nb::class_<ChunkRef>(m, "TableChunk")
      .def("__init__",
           [](ChunkRef* self, const nb::capsule& schema, const nb::capsule& array) {
             const auto& type = *static_cast<const ArrowSchema*>(schema.data());
             ExportedBatch batch(*static_cast<ArrowArray*>(array.data()));
             nb::gil_scoped_release unlocked;
             new (self) ChunkRef{std::make_shared<TableChunk>(type, std::move(batch))};
           })
      .def("make_spans",
           [](const ChunkRef& self) {
             Buffer spans;
             {
               nb::gil_scoped_release unlocked;
               spans = self.chunk->MakeSpans();
             }
             return ToNumpy<int64_t>(std::move(spans), {self.chunk->num_rows(), 2});
           })
      .def(
          "gather_all",
          [](const ChunkRef& self, bool borrow) { return GatherAll(*self.chunk, borrow); },
          nb::arg("borrow"), nb::call_guard<nb::gil_scoped_release>());

  m.def("find_row_ends", [](const Bytes& text, uint8_t delimiter, bool has_quotes,
                            bool has_backslashes, bool skips_spaces) {
    Buffer ends;
    std::optional<size_t> stray_quote;
    {
      const UnlockedIfLong unlocked(8 * text.size());
      stray_quote =
          FindRowEnds(View(text), {delimiter, has_quotes, has_backslashes, skips_spaces}, ends);
    }
    const size_t count = ends.size() / sizeof(int64_t);
    return nb::make_tuple(ToNumpy<int64_t>(std::move(ends), {count}), stray_quote);
  });

  m.def(
      "gather",
      [](const Spans& spans, size_t batch_size, bool may_borrow) {
        if (batch_size == 0) throw nb::value_error("batch_size must be positive");
        std::vector<ExportedBatch> batches;
        {
          nb::gil_scoped_release unlocked;
          for (size_t first = 0; first < spans.shape(0); first += batch_size) {
            const size_t count = std::min(batch_size, spans.shape(0) - first);
            batches.push_back(Gather(View(spans) + first, count, may_borrow));
          }
        }
        nb::list list;
        for (ExportedBatch& batch : batches) list.append(std::move(batch));
        return list;
      },
      nb::arg("spans"), nb::arg("batch_size"), nb::arg("borrow"));
}

}  // namespace tfxio
