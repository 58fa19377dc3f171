#include "tensors/padding.h"

namespace tfxio {

Padding::Padding(const std::vector<Splits>& levels, const TensorPlan& plan)
    : pads_left_(plan.pad_left),
      shape_{levels[0].length},
      kept_{{{0, levels[0].length}}},
      num_values_(levels[0].length) {
  const std::vector<int64_t>& lengths = plan.shape;
  const bool keep_last = plan.keep_last;
  for (size_t depth = 0; depth < levels.size(); ++depth) {
    const Splits level = levels[depth];
    const int64_t most = lengths[depth] < 0 ? plan.max_length : lengths[depth];
    std::vector<Range> kept;
    kept.reserve(static_cast<size_t>(num_values_));
    num_values_ = 0;
    int64_t longest = 0, longest_list = 0;
    for (const Range lists : kept_.back()) {
      for (int64_t list = lists.start; list < lists.start + lists.count; ++list) {
        const int64_t count = std::min(level.GetSize(list), most);
        kept.push_back({keep_last ? level.at[list + 1] - count : level.at[list], count});
        num_values_ += count;
        if (count > longest) {
          longest = count;
          longest_list = list;
        }
      }
    }
    if (lengths[depth] < 0 && longest) longest_row_ = FindRow(longest_list, levels, depth);
    shape_.push_back(lengths[depth] < 0 ? longest : most);
    kept_.push_back(std::move(kept));
  }
}

double Padding::CountFilled() const {
  double count = 1;
  for (const int64_t size : shape_) count = size ? count * static_cast<double>(size) : 0;
  return count - static_cast<double>(num_values_);
}

std::vector<Padding::Run> Padding::ListRuns() const {
  std::vector<Run> runs = {{0, 0, shape_[0]}};  // of rows, then of each level's items
  if (!num_values_) return {};
  for (size_t depth = 1; depth < kept_.size(); ++depth) {
    std::vector<Run> inner;
    inner.reserve(kept_[depth].size());
    const Range* items = kept_[depth].data();
    for (const Run& lists : runs) {
      for (int64_t i = 0; i < lists.count; ++i, ++items) {
        const int64_t gap = pads_left_ ? shape_[depth] - items->count : 0;
        inner.push_back({items->start, (lists.target + i) * shape_[depth] + gap, items->count});
      }
    }
    runs = std::move(inner);
  }
  return runs;
}

}  // namespace tfxio
