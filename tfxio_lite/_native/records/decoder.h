// Decodes serialized tf.Example, tf.SequenceExample and ExampleListWithContext records straight
// into Arrow columns.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/arrow_batch.h"
#include "base/name_index.h"
#include "records/column.h"

namespace tfxio {

struct DecoderOptions {
  bool sequence_examples = false;
  // Without specs, names are discovered: each batch has those that its records have. A spec of
  // Kind::kNone takes its kind from each batch.
  std::optional<FeatureSpecs> features, sequences;
  int max_depth = 100;
  size_t max_features = SIZE_MAX;  // in a batch, when discovering
  size_t max_cells = SIZE_MAX;     // rows times features, when discovering; and see example_lists
  // Whether each record is an ExampleListWithContext. Its context gives the features, and its
  // documents the steps of the sequences. `max_cells` also bounds documents times features when
  // discovering, and always the null steps, which take no bytes of the input.
  bool example_lists = false;
};

enum class Fault { kMalformed, kKindClash, kTooManyFeatures, kTooManyCells, kTooManyNullSteps };

struct DecodeError {
  Fault fault = Fault::kMalformed;
  size_t row = 0;
  std::optional<std::string> feature;
  const char* reason = "";                           // of kMalformed
  Kind found = Kind::kNone, expected = Kind::kNone;  // of kKindClash
};

struct Decoded : ExportedBatch {
  FeatureSpecs features, sequences;  // the batch's columns, unless the specs fix them
  bool with_sequences;               // whether the batch ends in the struct of sequences
  bool stray_sequences;              // whether a tf.Example holds feature lists
};

// Records are decoded in tiles: first find each feature's bytes in every record of the tile, then
// append column by column. So the order of keys does not matter, the last of duplicate keys wins
// for free, and the second loop sees one kind at a time.
constexpr size_t kTileRows = 16;

// The columns of one map field: Features, or FeatureLists.
class FeatureMap {
 public:
  FeatureMap(const DecoderOptions& options, const std::optional<FeatureSpecs>& specs,
             bool of_sequences);

  void Begin(size_t num_rows);
  void Find(Span map, size_t row);  // throws Malformed and DecodeError
  void AppendTile(size_t first_row, size_t count);
  size_t CountNulls() const;
  std::vector<Column*> Finish(FeatureSpecs& discovered);

 private:
  struct Slot {
    Span tile[kTileRows];
    bool in_batch = false;
    Kind declared = Kind::kNone;
    Column column;
  };

  // A short entry of an earlier record of this batch, from its key's tag to its value's tag.
  struct Expected {
    uint64_t start[2], mask[2];  // its first 16 bytes
    const uint8_t* bytes;
    uint32_t size, number;
  };

  // Takes the entries for as long as they have the pattern's keys, and returns the rest.
  Span FindAsBefore(Span map, size_t row, size_t* matched);
  void Learn(Span name, uint32_t number);
  void FindInAnyEntry(Span entry, size_t row);
  TFXIO_INLINE uint32_t Note(uint32_t number, Span name, Span value, size_t row);
  uint32_t Discover(uint32_t number, Span name, size_t row);
  void CheckReplaced(Span value) const;
  TFXIO_INLINE void Append(Column& column, Span value) const;

  const DecoderOptions& options_;
  const bool of_sequences_;
  bool discover_ = true;
  bool fixed_ = false;  // every name and kind is given
  NameIndex index_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> in_batch_;
  std::vector<Expected> pattern_;  // most writers put the keys in one order
  std::deque<Buffer> merged_;      // values that came in pieces; they live as long as their tile
  size_t num_rows_ = 0;
};

// For one thread at a time. It keeps its scratch memory from batch to batch, and nothing else.
class Decoder {
 public:
  explicit Decoder(DecoderOptions options);
  Decoder(const Decoder&) = delete;

  Decoded Decode(const Span* records, size_t count);  // throws DecodeError

 private:
  // The documents of all rows of a batch, end to end.
  struct Documents {
    std::vector<Span> examples;
    std::vector<size_t> ends;  // of each row's examples
  };

  Decoded DecodeLists(const Span* records, size_t count);
  Documents AppendContexts(const Span* records, size_t count);
  void AppendDocuments(const Documents& documents);

  const DecoderOptions options_;
  FeatureMap features_;
  FeatureMap sequences_;  // of example lists, it has a row of Features for each document
};

}  // namespace tfxio
