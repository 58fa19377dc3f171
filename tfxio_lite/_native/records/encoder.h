// Serializes the rows of an Arrow batch as tf.Examples or tf.SequenceExamples.
#pragma once

#include <optional>
#include <vector>

#include "base/arrow_batch.h"
#include "records/column.h"

namespace tfxio {

enum class Refusal { kNullItem, kTooLarge, kBadOffsets };

struct EncodeError {
  Refusal refusal;
  size_t row;
  size_t column;  // counts the features and then the sequences; for kTooLarge, the row's largest
};

struct EncodeOptions {
  // One for each column of the batch, a large_list of that kind. With Kind::kNone it is null-typed.
  FeatureSpecs features;
  // If given, one more column is a struct without nulls. Each child is a large_list of the above.
  std::optional<FeatureSpecs> sequences;
  bool drop_null_items;
  uint32_t max_record_bytes;
};

// Measures every record first, so that each is written once, straight to where it stays.
// Borrows the batch. The caller vouches for its types; its offsets are checked.
class Encoder {
 public:
  Encoder(const ArrowArray& batch, const EncodeOptions& options);  // throws EncodeError
  ~Encoder();

  const std::vector<size_t>& sizes() const { return sizes_; }

  // Call once. `records[row]` has room for `sizes()[row]` bytes.
  void Write(std::vector<uint8_t*> records);

 private:
  class Source;
  // A Features or FeatureLists message, which is one field of each record.
  struct Map {
    uint8_t tag;
    std::vector<Source> sources;
    std::vector<size_t> sizes;  // by row
  };

  size_t FindLargestColumn(size_t row);

  std::vector<Map> maps_;
  std::vector<size_t> sizes_;
};

}  // namespace tfxio
