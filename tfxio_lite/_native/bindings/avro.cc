#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "avro/decoder.h"
#include "bindings/python.h"

namespace tfxio {
namespace {

AvroType CopyType(nb::handle node) {
  AvroType type;
  type.kind = nb::cast<AvroKind>(node.attr("kind"));
  type.is_wanted = nb::cast<bool>(node.attr("is_wanted"));
  type.size = nb::cast<std::optional<int64_t>>(node.attr("size")).value_or(AvroType::kCounted);
  type.precision = nb::cast<int>(node.attr("precision"));
  type.scale = nb::cast<int>(node.attr("scale"));
  type.symbols = nb::cast<std::vector<std::string>>(node.attr("symbols"));
  for (nb::handle branch : nb::object(node.attr("branches"))) {
    type.branches.push_back(branch.is_none() ? AvroType::kNullBranch : nb::cast<int>(branch));
  }
  for (nb::handle child : nb::object(node.attr("children"))) {
    type.children.push_back(CopyType(child));
  }
  return type;
}

// Keeps the bytes of the queued blocks alive.
struct OwningDecoder {
  AvroDecoder decoder;
  std::deque<nb::bytes> blocks;

  OwningDecoder(const AvroType& row, size_t batch_rows, size_t batch_bytes, size_t most_empty_items)
      : decoder(row, {batch_rows, batch_bytes, most_empty_items}) {
    if (!batch_rows || !batch_bytes) throw nb::value_error("a batch must have room for a row");
  }
  OwningDecoder(const OwningDecoder&) = delete;

  void Queue(const nb::bytes& data, int64_t first_record, size_t num_rows) {
    blocks.push_back(data);
    decoder.Queue({View(data), first_record, num_rows});
  }

  nb::object Decode() {
    std::optional<ExportedBatch> batch;
    try {
      nb::gil_scoped_release unlocked;
      batch.emplace(decoder.Decode());
    } catch (AvroError& error) {
      return nb::cast(std::move(error));
    }
    while (blocks.size() > decoder.CountQueuedBlocks()) blocks.pop_front();
    return nb::cast(std::move(*batch));
  }
};

}  // namespace

void BindAvro(nb::module_& m) {
  nb::enum_<AvroKind>(m, "AvroKind")
      .value("NULL", AvroKind::kNull)
      .value("BOOLEAN", AvroKind::kBoolean)
      .value("INT", AvroKind::kInt)
      .value("LONG", AvroKind::kLong)
      .value("FIXED", AvroKind::kFixed)
      .value("BYTES", AvroKind::kBytes)
      .value("STRING", AvroKind::kString)
      .value("DECIMAL", AvroKind::kDecimal)
      .value("DECIMAL_TEXT", AvroKind::kDecimalText)
      .value("ENUM", AvroKind::kEnum)
      .value("ARRAY", AvroKind::kArray)
      .value("RECORD", AvroKind::kRecord)
      .value("OPTIONAL", AvroKind::kOptional)
      .value("UNION", AvroKind::kUnion)
      .value("TOO_DEEP", AvroKind::kTooDeep);

  nb::class_<AvroType>(m, "AvroType").def("__init__", [](AvroType* self, nb::handle node) {
    new (self) AvroType(CopyType(node));
  });

  nb::enum_<AvroFault>(m, "AvroFault")
      .value("DAMAGED", AvroFault::kDamaged)
      .value("MISFIT", AvroFault::kMisfit)
      .value("TOO_DEEP", AvroFault::kTooDeep)
      .value("EMPTY_ITEMS", AvroFault::kEmptyItems)
      .value("LEFT_OVER", AvroFault::kLeftOver);

  nb::class_<AvroError>(m, "AvroError")
      .def_ro("fault", &AvroError::fault)
      .def_ro("detail", &AvroError::detail)
      .def_ro("record", &AvroError::record)
      .def_ro("column", &AvroError::column);

  nb::class_<OwningDecoder>(m, "AvroDecoder")
      .def(nb::init<const AvroType&, size_t, size_t, size_t>(), nb::arg("row"), nb::kw_only(),
           nb::arg("batch_rows"), nb::arg("batch_bytes"), nb::arg("most_empty_items"),
           nb::keep_alive<1, 2>())
      .def_prop_ro("has_blocks", [](const OwningDecoder& self) { return !self.blocks.empty(); })
      .def_prop_ro("has_full_batch",
                   [](const OwningDecoder& self) { return self.decoder.HasFullBatch(); })
      .def("queue", &OwningDecoder::Queue)
      .def("decode", &OwningDecoder::Decode);
}

}  // namespace tfxio
