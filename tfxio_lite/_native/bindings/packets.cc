#include "bindings/packets.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <map>
#include <tuple>

namespace tfxio {
namespace {

int GetTypeNumber(Dtype dtype) {
  if (dtype.is_string()) return NPY_OBJECT;
  if (dtype.kind == 'b') return NPY_BOOL;
  const bool is_float = dtype.kind == 'f', is_signed = dtype.kind == 'i';
  switch (dtype.bytes) {
    case 1: return is_signed ? NPY_INT8 : NPY_UINT8;
    case 2: return is_float ? NPY_FLOAT16 : is_signed ? NPY_INT16 : NPY_UINT16;
    case 4: return is_float ? NPY_FLOAT32 : is_signed ? NPY_INT32 : NPY_UINT32;
    default: return is_float ? NPY_FLOAT64 : is_signed ? NPY_INT64 : NPY_UINT64;
  }
}

// Without `data`, the array has memory of its own, which is zeroed if it is for strings.
// This calls NumPy itself, as nanobind's arrays cost ten times as much, which a wide batch notices.
nb::object MakeArray(const Part& part, const uint8_t* data) {
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  const auto* shape = reinterpret_cast<const npy_intp*>(part.shape.data());
  const int flags = data && !part.is_in_batch ? NPY_ARRAY_WRITEABLE : 0;
  PyObject* array =
      PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(GetTypeNumber(part.dtype)),
                           static_cast<int>(part.shape.size()), shape, /*strides=*/nullptr,
                           const_cast<uint8_t*>(data), flags, /*obj=*/nullptr);
  if (!array) throw nb::python_error();
  return nb::steal(array);
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object CopyStrings(const Part& part) {
  nb::object array = MakeArray(part, /*data=*/nullptr);
  auto** items = static_cast<PyObject**>(PyArray_DATA(AsArray(array)));
  const auto* data = reinterpret_cast<const char*>(part.data);
  for (size_t i = 0; i < part.count; ++i) {
    const int64_t* bounds = part.offsets + i;
    items[i] = PyBytes_FromStringAndSize(data + bounds[0], bounds[1] - bounds[0]);
    if (!items[i]) throw nb::python_error();
  }
  return array;
}

nb::list ToList(const std::vector<int64_t>& numbers) {
  nb::list list;
  for (const int64_t number : numbers) list.append(number);
  return list;
}

nb::object ToArray(const Part& part, nb::handle owner) {
  if (part.dtype.is_string()) return CopyStrings(part);
  nb::object array = MakeArray(part, part.data);
  if (PyArray_SetBaseObject(AsArray(array), owner.inc_ref().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace

void ImportNumpy() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
}

nb::object ToArray(const std::shared_ptr<Packet>& packet, size_t index) {
  return ToArray(packet->parts.at(index), nb::cast(PacketRef{packet}));
}

nb::list ToArrays(const std::shared_ptr<Packet>& packet) {
  const nb::object owner = nb::cast(PacketRef{packet});
  nb::list arrays;
  for (const Part& part : packet->parts) arrays.append(ToArray(part, owner));
  return arrays;
}

nb::tuple CopyToOneBuffer(const Packet& packet) {
  // Parts of one dtype and shape lie side by side, so that one call can make views of them all.
  std::map<std::tuple<char, size_t, std::vector<int64_t>>, std::vector<int64_t>> groups;
  nb::list strings;
  size_t total = 0;
  for (size_t i = 0; i < packet.parts.size(); ++i) {
    const Part& part = packet.parts[i];
    if (part.dtype.is_string()) {
      strings.append(nb::make_tuple(i, CopyStrings(part)));
    } else {
      groups[{part.dtype.kind, part.dtype.bytes, part.shape}].push_back(static_cast<int64_t>(i));
    }
  }
  nb::list layout;
  for (const auto& [key, members] : groups) {
    const Part& first = packet.parts[static_cast<size_t>(members[0])];
    const std::string dtype = first.dtype.kind + std::to_string(first.dtype.bytes);
    layout.append(nb::make_tuple(total, dtype.c_str(), ToList(first.shape), ToList(members)));
    total += Align(members.size() * first.CountDataBytes());
  }
  Buffer buffer;
  {
    const UnlockedIfLong unlocked(total);
    buffer.Room(total);
    for (const auto& [key, members] : groups) {
      for (const int64_t index : members) {
        const Part& part = packet.parts[static_cast<size_t>(index)];
        buffer.Append(part.data, part.CountDataBytes());
      }
      buffer.PadWithZeros(Align(buffer.size()));
    }
  }
  return nb::make_tuple(ToNumpy<uint8_t>(std::move(buffer), {total}), layout, strings);
}

}  // namespace tfxio
