// Hashes and casts a column's values.
#pragma once

#include "tensors/packet.h"

namespace tfxio {

class Converter {
 public:
  // Strings need `hash_buckets`, and `target` must be a type of numbers or bool.
  Converter(const Part& source, Dtype target, uint64_t hash_buckets);

  // Writes `count` values, from item `start` on. Returns how many come before the first that does
  // not fit the target, which is `count` if all do.
  size_t Run(size_t start, size_t count, uint8_t* out) const {
    return run_(source_, hash_buckets_, start, count, out);
  }

  using Function = size_t (*)(const Part&, uint64_t, size_t, size_t, uint8_t*);

 private:
  const Part& source_;
  const uint64_t hash_buckets_;
  const Function run_;
};

}  // namespace tfxio
