#include "tensors/vocabulary.h"

#include <algorithm>
#include <stdexcept>

#include "base/farmhash.h"
#include "base/splitmix.h"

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

}  // namespace

Vocabulary::Vocabulary() {
  data_.Room(1);
  Reserve(1);
}

// Keeps at least half of the slots empty.
void Vocabulary::Reserve(size_t num_values) {
  if (2 * num_values <= num_slots_) return;
  if (num_values > size_t{1} << 30) throw std::length_error("too many distinct values");
  const Buffer old = std::move(slots_);
  const size_t num_old = std::exchange(num_slots_, std::max(2 * num_values, 2 * num_slots_));
  slots_.PadWithZeros(num_slots_ * sizeof(Slot));
  Slot* const slots = slots_.as<Slot>();
  for (const Slot* moved = old.as<Slot>(); moved != old.as<Slot>() + num_old; ++moved) {
    if (!moved->id_and_one) continue;
    size_t slot = FindHome(moved->key);
    while (slots[slot].id_and_one) slot = FindNext(slot);
    slots[slot] = *moved;
  }
}

TFXIO_INLINE size_t Vocabulary::FindHome(uint64_t key) const {
  key *= kGolden;
  const uint64_t fraction = (key ^ key >> 32) * kGolden >> 32;  // of 2^32
  return static_cast<size_t>(fraction * num_slots_ >> 32);
}

template <typename Visit>
TFXIO_INLINE void Vocabulary::VisitSlots(Strings values, Visit visit) const {
  Slot* const slots = slots_.as<Slot>();
  const auto holds = [&](const Slot& slot, Span value, uint64_t key) {
    if (slot.key != key || slot.size != static_cast<uint32_t>(value.size)) return false;
    if (value.size <= kKeyBytes) return true;
    const Span known = GetValues()[slot.id_and_one - 1];
    return known.size == value.size && std::memcmp(known.data, value.data, value.size) == 0;
  };
  uint64_t keys[kFetchedTogether];
  size_t homes[kFetchedTogether];
  for (size_t first = 0; first < values.count; first += kFetchedTogether) {
    const size_t group = std::min(kFetchedTogether, values.count - first);
    for (size_t i = 0; i < group; ++i) {
      keys[i] = MakeKey(values[first + i]);
      homes[i] = FindHome(keys[i]);
      Prefetch(slots + homes[i]);
    }
    for (size_t i = 0; i < group; ++i) {
      size_t slot = homes[i];
      while (slots[slot].id_and_one && !holds(slots[slot], values[first + i], keys[i])) {
        slot = FindNext(slot);
      }
      visit(first + i, keys[i], slots[slot]);
    }
  }
}

void Vocabulary::Add(Strings values, int64_t* ids) {
  Reserve(GetValues().count + values.count);
  VisitSlots(values, [&](size_t i, uint64_t key, Slot& slot) {
    if (!slot.id_and_one) {
      data_.Append(values[i].data, values[i].size);
      offsets_.push_back(static_cast<int64_t>(data_.size()));
      slot = {key, static_cast<uint32_t>(values[i].size), static_cast<uint32_t>(size())};
    }
    ids[i] = int64_t{slot.id_and_one} - 1;
  });
}

void Vocabulary::Find(Strings values, int64_t* ids) const {
  static_assert(kUnknown == -1);
  VisitSlots(values,
             [=](size_t i, uint64_t, const Slot& slot) { ids[i] = int64_t{slot.id_and_one} - 1; });
}

void Counter::Add(Strings values, const int64_t* weights) {
  constexpr size_t kTogether = 4096;  // so that the table grows with the distinct values alone
  int64_t ids[kTogether];
  for (size_t first = 0; first < values.count; first += kTogether) {
    const size_t count = std::min(kTogether, values.count - first);
    distinct.Add({values.data, values.offsets + first, count}, ids);
    counts.resize(static_cast<size_t>(distinct.size()));
    for (size_t i = 0; i < count; ++i) {
      counts[static_cast<size_t>(ids[i])] += weights ? weights[first + i] : 1;
    }
  }
}

}  // namespace tfxio
