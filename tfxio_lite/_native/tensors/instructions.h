// What hashing and ops compile to. frameworks/tensorflow/serving/ does the same for serving.
#pragma once

#include <memory>

#include "tensors/packet.h"
#include "tensors/vocabulary.h"

namespace tfxio {

// Changes each value by itself. Numbers are int64, uint64 or float64.
struct Instruction {
  enum class Code {
    kHash,         // an id below `buckets`; an integer is hashed as its decimal text
    kLookUp,       // an id in `vocabulary`, or else in one of `buckets` after those, or else -1
    kToFloat,      // of integers
    kRound,        // to the nearest float32
    kRoundIfFits,  // the same, unless that makes its log1p infinite
    kLog1p,
    kClip,       // the parameters are the two bounds
    kNormalize,  // the parameters are what is subtracted, and then the divisor
    kBucketize,  // the parameters are the sorted boundaries
  };

  Code code;
  char input;              // the kind of the values that it takes: 'i', 'u', 'f' or 'O'
  std::string parameters;  // the bytes of numbers of that kind
  uint64_t buckets = 0;
  std::shared_ptr<const Vocabulary> vocabulary = nullptr;

  char GetOutput() const;
};

// Numbers that instructions change in place. So few stay in the processor's nearest cache.
struct Numbers {
  static constexpr size_t kMost = 256;
  size_t count;
  alignas(kAlignment) uint8_t data[kMost * 8];
};

// Runs one instruction on numbers.
void Execute(const Instruction& instruction, Numbers& numbers);

// Runs a hash or a lookup on `ids.count` strings, from item `start` on.
void Execute(const Instruction& instruction, const Part& strings, size_t start, Numbers& ids);

}  // namespace tfxio
