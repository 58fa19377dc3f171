#include <algorithm>

#include "analysis/tally.h"
#include "base/arrow_batch.h"
#include "base/farmhash.h"
#include "base/file_ranges.h"
#include "base/permutation.h"
#include "bindings/packets.h"
#include "bindings/python.h"

namespace tfxio {
namespace {

nb::object Join(const Span* items, size_t count) {
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) total += items[i].size;
  Buffer joined;
  {
    const UnlockedIfLong unlocked(total);
    joined.Room(total);
    for (size_t i = 0; i < count; ++i) joined.Append(items[i].data, items[i].size);
  }
  return ToNumpy<uint8_t>(std::move(joined), {total});
}

void BindMemory(nb::module_& m) {
  m.def("allocate", [](size_t size) {
    Buffer buffer;
    buffer.Room(size);
    return ToNumpy<uint8_t>(std::move(buffer), {size});
  });
  nb::class_<ExportedBatch>(m, "Batch").def_prop_ro("address", [](ExportedBatch& self) {
    return reinterpret_cast<uintptr_t>(self.root());
  });
  m.def("read_ranges", [](const nb::list& given) {
    std::vector<FileRange> ranges;
    for (nb::handle item : given) {
      ranges.push_back({nb::cast<nb::bytes>(item[0]).c_str(), nb::cast<int64_t>(item[1]),
                        nb::cast<int64_t>(item[2]), nb::cast<int64_t>(item[3]),
                        nb::cast<int64_t>(item[4])});
    }
    std::optional<Buffer> data;
    {
      nb::gil_scoped_release unlocked;
      data = ReadRanges(ranges);
    }
    const size_t size = data ? data->size() : 0;
    return data ? ToNumpy<uint8_t>(std::move(*data), {size}) : nb::none();
  });
  m.def("make_permutation", [](size_t size, uint64_t first, uint64_t seed) {
    Buffer order;
    {
      const UnlockedIfLong unlocked(64 * size);  // a number takes as long as copying that
      order = MakePermutation(size, first, seed);
    }
    return ToNumpy<int64_t>(std::move(order), {size});
  });
  m.def("count_used_bytes", CountUsedBytes);
  m.def("join", [](const Spans& spans) { return Join(View(spans), spans.shape(0)); });
}

void BindStatistics(nb::module_& m) {
  m.def("fingerprint_strings", [](const Spans& spans) {
    const size_t count = spans.shape(0);
    Buffer hashes;
    auto* out = reinterpret_cast<uint64_t*>(hashes.Room(8 * count));
    {
      nb::gil_scoped_release unlocked;
      std::transform(View(spans), View(spans) + count, out, Fingerprint64);
    }
    return ToNumpy<uint64_t>(std::move(hashes), {count});
  });
  m.def("tally_strings", [](const Int64s& offsets, const Bytes& data) {
    if (!offsets.size()) throw nb::value_error("strings need at least one offset");
    Buffer found;
    {
      nb::gil_scoped_release unlocked;
      found = TallyStrings(offsets.data(), offsets.size() - 1, View(data));
    }
    const size_t count = found.size() / sizeof(Tallied);
    return ToNumpy<int64_t>(std::move(found), {count, 3});
  });
}

}  // namespace
}  // namespace tfxio

NB_MODULE(_core, m) {
  // Objects that live until the process ends are not leaks that a user can act on.
  nb::set_leak_warnings(false);
  tfxio::ImportNumpy();
  tfxio::BindMemory(m);
  tfxio::BindStatistics(m);
  tfxio::BindRecords(m);
  tfxio::BindAvro(m);
  tfxio::BindTables(m);
  tfxio::BindTensors(m);
  tfxio::BindImages(m);
  tfxio::BindKernels(m);
}
