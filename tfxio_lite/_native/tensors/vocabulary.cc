#include "tensors/vocabulary.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "base/farmhash.h"

namespace tfxio {
namespace {

// A large table is mostly out of the cache. So this many slots are asked for before any is read.
constexpr size_t kFetchedTogether = 64;
constexpr size_t kKeyBytes = sizeof(uint64_t);

TFXIO_INLINE uint64_t MakeKey(Span value) {
  if (value.size == kKeyBytes) return Load<uint64_t>(value.data);
  if (value.size > kKeyBytes) return Fingerprint64(value);
  uint64_t key = 0;
  for (size_t i = 0; i < value.size; ++i) key |= uint64_t{value.data[i]} << (8 * i);
  return key;
}

TFXIO_INLINE void Prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);
#endif
}

}  // namespace

Vocabulary::Vocabulary(Span data, const std::vector<uint32_t>& sizes)
    : size_(sizes.size()), num_slots_(2 * sizes.size() + 1) {
  if (size_ >= INT32_MAX || std::accumulate(sizes.begin(), sizes.end(), size_t{0}) != data.size) {
    throw std::invalid_argument("a vocabulary's sizes do not fit its data");
  }
  slots_.PadWithZeros(num_slots_ * sizeof(Slot));
  Slot* const slots = slots_.as<Slot>();
  const bool has_long_values = size_ && *std::max_element(sizes.begin(), sizes.end()) > kKeyBytes;
  if (has_long_values) data_.assign(data.data, data.data + data.size);
  size_t start = 0;
  for (uint32_t id = 0; id < size_; start += sizes[id++]) {
    if (has_long_values) starts_.push_back(start);
    const uint64_t key = MakeKey({data.data + start, sizes[id]});
    size_t slot = FindHome(key);
    while (slots[slot].id_and_one) slot = FindNext(slot);
    slots[slot] = {key, sizes[id], id + 1};
  }
}

TFXIO_INLINE size_t Vocabulary::FindHome(uint64_t key) const {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  key *= kOdd;
  const uint64_t fraction = (key ^ key >> 32) * kOdd >> 32;  // of 2^32
  return static_cast<size_t>(fraction * num_slots_ >> 32);
}

TFXIO_INLINE int64_t Vocabulary::FindOne(Span value, uint64_t key, size_t home) const {
  const Slot* const slots = slots_.as<Slot>();
  for (size_t slot = home; slots[slot].id_and_one; slot = FindNext(slot)) {
    if (slots[slot].key != key || slots[slot].size != value.size) continue;
    const uint32_t id = slots[slot].id_and_one - 1;
    if (value.size <= kKeyBytes) return id;
    if (std::memcmp(data_.data() + starts_[id], value.data, value.size) == 0) return id;
  }
  return kUnknown;
}

void Vocabulary::Find(const uint8_t* data, const int64_t* offsets, size_t count,
                      int64_t* ids) const {
  const auto get_value = [=](size_t i) {
    return Span{data + offsets[i], static_cast<size_t>(offsets[i + 1] - offsets[i])};
  };
  uint64_t keys[kFetchedTogether];
  size_t homes[kFetchedTogether];
  for (size_t first = 0; first < count; first += kFetchedTogether) {
    const size_t group = std::min(kFetchedTogether, count - first);
    for (size_t i = 0; i < group; ++i) {
      keys[i] = MakeKey(get_value(first + i));
      homes[i] = FindHome(keys[i]);
      Prefetch(slots_.as<Slot>() + homes[i]);
    }
    for (size_t i = 0; i < group; ++i) {
      ids[first + i] = FindOne(get_value(first + i), keys[i], homes[i]);
    }
  }
}

}  // namespace tfxio
