// Where the values of lists of any lengths go in a dense tensor.
#pragma once

#include "tensors/plan.h"
#include "tensors/splits.h"

namespace tfxio {

class Padding {
 public:
  // Values that follow each other both in the column and in the tensor.
  struct Run {
    int64_t source, target, count;
  };

  Padding(const std::vector<Splits>& levels, const TensorPlan& plan);

  // With the batch dimension. Its product may be too large for an integer.
  const std::vector<int64_t>& shape() const { return shape_; }
  double CountFilled() const;
  // The row with the longest list of the innermost level that has no fixed length, or else 0.
  int64_t longest_row() const { return longest_row_; }

  // In the order of their targets. Call it only once CountFilled() is known to be small enough.
  std::vector<Run> ListRuns() const;

 private:
  struct Range {
    int64_t start, count;
  };

  const bool pads_left_;
  std::vector<int64_t> shape_;
  std::vector<std::vector<Range>> kept_;  // by level, the items that stay of each list that stays
  int64_t num_values_ = 0;                // that stay
  int64_t longest_row_ = 0;
};

}  // namespace tfxio
