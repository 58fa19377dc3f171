#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/packets.h"
#include "tensors/builder.h"
#include "tensors/convert.h"
#include "tensors/plan.h"

using namespace nb::literals;

namespace tfxio {
namespace {

struct Plan {
  std::vector<TensorPlan> tensors;
};

// Returns a packet for each batch, or the error of the first that has one and its index.
nb::object RunOnBatches(const Plan& plan, const nb::list& list, bool borrowed) {
  std::vector<ExportedBatch> batches;
  for (nb::handle batch : list) batches.push_back(std::move(nb::cast<ExportedBatch&>(batch)));
  std::vector<PacketRef> packets;
  try {
    nb::gil_scoped_release unlocked;
    for (ExportedBatch& batch : batches) {
      packets.push_back({RunPlan(plan.tensors, std::move(batch))});
      packets.back().packet->borrows = borrowed;
    }
  } catch (const TensorError& error) {
    return nb::make_tuple(packets.size(), error);
  }
  return nb::cast(std::move(packets));
}

// Runs instructions on one string, or on the bytes of one number. Returns those of the result.
nb::bytes ExecuteOnOne(const std::vector<Instruction>& instructions, const nb::bytes& value) {
  const int64_t offsets[] = {0, static_cast<int64_t>(value.size())};
  const Dtype dtype{instructions.at(0).input};
  if (!dtype.is_string() && value.size() != dtype.bytes) throw nb::value_error("not one number");
  const Part source{dtype, {}, 1, View(value).data, dtype.is_string() ? offsets : nullptr};
  uint8_t result[8];
  Converter(source, instructions, {instructions.back().GetOutput()}).Run(0, 1, result);
  return nb::bytes(result, sizeof result);
}

Strings ViewStrings(const Bytes& data, const Int64s& offsets) {
  const int64_t *first = offsets.data(), *end = first + offsets.size();
  if (first == end || *first < 0 || end[-1] > static_cast<int64_t>(data.size()) ||
      !std::is_sorted(first, end)) {
    throw nb::value_error("offsets pass their data");
  }
  return {data.data(), first, offsets.size() - 1};
}

template <typename T>
nb::object CopyToNumpy(const T* items, size_t count) {
  Buffer copy;
  copy.Append(items, count * sizeof(T));
  return ToNumpy<T>(std::move(copy), {count});
}

void BindVocabularies(nb::module_& m) {
  nb::class_<Vocabulary>(m, "Vocabulary", nb::is_weak_referenceable())
      .def("__init__",
           [](Vocabulary* self, const Bytes& data, const Int64s& offsets) {
             const Strings values = ViewStrings(data, offsets);
             nb::gil_scoped_release unlocked;
             Vocabulary made;
             made.Add(values, std::vector<int64_t>(values.count).data());
             new (self) Vocabulary(std::move(made));
           })
      .def("find", [](const Vocabulary& self, const Bytes& data, const Int64s& offsets) {
        const Strings values = ViewStrings(data, offsets);
        Buffer ids;
        {
          nb::gil_scoped_release unlocked;
          self.Find(values, reinterpret_cast<int64_t*>(ids.Room(8 * values.count)));
        }
        return ToNumpy<int64_t>(std::move(ids), {values.count});
      });
  nb::class_<Counter>(m, "Counter")
      .def(nb::init<>())
      .def("__len__", [](const Counter& self) { return self.counts.size(); })
      .def(
          "add",
          [](Counter& self, const Bytes& data, const Int64s& offsets,
             const std::optional<Int64s>& weights) {
            const Strings values = ViewStrings(data, offsets);
            if (weights && weights->size() != values.count) throw nb::value_error("other weights");
            nb::gil_scoped_release unlocked;
            self.Add(values, weights ? weights->data() : nullptr);
          },
          "data"_a, "offsets"_a, "weights"_a.none())
      .def("to_arrays", [](const Counter& self) {
        const auto [data, offsets, count] = self.distinct.GetValues();
        return nb::make_tuple(CopyToNumpy(data, static_cast<size_t>(offsets[count])),
                              CopyToNumpy(offsets, count + 1),
                              CopyToNumpy(self.counts.data(), count));
      });
}

void BindInstructions(nb::module_& m) {
  using Code = Instruction::Code;
  nb::enum_<Code>(m, "Code")
      .value("HASH", Code::kHash)
      .value("LOOK_UP", Code::kLookUp)
      .value("TO_FLOAT", Code::kToFloat)
      .value("ROUND", Code::kRound)
      .value("ROUND_IF_FITS", Code::kRoundIfFits)
      .value("LOG1P", Code::kLog1p)
      .value("CLIP", Code::kClip)
      .value("NORMALIZE", Code::kNormalize)
      .value("BUCKETIZE", Code::kBucketize);
  nb::class_<Instruction>(m, "Instruction")
      .def(
          "__init__",
          [](Instruction* self, Code code, char input, const nb::bytes& parameters,
             uint64_t buckets, std::shared_ptr<Vocabulary> vocabulary) {
            new (self) Instruction{code, input, ToString(parameters), buckets, vocabulary};
          },
          "code"_a, "input"_a, "parameters"_a, "buckets"_a, "vocabulary"_a.none());
  m.def("execute_on_one", ExecuteOnOne);
}

void BindPlanParts(nb::module_& m) {
  nb::class_<Dtype>(m, "Dtype").def(nb::init<char, size_t>());
  nb::class_<ColumnPlan>(m, "ColumnPlan")
      .def("__init__", [](ColumnPlan* self, std::vector<int> path, char kind, size_t bytes) {
        new (self) ColumnPlan{std::move(path), {kind, bytes}};
      });
  nb::enum_<TensorPlan::Layout>(m, "Layout")
      .value("DENSE", TensorPlan::Layout::kDense)
      .value("VAR_LEN_SPARSE", TensorPlan::Layout::kVarLenSparse)
      .value("SPARSE", TensorPlan::Layout::kSparse)
      .value("RAGGED", TensorPlan::Layout::kRagged)
      .value("PADDED", TensorPlan::Layout::kPadded)
      .value("MASK", TensorPlan::Layout::kMask)
      .value("VALUES", TensorPlan::Layout::kValues)
      .value("STACK", TensorPlan::Layout::kStack);
  nb::class_<TensorPlan>(m, "TensorPlan")
      .def(
          "__init__",
          [](TensorPlan* self, TensorPlan::Layout layout, std::vector<ColumnPlan> columns,
             std::vector<int64_t> shape, const std::vector<nb::bytes>& fill, size_t max_filled) {
            new (self) TensorPlan;
            self->layout = layout;
            self->columns = std::move(columns);
            self->shape = std::move(shape);
            for (const nb::bytes& value : fill) self->fill.push_back(ToString(value));
            self->max_filled = max_filled;
          },
          "layout"_a, "columns"_a, "shape"_a, "fill"_a = nb::list(), "max_filled"_a = 0)
      .def_rw("already_sorted", &TensorPlan::already_sorted)
      .def_rw("partitions", &TensorPlan::partitions)
      .def_rw("int32_splits", &TensorPlan::int32_splits)
      .def_rw("keep_last", &TensorPlan::keep_last)
      .def_rw("decode", &TensorPlan::decode)
      .def_rw("pad_left", &TensorPlan::pad_left)
      .def_rw("max_length", &TensorPlan::max_length)
      .def_rw("instructions", &TensorPlan::instructions)
      .def_rw("members", &TensorPlan::members)
      .def_rw("cross_buckets", &TensorPlan::cross_buckets)
      .def_rw("max_crossed", &TensorPlan::max_crossed)
      .def("set_zero", [](TensorPlan& self, const nb::bytes& zero) { self.zero = ToString(zero); })
      .def_rw("cast", &TensorPlan::cast)
      .def_rw("is_vector", &TensorPlan::is_vector);
}

void BindPackets(nb::module_& m) {
  nb::class_<PacketRef>(m, "Packet")
      .def("__init__", [](PacketRef* self) { new (self) PacketRef{std::make_shared<Packet>()}; })
      .def("__len__", [](const PacketRef& self) { return self.packet->parts.size(); })
      .def_prop_ro("nbytes",
                   [](const PacketRef& self) {
                     size_t bytes = 0;
                     for (const Part& part : self.packet->parts) bytes += part.CountDataBytes();
                     return bytes;
                   })
      .def("to_arrays", [](const PacketRef& self) { return ToArrays(self.packet); })
      .def("get_array", [](const PacketRef& self, size_t at) { return ToArray(self.packet, at); })
      .def("copy_to_one_buffer",
           [](const PacketRef& self) { return CopyToOneBuffer(*self.packet); })
      .def("erase",
           [](PacketRef& self, size_t at, size_t count) {
             std::vector<Part>& parts = self.packet->parts;
             if (at + count > parts.size()) throw nb::index_error();
             const auto first = parts.begin() + static_cast<ptrdiff_t>(at);
             parts.erase(first, first + static_cast<ptrdiff_t>(count));
           })
      .def("insert_numbers",
           [](PacketRef& self, size_t at, Dtype dtype, std::vector<int64_t> shape) {
             std::vector<Part>& parts = self.packet->parts;
             if (at > parts.size()) throw nb::index_error();
             const auto count = static_cast<size_t>(Multiply(shape));
             const uint8_t* data = self.packet->Allocate<uint8_t>(count * dtype.bytes);
             parts.insert(parts.begin() + static_cast<ptrdiff_t>(at), {dtype, shape, count, data});
           })
      .def("append_strings", [](PacketRef& self, const Bytes& data, const Int64s& offsets,
                                std::vector<int64_t> shape) {
        const size_t count = ViewStrings(data, offsets).count;
        if (Multiply(shape) != static_cast<int64_t>(count)) throw nb::value_error("another shape");
        const Part source{{'O'}, {}, count, data.data(), offsets.data()};
        Part part{{'O'}, std::move(shape), count};
        PartWriter writer(*self.packet, part, data.size());
        if (data.size()) {
          writer.Copy(source, 0, static_cast<int64_t>(count));
        } else {
          for (size_t i = 0; i < count; ++i) writer.Write("");
        }
        self.packet->parts.push_back(std::move(part));
      });
}

void BindErrors(nb::module_& m) {
  nb::enum_<Misfit>(m, "Misfit")
      .value("NULL_ITEM", Misfit::kNullItem)
      .value("MISSING", Misfit::kMissing)
      .value("LENGTH", Misfit::kLength)
      .value("INNER_LENGTH", Misfit::kInnerLength)
      .value("TOO_MANY_DEFAULTS", Misfit::kTooManyDefaults)
      .value("INDEX_COUNT", Misfit::kIndexCount)
      .value("INDEX", Misfit::kIndex)
      .value("UNEVEN_ROWS", Misfit::kUnevenRows)
      .value("STEP_COUNT", Misfit::kStepCount)
      .value("ROW_LENGTH", Misfit::kRowLength)
      .value("ROW_LENGTH_SUM", Misfit::kRowLengthSum)
      .value("TOO_MANY_VALUES", Misfit::kTooManyValues)
      .value("UNFIT_VALUE", Misfit::kUnfitValue)
      .value("BYTE_COUNT", Misfit::kByteCount)
      .value("TOO_LONG", Misfit::kTooLong)
      .value("TOO_MUCH_PADDING", Misfit::kTooMuchPadding)
      .value("VECTOR", Misfit::kVector)
      .value("ITEM_BYTES", Misfit::kItemBytes)
      .value("TOO_MANY_CROSSES", Misfit::kTooManyCrosses);
  nb::class_<TensorError>(m, "TensorError")
      .def_ro("misfit", &TensorError::misfit)
      .def_ro("tensor", &TensorError::tensor)
      .def_ro("column", &TensorError::column)
      .def_ro("row", &TensorError::row)
      .def_ro("found", &TensorError::found)
      .def_ro("expected", &TensorError::expected);
}

}  // namespace

void BindTensors(nb::module_& m) {
  BindVocabularies(m);
  BindInstructions(m);
  BindPlanParts(m);
  BindErrors(m);
  BindPackets(m);
  nb::class_<Plan>(m, "Plan").def(nb::init<std::vector<TensorPlan>>()).def("run", RunOnBatches);
}

}  // namespace tfxio
