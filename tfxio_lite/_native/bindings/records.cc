#include <algorithm>

#include "base/crc32c.h"
#include "bindings/python.h"
#include "records/decoder.h"
#include "records/encoder.h"
#include "records/fields.h"
#include "records/framing.h"

using namespace nb::literals;

namespace tfxio {
namespace {

nb::bytes ToBytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

std::optional<FeatureSpecs> ToSpecs(nb::handle list) {
  if (list.is_none()) return std::nullopt;
  FeatureSpecs specs;
  for (nb::handle item : list) {
    specs.emplace_back(ToString(nb::cast<nb::bytes>(item[0])), nb::cast<Kind>(item[1]));
  }
  return specs;
}

nb::list ToList(const FeatureSpecs& specs) {
  nb::list list;
  for (const auto& [name, kind] : specs) list.append(nb::make_tuple(ToBytes(name), kind));
  return list;
}

void BindFraming(nb::module_& m) {
  nb::enum_<Stop>(m, "Stop")
      .value("NEED_MORE", Stop::kNeedMore)
      .value("BAD_LENGTH_CRC", Stop::kBadLengthCrc)
      .value("BAD_DATA_CRC", Stop::kBadDataCrc)
      .value("TOO_LARGE", Stop::kTooLarge);

  nb::class_<Framed>(m, "Framed")
      .def_ro("count", &Framed::count)
      .def_ro("consumed", &Framed::consumed)
      .def_ro("stop", &Framed::stop)
      .def_prop_ro("length", [](const Framed& framed) {
        return framed.has_length ? std::optional(framed.length) : std::nullopt;
      });

  m.def("frame", [](const Bytes& data, uint64_t max_length) {
    Buffer payloads;
    Framed framed;
    {
      nb::gil_scoped_release unlocked;
      framed = Frame(View(data), max_length, &payloads);
    }
    return nb::make_tuple(framed, ToNumpy<int64_t>(std::move(payloads), {framed.count, 2}));
  });
  m.def("walk_headers", [](const Bytes& data, uint64_t max_length) {
    return Frame(View(data), max_length, nullptr);
  });
  m.def("find_header", [](const Bytes& data) {
    const UnlockedIfLong unlocked(data.size());
    return FindHeader(View(data));
  });
  m.def(
      "crc32c",
      [](const Bytes& data, bool portable) {
        return (portable ? Crc32cPortable : Crc32c)(data.data(), data.size());
      },
      "data"_a, "portable"_a = false);
  m.def("mask_crc", &MaskCrc);
}

void BindDecoder(nb::module_& m) {
  nb::enum_<Kind>(m, "Kind")
      .value("NONE", Kind::kNone)
      .value("BYTES", Kind::kBytes)
      .value("FLOAT", Kind::kFloat)
      .value("INT", Kind::kInt);
  nb::enum_<Fault>(m, "Fault")
      .value("MALFORMED", Fault::kMalformed)
      .value("KIND_CLASH", Fault::kKindClash)
      .value("TOO_MANY_FEATURES", Fault::kTooManyFeatures)
      .value("TOO_MANY_CELLS", Fault::kTooManyCells)
      .value("TOO_MANY_NULL_STEPS", Fault::kTooManyNullSteps);

  nb::class_<DecodeError>(m, "Failure")
      .def_ro("fault", &DecodeError::fault)
      .def_ro("row", &DecodeError::row)
      .def_ro("reason", &DecodeError::reason)
      .def_ro("found", &DecodeError::found)
      .def_ro("expected", &DecodeError::expected)
      .def_prop_ro("feature", [](const DecodeError& error) {
        return error.feature ? std::optional(ToBytes(*error.feature)) : std::nullopt;
      });

  nb::class_<Decoded, ExportedBatch>(m, "Decoded")
      .def_prop_ro("features", [](const Decoded& self) { return ToList(self.features); })
      .def_prop_ro("sequences", [](const Decoded& self) { return ToList(self.sequences); })
      .def_ro("with_sequences", &Decoded::with_sequences)
      .def_ro("stray_sequences", &Decoded::stray_sequences);

  nb::class_<Decoder>(m, "Decoder")
      .def(
          "__init__",
          [](Decoder* self, bool sequence_examples, bool example_lists, nb::handle features,
             nb::handle sequences, int max_depth, size_t max_features, size_t max_cells) {
            new (self) Decoder({sequence_examples, ToSpecs(features), ToSpecs(sequences), max_depth,
                                max_features, max_cells, example_lists});
          },
          "sequence_examples"_a, "example_lists"_a, "features"_a.none(), "sequences"_a.none(),
          "max_depth"_a, "max_features"_a, "max_cells"_a)
      .def("decode", [](Decoder& self, const Spans& spans, size_t batch_size) {
        if (batch_size == 0) throw nb::value_error("batch_size must be positive");
        std::vector<Decoded> batches;
        size_t first = 0;
        try {
          nb::gil_scoped_release unlocked;
          do {
            const size_t count = std::min(batch_size, spans.shape(0) - first);
            batches.push_back(self.Decode(View(spans) + first, count));
            first += count;
          } while (first < spans.shape(0));
        } catch (DecodeError& error) {
          error.row += first;
          return nb::cast(std::move(error));
        }
        nb::list list;
        for (Decoded& batch : batches) list.append(std::move(batch));
        return nb::object(list);
      });
}

nb::object EncodeRecords(Encoder& encoder) {
  nb::list list;
  std::vector<uint8_t*> records;
  for (const size_t size : encoder.sizes()) {
    // Filled below, before anyone else can see it.
    const auto record =
        nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    if (!record.is_valid()) throw nb::python_error();
    records.push_back(reinterpret_cast<uint8_t*>(PyBytes_AsString(record.ptr())));
    list.append(record);
  }
  {
    nb::gil_scoped_release unlocked;
    encoder.Write(std::move(records));
  }
  return list;
}

nb::object EncodeFrames(Encoder& encoder) {
  Buffer frames;
  size_t total = 0;
  {
    nb::gil_scoped_release unlocked;
    const std::vector<size_t>& sizes = encoder.sizes();
    for (const size_t size : sizes) total += kHeaderBytes + size + kFooterBytes;
    uint8_t* next = frames.Room(total);
    std::vector<uint8_t*> records;
    for (const size_t size : sizes) {
      records.push_back(next + kHeaderBytes);
      next += kHeaderBytes + size + kFooterBytes;
    }
    encoder.Write(records);
    for (size_t row = 0; row < sizes.size(); ++row) Enframe(records[row], sizes[row]);
  }
  return ToNumpy<uint8_t>(std::move(frames), {total});
}

void BindEncoder(nb::module_& m) {
  nb::enum_<Refusal>(m, "Refusal")
      .value("NULL_ITEM", Refusal::kNullItem)
      .value("TOO_LARGE", Refusal::kTooLarge)
      .value("BAD_OFFSETS", Refusal::kBadOffsets);

  nb::class_<EncodeError>(m, "EncodeError")
      .def_ro("refusal", &EncodeError::refusal)
      .def_ro("row", &EncodeError::row)
      .def_ro("column", &EncodeError::column);

  m.def(
      "encode",
      [](const nb::capsule& batch, const nb::list& features, nb::handle sequences,
         bool drop_null_items, uint32_t max_record_bytes, bool framed) {
        const EncodeOptions options{*ToSpecs(features), ToSpecs(sequences), drop_null_items,
                                    max_record_bytes};
        const auto* array = static_cast<const ArrowArray*>(batch.data());
        std::optional<Encoder> encoder;
        try {
          nb::gil_scoped_release unlocked;
          encoder.emplace(*array, options);
        } catch (EncodeError& error) {
          return nb::cast(std::move(error));
        }
        return framed ? EncodeFrames(*encoder) : EncodeRecords(*encoder);
      },
      "batch"_a, "features"_a, "sequences"_a.none(), "drop_null_items"_a, "max_record_bytes"_a,
      "framed"_a);
}

void BindFields(nb::module_& m) {
  nb::class_<FieldError>(m, "FieldError")
      .def_ro("owner", &FieldError::owner)
      .def_ro("number", &FieldError::number)
      .def_ro("reason", &FieldError::reason);

  m.def("split_fields",
        [](const Spans& pieces, const Int64s& owners, const nb::list& wanted, int max_depth) {
          if (pieces.shape(0) != owners.size()) throw nb::value_error("each piece needs one owner");
          std::vector<FieldColumn> columns;
          for (nb::handle item : wanted) {
            columns.push_back({nb::cast<uint32_t>(item[0]),
                               WireType{nb::cast<uint32_t>(item[1])},
                               nb::cast<bool>(item[2]),
                               nb::cast<int>(item[3]),
                               {},
                               {}});
          }
          size_t total = 0;
          for (size_t i = 0; i < owners.size(); ++i) total += View(pieces)[i].size;
          try {
            const UnlockedIfLong unlocked(total);
            SplitFields(View(pieces), owners.data(), owners.size(), max_depth, columns);
          } catch (FieldError& error) {
            return nb::cast(std::move(error));
          }
          nb::dict found;
          for (FieldColumn& column : columns) {
            const size_t count = column.owners.size() / sizeof(int64_t);
            const size_t width = column.holds_spans() ? 2 : 1;
            found[nb::int_(column.number)] =
                nb::make_tuple(ToNumpy<int64_t>(std::move(column.owners), {count}),
                               ToNumpy<int64_t>(std::move(column.values), {count, width}));
          }
          return nb::object(found);
        });
}

}  // namespace

void BindRecords(nb::module_& m) {
  BindFraming(m);
  BindDecoder(m);
  BindEncoder(m);
  BindFields(m);
}

}  // namespace tfxio
