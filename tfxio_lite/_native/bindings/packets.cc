#include "bindings/packets.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace tfxio {
namespace {

// Three functions of NumPy's C API, from the table that it publishes; their places in it are the
// same in NumPy 1 and 2. nanobind's own arrays cost ten times as much, which a wide batch notices.
class Numpy {
 public:
  // The GIL guards this. A static's own lock could deadlock, as an import may release the GIL.
  static const Numpy& Get() {
    static const Numpy* numpy = nullptr;
    if (!numpy) numpy = new Numpy;
    return *numpy;
  }

  // Without `data`, the array has zeroed memory of its own.
  nb::object MakeArray(const Part& part, const void* data, bool writable) const {
    constexpr int kWritable = 0x400;
    static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));
    PyObject* array = new_array_(array_type_, get_dtype_(GetTypeCode(part.dtype)),
                                 static_cast<int>(part.shape.size()), part.shape.data(), nullptr,
                                 data, data && writable ? kWritable : 0, nullptr);
    if (!array) throw nb::python_error();
    return nb::steal(array);
  }

  void SetOwner(nb::handle array, nb::handle owner) const {
    if (set_base_(array.ptr(), owner.inc_ref().ptr()) != 0) throw nb::python_error();
  }

  // NumPy's arrays all start with this.
  struct Header {
    PyObject object;
    PyObject** items;
  };

 private:
  Numpy() {
    const nb::object version = nb::module_::import_("numpy").attr("__version__");
    const bool is_old = nb::cast<bool>(version.attr("startswith")("1."));
    const char* module = is_old ? "numpy.core.multiarray" : "numpy._core.multiarray";
    const nb::object capsule = nb::module_::import_(module).attr("_ARRAY_API");
    void** table = static_cast<void**>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
    if (!table) throw nb::python_error();
    array_type_ = table[2];                                          // PyArray_Type
    get_dtype_ = reinterpret_cast<decltype(get_dtype_)>(table[45]);  // PyArray_DescrFromType
    new_array_ = reinterpret_cast<decltype(new_array_)>(table[94]);  // PyArray_NewFromDescr
    set_base_ = reinterpret_cast<decltype(set_base_)>(table[282]);   // PyArray_SetBaseObject
  }

  static char GetTypeCode(Dtype dtype) {
    if (dtype.is_string()) return 'O';
    if (dtype.kind == 'b') return '?';
    const char* codes = dtype.kind == 'f'   ? "?efd"
                        : sizeof(long) == 8 ? (dtype.kind == 'i' ? "bhil" : "BHIL")
                                            : (dtype.kind == 'i' ? "bhiq" : "BHIQ");
    return codes[dtype.bytes == 8 ? 3 : dtype.bytes / 2];
  }

  void* array_type_;
  PyObject* (*get_dtype_)(int code);
  PyObject* (*new_array_)(void* type, PyObject* dtype, int rank, const int64_t* shape,
                          const int64_t* strides, const void* data, int flags, PyObject* prototype);
  int (*set_base_)(PyObject* array, PyObject* base);
};

nb::object CopyStrings(const Part& part) {
  nb::object array = Numpy::Get().MakeArray(part, nullptr, true);
  PyObject** items = reinterpret_cast<Numpy::Header*>(array.ptr())->items;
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
  const nb::object array = Numpy::Get().MakeArray(part, part.data, !part.is_in_batch);
  Numpy::Get().SetOwner(array, owner);
  return array;
}

}  // namespace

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
