#include "tables/chunk.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tfxio {
namespace {

using Type = ColumnView::Type;

// The bytes of a number with this format string, or 0 if it is no number.
int64_t GetNumberBytes(std::string_view format) {
  if (format == "c" || format == "C") return 1;
  if (format == "s" || format == "S" || format == "e") return 2;
  if (format == "i" || format == "I" || format == "f") return 4;
  return format == "l" || format == "L" || format == "g" ? 8 : 0;
}

void SetOffsets(ColumnView& view, const ArrowArray& array, bool wide) {
  if (!array.length) return;  // an empty array need not have any
  if (wide) {
    view.offsets64 = static_cast<const int64_t*>(array.buffers[1]) + array.offset;
  } else {
    view.offsets32 = static_cast<const int32_t*>(array.buffers[1]) + array.offset;
  }
}

template <typename Offset>
bool Rises(const Offset* offsets, int64_t start, int64_t stop) {
  if (!offsets) return true;
  unsigned falls = 0;  // not a bool, with which the loop is not vectorized
  for (int64_t i = start; i < stop; ++i) falls |= offsets[i + 1] < offsets[i];
  return !falls;
}

// Whether to look at each entry of a dictionary, and not at the entry of each row. A pass in order
// is several times as quick, but many short slices may share a large dictionary.
bool HasFewEntries(const ArrowArray& dictionary, int64_t num_rows) {
  return dictionary.length <= std::min<int64_t>(4 * num_rows, INT32_MAX);
}

bool AreEntriesInBounds(const ColumnView& view, const ArrowArray& dictionary, int64_t start,
                        int64_t stop) {
  const int64_t size = dictionary.length;
  if (HasFewEntries(dictionary, stop - start) && view.GetStart(0) >= 0 &&
      Rises(view.offsets64, 0, size) && Rises(view.offsets32, 0, size)) {
    unsigned misfits = 0;
    for (int64_t i = start; i < stop; ++i) {
      misfits |= static_cast<uint32_t>(view.indices[i]) >= static_cast<uint32_t>(size);
    }
    if (!misfits) return true;  // otherwise they may all be those of nulls
  }
  const int64_t end = view.GetStart(size);
  for (int64_t i = start; i < stop; ++i) {
    if (view.IsNull(i)) continue;
    const int64_t index = view.indices[i];
    if (index < 0 || index >= size) return false;
    const int64_t from = view.GetStart(index), to = view.GetStart(index + 1);
    if (from < 0 || from > to || to > end) return false;
  }
  return true;
}

// Entries of one length, such as hashes or codes, are found without a look at their offsets.
void DropEvenOffsets(ColumnView& view, int64_t num_entries) {
  const int32_t* const offsets = view.offsets32;
  if (!offsets || !Rises(offsets, 0, num_entries) || offsets[0] < 0) return;
  const int32_t size = offsets[1] - offsets[0];
  int32_t differs = 0;
  for (int64_t i = 0; i < num_entries; ++i) differs |= (offsets[i + 1] - offsets[i]) ^ size;
  if (differs) return;
  view.first = offsets[0];
  view.size = size;
  view.offsets32 = nullptr;
}

// Whether items `start` to `stop` of an array, and all below them, lie inside their buffers. It
// looks at no others: a slice has the children of the whole array, and there may be many slices.
bool IsInBounds(const ColumnView& view, const ArrowArray& array, int64_t start, int64_t stop) {
  if (start == stop) return true;
  if (stop > array.length) return false;
  if (view.indices) return AreEntriesInBounds(view, *array.dictionary, start, stop);
  if (!Rises(view.offsets64, start, stop) || !Rises(view.offsets32, start, stop)) return false;
  const int64_t from = view.GetStart(start), to = view.GetStart(stop);
  if (from < 0 || to > view.GetStart(array.length)) return false;
  for (size_t i = 0; i < view.children.size(); ++i) {
    if (!IsInBounds(view.children[i], *array.children[i], from, to)) return false;
  }
  return true;
}

ColumnView MakeView(const ArrowSchema& schema, const ArrowArray& array) {
  const std::string_view format = schema.format;
  ColumnView view;
  if (format == "n") return view;
  if (schema.dictionary) {
    view = MakeView(*schema.dictionary, *array.dictionary);
    if (format != "i" || view.type != Type::kStrings || view.validity || view.indices) {
      throw std::invalid_argument(
          "a dictionary must have int32 indices, and strings without nulls");
    }
    view.indices = static_cast<const int32_t*>(array.buffers[1]) + array.offset;
  } else if (const int64_t bytes = GetNumberBytes(format)) {
    view.type = Type::kNumbers;
    view.size = bytes;
    view.first = array.offset * bytes;
    view.data = static_cast<const uint8_t*>(array.buffers[1]);
  } else if (format == "z" || format == "u" || format == "Z" || format == "U") {
    view.type = Type::kStrings;
    view.data = static_cast<const uint8_t*>(array.buffers[2]);
    SetOffsets(view, array, format == "Z" || format == "U");
  } else if (format == "+l" || format == "+L") {
    view.type = Type::kLists;
    SetOffsets(view, array, format == "+L");
  } else if (format.substr(0, 3) == "+w:") {
    view.type = Type::kLists;
    view.size = std::atoll(schema.format + 3);
    view.first = array.offset * view.size;
  } else if (format == "+s") {
    view.type = Type::kStructs;
    view.first = array.offset;
  } else {
    throw std::invalid_argument("a chunk cannot hold the Arrow format " + std::string(format));
  }
  if (array.null_count) view.validity = array.buffers[0];
  view.validity_offset = array.offset;
  for (int64_t i = 0; i < array.n_children; ++i) {
    view.children.push_back(MakeView(*schema.children[i], *array.children[i]));
  }
  return view;
}

// A null value becomes a null list.
ColumnView WrapInLists(ColumnView values) {
  ColumnView lists;
  lists.type = Type::kLists;
  lists.validity = std::exchange(values.validity, nullptr);
  lists.validity_offset = values.validity_offset;
  lists.children.push_back(std::move(values));
  return lists;
}

// The bytes of the values below items `start` to `stop`, with 8 for the offset of each string.
int64_t CountBytes(const ColumnView& view, int64_t start, int64_t stop) {
  int64_t bytes = 0;
  if (view.type == Type::kNumbers) return (stop - start) * view.size;
  if (view.type == Type::kStrings) {
    if (!view.indices) return 8 * (stop - start) + view.GetStart(stop) - view.GetStart(start);
    view.VisitEntries(start, stop,
                      [&](Span entry) { bytes += 8 + static_cast<int64_t>(entry.size); });
    return bytes;
  }
  for (const ColumnView& child : view.children) {
    for (int64_t i = start; i < stop; ++i) {
      if (!view.IsNull(i)) bytes += CountBytes(child, view.GetStart(i), view.GetStart(i + 1));
    }
  }
  return bytes;
}

// Adds what CountBytes gives for each of `count` strings, if these are the offsets that they have.
template <typename Offset>
void AddStringBytes(const Offset* offsets, int64_t first, int64_t count, int64_t* bytes) {
  if (!offsets) return;
  offsets += first;
  for (int64_t i = 0; i < count; ++i) bytes[i] += int64_t{8} + offsets[i + 1] - offsets[i];
}

}  // namespace

TableChunk::TableChunk(const ArrowSchema& schema, ExportedBatch batch)
    : batch_(std::move(batch)),
      root_(MakeView(schema, *batch_.root())),
      rows_(static_cast<size_t>(batch_.root()->length), this) {
  if (!IsInBounds(root_, *batch_.root(), 0, batch_.root()->length)) {
    throw std::invalid_argument("an Arrow array's offsets or indices are not valid");
  }
  for (size_t i = 0; i < root_.children.size(); ++i) {
    ColumnView& column = root_.children[i];
    const ArrowArray* dictionary = batch_.root()->children[i]->dictionary;
    if (column.indices && HasFewEntries(*dictionary, batch_.root()->length)) {
      DropEvenOffsets(column, dictionary->length);
    }
    if (column.type == Type::kNumbers || column.type == Type::kStrings) {
      column = WrapInLists(std::move(column));
    }
  }
}

Buffer TableChunk::MakeSpans() const {
  const auto count = static_cast<int64_t>(num_rows());
  std::vector<int64_t> own_bytes(num_rows());
  int64_t common_bytes = 0;  // that every row has
  for (const ColumnView& column : root_.children) {
    common_bytes += 8;
    const bool is_even =
        column.type == Type::kLists && !column.validity && !column.offsets32 && !column.offsets64;
    const ColumnView* items = is_even ? &column.children[0] : nullptr;
    int64_t* const bytes = own_bytes.data();
    const int64_t first = root_.first;
    const bool are_strings = items && column.size == 1 && items->type == Type::kStrings;
    const int64_t start = column.first + first;  // of such strings
    // All cases but the last are fast paths for most columns. They give what the last would.
    if (items && items->type == Type::kNumbers) {
      common_bytes += column.size * items->size;
    } else if (are_strings && !items->offsets32 && !items->offsets64 && !items->validity) {
      common_bytes += 8 + items->size;
    } else if (are_strings && items->indices) {
      items->VisitEntries(start, start + count, [next = bytes](Span entry) mutable {
        *next++ += 8 + static_cast<int64_t>(entry.size);
      });
    } else if (are_strings && (items->offsets32 || items->offsets64)) {
      AddStringBytes(items->offsets32, start, count, bytes);
      AddStringBytes(items->offsets64, start, count, bytes);
    } else {
      for (int64_t i = 0; i < count; ++i) bytes[i] += CountBytes(column, first + i, first + i + 1);
    }
  }
  Buffer spans;
  spans.Room(num_rows() * sizeof(Span));
  for (size_t i = 0; i < num_rows(); ++i) {
    const auto size = static_cast<size_t>(common_bytes + own_bytes[i]);
    spans.Push(Span{reinterpret_cast<const uint8_t*>(&rows_[i]), size});
  }
  return spans;
}

}  // namespace tfxio
