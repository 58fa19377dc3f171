#include "tables/gather.h"

#include <deque>

namespace tfxio {
namespace {

using Type = ColumnView::Type;

// Items that follow each other in one level of one chunk's column.
struct Range {
  const ColumnView* view;
  int64_t start, stop;
};

class Ranges {
 public:
  explicit Ranges(size_t expected) { ranges_.reserve(expected); }

  TFXIO_INLINE void Add(const ColumnView* view, int64_t start, int64_t stop) {
    if (start == stop) return;
    length_ += static_cast<size_t>(stop - start);
    if (!ranges_.empty() && ranges_.back().stop == start && ranges_.back().view == view) {
      ranges_.back().stop = stop;
    } else {
      ranges_.push_back({view, start, stop});
    }
  }
  auto begin() const { return ranges_.begin(); }
  auto end() const { return ranges_.end(); }
  size_t size() const { return ranges_.size(); }
  size_t length() const { return length_; }  // the items in all of them

 private:
  std::vector<Range> ranges_;
  size_t length_ = 0;
};

// Builds one batch. Each level's `type` is any chunk's view of it, as there may be no ranges.
class Gatherer {
 public:
  Gatherer(const TableChunk& first, const Ranges& rows, bool borrow)
      : type_(first.root()), rows_(rows), borrow_(borrow) {
    if (borrow) builder_.KeepAlive(first.shared_from_this());
  }

  ExportedBatch Run() { return builder_.Finish(rows_.length(), AddFields(type_, rows_)); }

 private:
  ArrowArray* Add(const ColumnView& type, const Ranges& ranges) {
    if (type.type == Type::kNull) return builder_.AddNullArray(ranges.length());
    if (type.type == Type::kLists) return AddLists(type, ranges);
    ArrowArray* array = type.type == Type::kNumbers ? AddNumbers(type, ranges)
                        : type.type == Type::kStrings
                            ? AddStrings(ranges)
                            : builder_.AddStructs(ranges.length(), AddFields(type, ranges));
    MarkNulls(array, ranges);
    return array;
  }

  std::vector<ArrowArray*> AddFields(const ColumnView& type, const Ranges& ranges) {
    std::vector<ArrowArray*> fields;
    for (size_t i = 0; i < type.children.size(); ++i) {
      Ranges below(ranges.size());
      for (const auto [view, start, stop] : ranges) {
        below.Add(&view->children[i], view->first + start, view->first + stop);
      }
      fields.push_back(Add(type.children[i], below));
    }
    return fields;
  }

  ArrowArray* AddLists(const ColumnView& type, const Ranges& ranges) {
    Lists& lists = lists_.emplace_back();
    Ranges items(ranges.size());
    for (const auto [view, start, stop] : ranges) {
      const ColumnView* child = &view->children[0];
      const bool are_single = !view->offsets32 && !view->offsets64 && view->size == 1;
      if (are_single && !view->validity && lists.all_single) {
        items.Add(child, view->first + start, view->first + stop);
        lists.length = items.length();
        continue;
      }
      for (int64_t i = start; i < stop; ++i) {
        if (view->IsNull(i)) {
          lists.CloseNull(items.length());
        } else {
          items.Add(child, view->GetStart(i), view->GetStart(i + 1));
          lists.Close(items.length());
        }
      }
    }
    return builder_.AddLists(lists, Add(type.children[0], items));
  }

  ArrowArray* AddNumbers(const ColumnView& type, const Ranges& ranges) {
    const auto width = static_cast<size_t>(type.size);
    if (borrow_ && ranges.size() == 1) {
      const Range& only = *ranges.begin();
      const uint8_t* first = only.view->data + only.view->GetStart(only.start);
      return builder_.AddBorrowedValues(ranges.length(), nullptr, first);
    }
    Buffer& data = buffers_.emplace_back();
    uint8_t* next = data.Room(ranges.length() * width);
    for (const auto [view, start, stop] : ranges) {
      const size_t bytes = static_cast<size_t>(stop - start) * width;
      CopyShort(next, view->data + view->GetStart(start), bytes);
      next += bytes;
    }
    data.Advance(ranges.length() * width);
    return builder_.AddValues(ranges.length(), nullptr, data);
  }

  ArrowArray* AddStrings(const Ranges& ranges) {
    Buffer& offsets = buffers_.emplace_back();
    auto* end = reinterpret_cast<int64_t*>(offsets.Room((ranges.length() + 1) * sizeof(int64_t)));
    offsets.Advance((ranges.length() + 1) * sizeof(int64_t));
    *end = 0;
    for (const auto [view, start, stop] : ranges) {
      if (view->indices) {
        view->VisitEntries(start, stop, [&end, offset = *end](Span entry) mutable {
          offset += static_cast<int64_t>(entry.size);
          *++end = offset;
        });
      } else if (view->offsets32) {
        end = ShiftOffsets(view->offsets32 + start, stop - start, end);
      } else {
        end = ShiftOffsets(view->offsets64 + start, stop - start, end);
      }
    }
    const auto total = static_cast<size_t>(*end);
    if (borrow_ && total && ranges.size() == 1 && !ranges.begin()->view->indices) {
      const Range& only = *ranges.begin();
      const uint8_t* first = only.view->data + only.view->GetStart(only.start);
      return builder_.AddBorrowedValues(ranges.length(), &offsets, first);
    }
    Buffer& data = buffers_.emplace_back();
    if (total) CopyStrings(ranges, data.Room(total));
    data.Advance(total);
    return builder_.AddValues(ranges.length(), &offsets, data);
  }

  // Appends `count` offsets after `end`, and returns the last.
  template <typename Offset>
  static int64_t* ShiftOffsets(const Offset* source, int64_t count, int64_t* end) {
    const int64_t shift = *end - source[0];
    for (int64_t i = 1; i <= count; ++i) end[i] = source[i] + shift;
    return end + count;
  }

  static void CopyStrings(const Ranges& ranges, uint8_t* next) {
    for (const auto [view, start, stop] : ranges) {
      if (!view->indices) {
        const auto bytes = static_cast<size_t>(view->GetStart(stop) - view->GetStart(start));
        if (bytes) CopyShort(next, view->data + view->GetStart(start), bytes);
        next += bytes;
        continue;
      }
      view->VisitEntries(start, stop, [&next](Span entry) {
        if (entry.size) CopyShort(next, entry.data, entry.size);
        next += entry.size;
      });
    }
  }

  void MarkNulls(ArrowArray* array, const Ranges& ranges) {
    Nulls* nulls = nullptr;
    size_t index = 0;
    for (const auto [view, start, stop] : ranges) {
      for (int64_t i = start; i < stop && view->validity; ++i) {
        if (!view->IsNull(i)) continue;
        if (!nulls) nulls = &nulls_.emplace_back();
        nulls->Mark(index + static_cast<size_t>(i - start));
      }
      index += static_cast<size_t>(stop - start);
    }
    if (nulls) builder_.SetNulls(array, *nulls);
  }

  const ColumnView& type_;
  const Ranges& rows_;
  const bool borrow_;
  BatchBuilder builder_;
  // What the builder has been given. A deque leaves its items where they are.
  std::deque<Buffer> buffers_;
  std::deque<Lists> lists_;
  std::deque<Nulls> nulls_;
};

}  // namespace

ExportedBatch Gather(const Span* rows, size_t count, bool may_borrow) {
  Ranges ranges(1);
  for (size_t i = 0; i < count; ++i) {
    const auto [chunk, row] = TableChunk::Resolve(rows[i]);
    ranges.Add(&chunk->root(), row, row + 1);
  }
  const TableChunk& first = *TableChunk::Resolve(rows[0]).first;
  return Gatherer(first, ranges, may_borrow && ranges.size() == 1).Run();
}

ExportedBatch GatherAll(const TableChunk& chunk, bool borrow) {
  Ranges ranges(1);
  ranges.Add(&chunk.root(), 0, static_cast<int64_t>(chunk.num_rows()));
  return Gatherer(chunk, ranges, borrow).Run();
}

}  // namespace tfxio
