#include <nanobind/stl/vector.h>

#include "bindings/python.h"
#include "images/placing.h"
#include "images/png_filters.h"

using namespace nb::literals;

namespace tfxio {
namespace {

template <size_t kRank>
using WritableBytes = nb::ndarray<uint8_t, nb::ndim<kRank>, nb::c_contig, nb::device::cpu>;

void Place(const nb::bytes& pixels, const std::vector<size_t>& shape, bool flip,
           bool channels_first, const std::optional<Bytes>& table, const WritableBytes<1>& out) {
  const size_t height = shape.at(0), width = shape.at(1), channels = shape.at(2);
  if (channels != 1 && channels != 3 && channels != 4) throw nb::value_error("other channels");
  const size_t count = height * width * channels;
  const size_t item_bytes = table ? table->size() / (256 * channels) : 1;
  if (pixels.size() != count || out.size() != count * item_bytes) {
    throw nb::value_error("other sizes");
  }
  const uint8_t* const items = table ? table->data() : nullptr;
  const Span bytes = View(pixels);
  nb::gil_scoped_release unlocked;
  PlacePixels(bytes.data, {height, width, channels, flip, channels_first, items, item_bytes},
              out.data());
}

bool Unfilter(const nb::bytes& rows, const WritableBytes<4>& out) {
  const size_t height = out.shape(1), channels = out.shape(3), row_bytes = out.shape(2) * channels;
  if (channels < 1 || channels > 4 || rows.size() != out.shape(0) * height * (row_bytes + 1)) {
    throw nb::value_error("the rows do not fit the images");
  }
  const Span bytes = View(rows);
  nb::gil_scoped_release unlocked;
  return UnfilterPng(bytes, height, row_bytes, channels, out.data());
}

}  // namespace

void BindImages(nb::module_& m) {
  m.def("place_pixels", Place, "pixels"_a, "shape"_a, "flip"_a, "channels_first"_a,
        "table"_a.none(), "out"_a);
  m.def("unfilter_png", Unfilter, "rows"_a, "out"_a.noconvert());
}

}  // namespace tfxio
