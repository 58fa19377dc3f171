// What the bindings share. Only this folder knows Python; _core.pyi says what each function does.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <memory>
#include <string>

#include "base/buffer.h"

namespace nb = nanobind;

namespace tfxio {

void BindRecords(nb::module_& m);
void BindAvro(nb::module_& m);
void BindTables(nb::module_& m);
void BindTensors(nb::module_& m);
void BindImages(nb::module_& m);
void BindKernels(nb::module_& m);

static_assert(sizeof(Span) == 16, "spans cross to NumPy as rows of two int64");

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Int64s = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Spans = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::c_contig, nb::device::cpu>;

inline Span View(const Bytes& bytes) { return {bytes.data(), bytes.size()}; }
inline Span View(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}
inline const Span* View(const Spans& spans) { return reinterpret_cast<const Span*>(spans.data()); }

inline std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// NumPy takes over the buffer's memory.
template <typename T>
nb::object ToNumpy(Buffer buffer, std::initializer_list<size_t> shape) {
  if (!buffer.data()) buffer.Room(1);
  auto owned = std::make_unique<Buffer>(std::move(buffer));
  nb::capsule owner(owned.get(), [](void* p) noexcept { delete static_cast<Buffer*>(p); });
  return nb::ndarray<nb::numpy, T>(owned.release()->data(), shape, owner).cast();
}

// Getting the GIL back from another thread costs more than copying less than this.
class UnlockedIfLong {
 public:
  explicit UnlockedIfLong(size_t bytes) {
    if (bytes >= size_t{1} << 20) unlocked_.emplace();
  }

 private:
  std::optional<nb::gil_scoped_release> unlocked_;
};

}  // namespace tfxio
