// Runs instructions on a column's values, and casts them.
#pragma once

#include <optional>

#include "tensors/instructions.h"

namespace tfxio {

class Converter {
 public:
  // A value that does not fit the target.
  struct Unfit {
    size_t index;  // among those of one run
    int64_t bits;  // after the instructions
  };

  // Strings need an instruction, and `target` must be a type of numbers or bool.
  Converter(const Part& source, const std::vector<Instruction>& instructions, Dtype target);

  // Writes `count` values, from item `start` on. Returns the first that does not fit, if any.
  std::optional<Unfit> Run(size_t start, size_t count, uint8_t* out) const;

  // Returns how many values come before the first that does not fit, which is `count` if all do.
  using Cast = size_t (*)(const uint8_t* data, size_t count, uint8_t* out);

 private:
  std::optional<Unfit> CastAll(const uint8_t* data, size_t item_bytes, size_t count,
                               uint8_t* out) const;

  const Part& source_;
  const std::vector<Instruction>& instructions_;
  const size_t target_bytes_;
  Cast widen_ = nullptr;  // to what the first instruction takes, unless that is strings
  Cast cast_;
};

}  // namespace tfxio
