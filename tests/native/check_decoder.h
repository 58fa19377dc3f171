// The body of the decoder's targets.
#pragma once

#include "check.h"
#include "records/decoder.h"
#include "records/encoder.h"

namespace tfxio {

// Reads every offset and value of a batch on the way. The encoder checks the offsets.
inline Records Encoded(Decoded& decoded, const DecoderOptions& options, bool fixed) {
  EncodeOptions names{fixed ? *options.features : decoded.features, {}, false, UINT32_MAX};
  if (decoded.with_sequences) names.sequences = fixed ? *options.sequences : decoded.sequences;
  Encoder encoder(*decoded.root(), names);
  Records records(nullptr, 0);
  std::vector<uint8_t*> targets;
  for (const size_t size : encoder.sizes()) targets.push_back(records.Add(size));
  encoder.Write(targets);
  return records;
}

// Every sequence of an example list has a step for each document.
inline void CheckAligned(Decoded& decoded) {
  if (!decoded.with_sequences) return;
  const ArrowArray& root = *decoded.root();
  const ArrowArray& sequences = *root.children[root.n_children - 1];
  const size_t offsets_size = static_cast<size_t>(root.length + 1) * sizeof(int64_t);
  for (int64_t i = 0; i < sequences.n_children; ++i) {
    const ArrowArray& rows = *sequences.children[i];
    CHECK(rows.length == root.length && rows.null_count == 0);
    CHECK(std::memcmp(rows.buffers[1], sequences.children[0]->buffers[1], offsets_size) == 0);
  }
}

// Whatever decodes must encode, and give the same bytes after another round. Example lists are
// encoded as SequenceExamples, so another decoder takes their second round.
inline void CheckDecoder(const Records& input, const DecoderOptions& options, bool fixed) {
  Decoder decoder(options);
  Decoder of_sequences({true, options.features, options.sequences});
  Decoder& of_encoded = options.example_lists ? of_sequences : decoder;
  size_t count = input.spans.size();
  for (;;) {  // after a failure, the same decoder must take the records before it
    try {
      Decoded first = decoder.Decode(input.spans.data(), count);
      if (options.example_lists) CheckAligned(first);
      const Records once = Encoded(first, options, fixed);
      CHECK(once.spans.size() == count);
      Decoded second = of_encoded.Decode(once.spans.data(), count);
      const Records twice = Encoded(second, options, fixed);
      for (size_t i = 0; i < count; ++i) {
        CHECK(once.spans[i].size == twice.spans[i].size);
        CHECK(std::memcmp(once.spans[i].data, twice.spans[i].data, once.spans[i].size) == 0);
      }
      return;
    } catch (const DecodeError& error) {
      CHECK(error.row < count);
      count = error.row;
    }
  }
}

enum class Message { kExample, kSequenceExample, kExampleList };

inline void CheckDecoders(const uint8_t* data, size_t size, Message message) {
  const Records input(data, size);
  DecoderOptions options{message == Message::kSequenceExample, {}, {}, 20, 50, 20000};
  options.example_lists = message == Message::kExampleList;
  CheckDecoder(input, options, false);
  options.features = {{"b", Kind::kBytes},
                      {"f", Kind::kFloat},
                      {"i", Kind::kInt},
                      {"a_name_of_more_than_16_bytes", Kind::kInt}};
  options.sequences = message == Message::kExample ? FeatureSpecs{} : *options.features;
  CheckDecoder(input, options, true);
}

}  // namespace tfxio
