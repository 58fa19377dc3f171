#include "records/decoder.h"

#include <algorithm>

namespace tfxio {
namespace {

constexpr uint32_t kFirst = Tag(1, kDelimited);
constexpr uint32_t kSecond = Tag(2, kDelimited);

DecodeError MakeError(Fault fault, size_t row, std::optional<std::string> feature = std::nullopt) {
  DecodeError error;
  error.fault = fault;
  error.row = row;
  error.feature = std::move(feature);
  return error;
}

DecodeError MakeError(const Malformed& cause, size_t row, std::optional<std::string> feature) {
  DecodeError error = MakeError(Fault::kMalformed, row, std::move(feature));
  error.reason = cause.reason;
  return error;
}

// Shuffled records lie all over memory, where the processor cannot guess the next one.
void PrefetchStart(Span record) {
  constexpr size_t kMostBytes = 1024, kCacheLineBytes = 64;
  const size_t size = std::min(record.size, kMostBytes);
  for (size_t at = 0; at < size; at += kCacheLineBytes) Prefetch(record.data + at);
}

ArrowArray* ExportFeature(BatchBuilder& builder, Column& column) {
  if (column.kind == Kind::kNone) return builder.AddNullArray(column.features.length);
  Values& values = column.values;
  Buffer* offsets = column.kind == Kind::kBytes ? &values.offsets : nullptr;
  return builder.AddLists(column.features, builder.AddValues(values.length, offsets, values.data));
}

// Takes the columns' buffers. `sequences` become the children of one last struct column.
ExportedBatch Export(size_t num_rows, const std::vector<Column*>& features,
                     const std::vector<Column*>& sequences, bool with_sequences) {
  BatchBuilder builder;
  std::vector<ArrowArray*> columns;
  for (Column* column : features) columns.push_back(ExportFeature(builder, *column));
  if (with_sequences) {
    std::vector<ArrowArray*> children;
    for (Column* column : sequences) {
      children.push_back(builder.AddLists(column->steps_of_rows, ExportFeature(builder, *column)));
    }
    columns.push_back(builder.AddStructs(num_rows, std::move(children)));
  }
  return builder.Finish(num_rows, std::move(columns));
}

// Finds the features of a tf.Example. Several Examples in one row merge, as in protobuf.
void FindInExample(FeatureMap& map, Span example, size_t row, int max_depth) {
  for (Wire wire(example); !wire.done();) {
    const uint32_t tag = wire.NextTag();
    if (tag == kFirst) {
      map.Find(wire.Delimited(), row);
    } else {
      wire.Skip(tag, max_depth);
    }
  }
}

// Calls `find` for each row of one tile, and appends what it found to the map's columns.
template <typename Find>
void AppendRows(FeatureMap& map, size_t first, size_t stop, Find find) {
  for (size_t row = first; row < stop; ++row) {
    try {
      find(row);
    } catch (const Malformed& cause) {
      throw MakeError(cause, row, std::nullopt);
    }
  }
  map.AppendTile(first, stop - first);
}

}  // namespace

FeatureMap::FeatureMap(const DecoderOptions& options, const std::optional<FeatureSpecs>& specs,
                       bool of_sequences)
    : options_(options), of_sequences_(of_sequences) {
  if (!specs) return;
  discover_ = false;
  fixed_ = true;
  for (const auto& [name, kind] : *specs) {
    fixed_ &= kind != Kind::kNone;
    in_batch_.push_back(index_.Add(View(name)));
    Slot& slot = slots_.emplace_back();
    slot.in_batch = true;
    slot.declared = kind;
  }
}

void FeatureMap::Begin(size_t num_rows) {
  num_rows_ = num_rows;
  pattern_.clear();
  merged_.clear();
  for (uint32_t number : in_batch_) {
    Slot& slot = slots_[number];
    std::fill_n(slot.tile, kTileRows, Span{});
    slot.column.Clear(slot.declared);
    slot.in_batch = !discover_;
  }
  if (!discover_) return;
  if (slots_.size() > 2 * in_batch_.size() + 256) {  // mostly names that are not coming back
    slots_.clear();
    index_ = NameIndex();
  }
  in_batch_.clear();
}

TFXIO_INLINE void FeatureMap::Append(Column& column, Span value) const {
  if (of_sequences_) {
    column.AppendFeatureList(value, options_.max_depth);
  } else {
    column.AppendFeature(value, options_.max_depth);
  }
}

uint32_t FeatureMap::Discover(uint32_t number, Span name, size_t row) {
  if (in_batch_.size() >= options_.max_features) throw MakeError(Fault::kTooManyFeatures, row);
  if (in_batch_.size() >= options_.max_cells / num_rows_)
    throw MakeError(Fault::kTooManyCells, row);
  if (number == NameIndex::kAbsent) {
    slots_.emplace_back().column.Clear(Kind::kNone);
    number = index_.Add(name);
  }
  in_batch_.push_back(number);
  Slot& slot = slots_[number];
  slot.in_batch = true;
  for (size_t i = 0; i < row - row % kTileRows; ++i) Append(slot.column, Span{});
  return number;
}

// Protobuf rejects a malformed value even if a later entry replaces it.
void FeatureMap::CheckReplaced(Span value) const {
  Column scratch;
  const auto check = [&](Span feature) {
    scratch.Clear(Kind::kNone);
    scratch.AppendFeature(feature, options_.max_depth);
  };
  if (!of_sequences_) return check(value);
  for (Wire wire(value); !wire.done();) {
    const uint32_t tag = wire.NextTag();
    if (tag == kFirst) {
      check(wire.Delimited());
    } else {
      wire.Skip(tag, options_.max_depth);
    }
  }
}

TFXIO_INLINE uint32_t FeatureMap::Note(uint32_t number, Span name, Span value, size_t row) {
  if (number == NameIndex::kAbsent || !slots_[number].in_batch) {
    number = Discover(number, name, row);
  }
  Span& cell = slots_[number].tile[row % kTileRows];
  if (cell.data) CheckReplaced(cell);
  cell = value;
  return number;
}

void FeatureMap::Learn(Span name, uint32_t number) {
  Expected& expected = pattern_.emplace_back();
  expected.size = static_cast<uint32_t>(name.size + 3);
  expected.number = number;
  expected.bytes = name.data - 2;
  uint8_t bytes[16] = {}, mask[16] = {};
  std::memcpy(bytes, expected.bytes, std::min<size_t>(expected.size, 16));
  std::memset(mask, 0xff, std::min<size_t>(expected.size, 16));
  std::memcpy(expected.start, bytes, 16);
  std::memcpy(expected.mask, mask, 16);
}

Span FeatureMap::FindAsBefore(Span map, size_t row, size_t* matched) {
  const uint8_t* p = map.data;
  const uint8_t* const end = p + map.size;
  Slot* const slots = slots_.data();
  const Expected* const first = pattern_.data();
  const Expected* const last = first + pattern_.size();
  const Expected* next = first;
  for (; next != last && end - p >= 18; ++next) {
    const size_t size = p[1], key_size = next->size;
    const uint64_t differs = ((Load<uint64_t>(p + 2) ^ next->start[0]) & next->mask[0]) |
                             ((Load<uint64_t>(p + 10) ^ next->start[1]) & next->mask[1]) |
                             (p[0] ^ kFirst) | (size & 0x80);
    if (differs || size <= key_size || size + 2 > static_cast<size_t>(end - p)) break;
    if (p[2 + key_size] != size - key_size - 1) break;
    if (key_size > 16 && std::memcmp(p + 18, next->bytes + 16, key_size - 16) != 0) break;
    if (next->number != NameIndex::kAbsent) {
      Span& cell = slots[next->number].tile[row % kTileRows];
      if (cell.data) break;
      cell = {p + 3 + key_size, size - key_size - 1};
    }
    p += 2 + size;
  }
  *matched = static_cast<size_t>(next - first);
  return {p, static_cast<size_t>(end - p)};
}

void FeatureMap::Find(Span map, size_t row) {
  const bool discover = discover_;
  size_t matched = 0;
  Wire wire(FindAsBefore(map, row, &matched));
  // Learn from the first record of each tile, so that records unlike each other cost little.
  bool learn = row % kTileRows == 0 && !wire.done();
  if (learn) pattern_.resize(matched);
  while (!wire.done()) {
    const uint8_t* const start = wire.position();
    const uint32_t tag = wire.NextTag();
    if (tag != kFirst) {
      wire.Skip(tag, options_.max_depth);
      continue;
    }
    // What every protobuf library writes: a short key, then the value, then nothing.
    const Span entry = wire.Delimited();
    const uint8_t* p = entry.data;
    if (entry.size >= 4 && p[0] == kFirst && p[1] < 0x80 && p[1] + 4u <= entry.size &&
        p[2 + p[1]] == kSecond) {
      const Span name{p + 2, p[1]};
      Wire tail({name.data + name.size + 1, entry.size - name.size - 3});
      if (const uint64_t size = tail.Varint(); size == tail.rest().size) {
        uint32_t number = index_.Find(name, entry.size - 2);
        if (discover || number != NameIndex::kAbsent) number = Note(number, name, tail.rest(), row);
        learn &= p == start + 2;
        if (learn) Learn(name, number);
        continue;
      }
    }
    learn = false;
    FindInAnyEntry(entry, row);
  }
}

void FeatureMap::FindInAnyEntry(Span entry, size_t row) {
  Span name{entry.data, 0}, value{entry.data, 0};
  Buffer* joined = nullptr;
  for (Wire wire(entry); !wire.done();) {
    const uint32_t tag = wire.NextTag();
    if (tag == kFirst) {
      name = wire.Delimited();
    } else if (tag != kSecond) {
      wire.Skip(tag, options_.max_depth);
    } else if (const Span piece = wire.Delimited(); value.size == 0) {
      value = piece;
    } else {
      // Merging messages is joining their bytes, provided that each is whole by itself.
      CheckReplaced(piece);
      if (!joined) {
        CheckReplaced(value);
        joined = &merged_.emplace_back();
        joined->Append(value.data, value.size);
      }
      joined->Append(piece.data, piece.size);
      value = {joined->data(), joined->size()};
    }
  }
  const uint32_t number = index_.Find(name, name.size);
  if (discover_ || number != NameIndex::kAbsent) Note(number, name, value, row);
}

void FeatureMap::AppendTile(size_t first_row, size_t count) {
  for (uint32_t number : in_batch_) {
    Slot& slot = slots_[number];
    size_t i = 0;
    try {
      while (i < count) {
        if (!of_sequences_) i += slot.column.AppendScalars(slot.tile + i, count - i);
        if (i < count) {
          Append(slot.column, slot.tile[i]);
          ++i;
        }
      }
      std::fill_n(slot.tile, kTileRows, Span{});
    } catch (const Malformed& cause) {
      throw MakeError(cause, first_row + i, index_.name(number));
    } catch (const KindClash& clash) {
      DecodeError error = MakeError(Fault::kKindClash, first_row + i, index_.name(number));
      error.found = clash.found;
      error.expected = slot.column.kind;
      throw error;
    }
  }
  merged_.clear();
}

size_t FeatureMap::CountNulls() const {
  size_t count = 0;
  for (uint32_t number : in_batch_) count += slots_[number].column.features.nulls.count;
  return count;
}

std::vector<Column*> FeatureMap::Finish(FeatureSpecs& discovered) {
  if (discover_) {
    std::sort(in_batch_.begin(), in_batch_.end(),
              [&](uint32_t a, uint32_t b) { return index_.name(a) < index_.name(b); });
  }
  std::vector<Column*> columns;
  for (uint32_t number : in_batch_) {
    columns.push_back(&slots_[number].column);
    if (!fixed_) discovered.emplace_back(index_.name(number), columns.back()->kind);
  }
  return columns;
}

Decoder::Decoder(DecoderOptions options)
    : options_(std::move(options)),
      features_(options_, options_.features, /*of_sequences=*/false),
      sequences_(options_, options_.sequences, /*of_sequences=*/!options_.example_lists) {}

Decoded Decoder::Decode(const Span* records, size_t count) {
  if (options_.example_lists) return DecodeLists(records, count);
  features_.Begin(count);
  sequences_.Begin(count);
  bool with_sequences = options_.sequences && !options_.sequences->empty();
  bool stray_sequences = false;
  for (size_t first = 0; first < count; first += kTileRows) {
    const size_t stop = std::min(count, first + kTileRows);
    for (size_t row = first; row < stop; ++row) {
      if (row + 1 < count) PrefetchStart(records[row + 1]);
      try {
        for (Wire wire(records[row]); !wire.done();) {
          const uint32_t tag = wire.NextTag();
          if (tag == kFirst) {
            features_.Find(wire.Delimited(), row);
          } else if (tag != kSecond) {
            wire.Skip(tag, options_.max_depth);
          } else if (const Span lists = wire.Delimited(); options_.sequence_examples) {
            with_sequences |= !options_.sequences;
            sequences_.Find(lists, row);
          } else if (lists.size && lists.data[0] == kFirst) {
            stray_sequences = true;
          }
        }
      } catch (const Malformed& cause) {
        throw MakeError(cause, row, std::nullopt);
      }
    }
    features_.AppendTile(first, stop - first);
    sequences_.AppendTile(first, stop - first);
  }
  FeatureSpecs features, sequences;
  ExportedBatch batch =
      Export(count, features_.Finish(features), sequences_.Finish(sequences), with_sequences);
  return {std::move(batch), std::move(features), std::move(sequences), with_sequences,
          stray_sequences};
}

// Documents are decoded as if each were a row. So one that lacks a feature has a null, and all
// columns have the same steps, which are then grouped by record.
Decoded Decoder::DecodeLists(const Span* records, size_t count) {
  const Documents documents = AppendContexts(records, count);
  try {
    AppendDocuments(documents);
  } catch (DecodeError& error) {
    const auto end = std::upper_bound(documents.ends.begin(), documents.ends.end(), error.row);
    error.row = static_cast<size_t>(end - documents.ends.begin());
    throw;
  }
  FeatureSpecs features, sequences;
  const std::vector<Column*> columns = sequences_.Finish(sequences);
  for (Column* column : columns) {
    for (const size_t end : documents.ends) column->steps_of_rows.Close(end);
  }
  const bool with_sequences = !columns.empty();
  ExportedBatch batch = Export(count, features_.Finish(features), columns, with_sequences);
  return {std::move(batch), std::move(features), std::move(sequences), with_sequences,
          /*stray_sequences=*/false};
}

// Returns the documents that it passed on the way.
Decoder::Documents Decoder::AppendContexts(const Span* records, size_t count) {
  Documents documents;
  features_.Begin(count);
  for (size_t first = 0; first < count; first += kTileRows) {
    AppendRows(features_, first, std::min(count, first + kTileRows), [&](size_t row) {
      for (Wire wire(records[row]); !wire.done();) {
        const uint32_t tag = wire.NextTag();
        if (tag == kFirst) {
          documents.examples.push_back(wire.Delimited());
        } else if (tag == kSecond) {
          FindInExample(features_, wire.Delimited(), row, options_.max_depth);
        } else {
          wire.Skip(tag, options_.max_depth);
        }
      }
      documents.ends.push_back(documents.examples.size());
    });
  }
  return documents;
}

// The row of an error that it throws is the index of a document.
void Decoder::AppendDocuments(const Documents& documents) {
  const size_t count = documents.examples.size();
  sequences_.Begin(std::max(count, documents.ends.size()));  // a column has a cell for each of both
  for (size_t first = 0; first < count; first += kTileRows) {
    const size_t stop = std::min(count, first + kTileRows);
    AppendRows(sequences_, first, stop, [&](size_t index) {
      FindInExample(sequences_, documents.examples[index], index, options_.max_depth);
    });
    if (sequences_.CountNulls() > options_.max_cells) {
      throw MakeError(Fault::kTooManyNullSteps, stop - 1);
    }
  }
}

}  // namespace tfxio
