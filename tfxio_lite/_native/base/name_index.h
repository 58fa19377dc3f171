// Maps feature names to column numbers. It is asked once for every feature of every record.
#pragma once

#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/splitmix.h"

namespace tfxio {

class NameIndex {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  size_t size() const { return names_.size(); }
  const std::string& name(size_t number) const { return names_[number]; }

  // `readable` counts the bytes from name.data on that may be read; it is at least name.size.
  TFXIO_INLINE uint32_t Find(Span name, size_t readable) const {
    const Key key = MakeKey(name, readable);
    for (size_t slot = FindHome(key, name);; slot = (slot + 1) & (slots_.size() - 1)) {
      const uint32_t number = slots_[slot];
      if (number == kAbsent) return kAbsent;
      const Key& other = keys_[number];
      if (other.head == key.head && other.tail == key.tail && other.size == key.size &&
          (key.size <= 16 || std::memcmp(names_[number].data(), name.data, key.size) == 0)) {
        return number;
      }
    }
  }

  // The name must be new. Returns its number; numbers count up from 0.
  uint32_t Add(Span name) {
    names_.emplace_back(reinterpret_cast<const char*>(name.data), name.size);
    keys_.push_back(MakeKey(name, name.size));
    if (names_.size() * kSlotsPerName > slots_.size()) {
      slots_.assign(slots_.size() * 2, kAbsent);
      --shift_;
      for (uint32_t number = 0; number + 1 < names_.size(); ++number) Place(number);
    }
    const auto number = static_cast<uint32_t>(names_.size() - 1);
    Place(number);
    return number;
  }

 private:
  static constexpr size_t kSlotsPerName = 16;  // so sparse that a lookup rarely probes twice

  // The first and last eight bytes, which are the whole of a name of up to 16.
  struct Key {
    uint64_t head, tail;
    size_t size;
  };

  static TFXIO_INLINE Key MakeKey(Span name, size_t readable) {
    if (name.size >= 8) {
      return {Load<uint64_t>(name.data), Load<uint64_t>(name.data + name.size - 8), name.size};
    }
    uint64_t head = 0;
    if (readable >= 8) {
      head = Load<uint64_t>(name.data) & ((uint64_t{1} << (8 * name.size)) - 1);
    } else {
      for (size_t i = 0; i < name.size; ++i) head |= uint64_t{name.data[i]} << (8 * i);
    }
    return {head, 0, name.size};
  }

  TFXIO_INLINE size_t FindHome(const Key& key, Span name) const {
    uint64_t hash = key.head * kGolden + key.size;
    for (size_t i = 8; i + 8 < key.size; i += 8) {
      hash = (hash ^ (hash >> 29) ^ Load<uint64_t>(name.data + i)) * kGolden;
    }
    return static_cast<size_t>(((hash ^ (hash >> 29) ^ key.tail) * kGolden) >> shift_);
  }

  void Place(uint32_t number) {
    size_t slot = FindHome(keys_[number], View(names_[number]));
    while (slots_[slot] != kAbsent) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = number;
  }

  std::vector<uint32_t> slots_ = std::vector<uint32_t>(1024, kAbsent);
  int shift_ = 54;  // 64 - log2(slots_.size())
  std::vector<Key> keys_;
  std::vector<std::string> names_;
};

}  // namespace tfxio
