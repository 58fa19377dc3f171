#include "base/buffer.h"

#include <algorithm>
#include <atomic>
#include <new>

#if defined(__linux__) && !defined(TFXIO_EXACT_BUFFERS)
#define TFXIO_HUGE_PAGES
#include <sys/mman.h>
#endif

namespace tfxio {
namespace {

constexpr size_t kSizeClasses = 10;  // 64 KiB to 32 MiB, in powers of two
constexpr size_t kSlotsPerClass = 128;
constexpr size_t kIdleBytes = size_t{64} << 20;  // and half as many as are in use

// The store takes no lock, so a process that forks while a thread is inside it is unharmed.
std::atomic<uint8_t*> idle[kSizeClasses][kSlotsPerClass];
std::atomic<size_t> idle_bytes{0};
std::atomic<size_t> used_bytes{0};

// Returns kSizeClasses for a capacity that is not recycled.
size_t FindSizeClass(size_t capacity) {
  size_t index = 0;
  while (index < kSizeClasses && (kRecycledBytes << index) != capacity) ++index;
  return index;
}

// Shuffled rows lie all over memory. With small pages, finding each costs more than fetching it.
[[maybe_unused]] constexpr size_t kHugePageBytes = size_t{2} << 20;

uint8_t* Allocate(size_t capacity) {
#if defined(TFXIO_HUGE_PAGES)
  if (capacity >= kHugePageBytes) {
    void* mapped = mmap(nullptr, capacity + kHugePageBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    const size_t before = -reinterpret_cast<uintptr_t>(mapped) % kHugePageBytes;
    uint8_t* block = static_cast<uint8_t*>(mapped) + before;
    if (before) munmap(mapped, before);
    munmap(block + capacity, kHugePageBytes - before);
    madvise(block, capacity, MADV_HUGEPAGE);
    return block;
  }
#endif
  return static_cast<uint8_t*>(::operator new(capacity, std::align_val_t{kAlignment}));
}

void Free(uint8_t* block, [[maybe_unused]] size_t capacity) {
#if defined(TFXIO_HUGE_PAGES)
  if (capacity >= kHugePageBytes) {
    munmap(block, capacity);
    return;
  }
#endif
  ::operator delete(block, std::align_val_t{kAlignment});
}

// Returns null if the class has no idle block.
uint8_t* TakeIdle(size_t index) {
  for (auto& slot : idle[index]) {
    if (!slot.load(std::memory_order_relaxed)) continue;
    if (uint8_t* block = slot.exchange(nullptr)) {
      idle_bytes -= kRecycledBytes << index;
      return block;
    }
  }
  return nullptr;
}

uint8_t* Acquire(size_t capacity) {
  used_bytes.fetch_add(capacity, std::memory_order_relaxed);
  const size_t index = FindSizeClass(capacity);
  if (uint8_t* block = index < kSizeClasses ? TakeIdle(index) : nullptr) return block;
  return Allocate(capacity);
}

// Returns false if the class has no empty slot.
bool PutIdle(size_t index, uint8_t* block) {
  for (auto& slot : idle[index]) {
    if (slot.load(std::memory_order_relaxed)) continue;
    uint8_t* empty = nullptr;
    if (slot.compare_exchange_strong(empty, block)) return true;
  }
  return false;
}

// Frees idle blocks of one class, for as long as all idle blocks take more than `most_bytes`.
void TrimIdle(size_t index, size_t most_bytes) {
  while (idle_bytes > most_bytes) {
    uint8_t* block = TakeIdle(index);
    if (!block) return;
    Free(block, kRecycledBytes << index);
  }
}

void Recycle(uint8_t* block, size_t capacity) {
  if (!block) return;
  used_bytes.fetch_sub(capacity, std::memory_order_relaxed);
  if (const size_t index = FindSizeClass(capacity); index < kSizeClasses) {
    idle_bytes += capacity;
    const size_t most = kIdleBytes + used_bytes.load(std::memory_order_relaxed) / 2;
    // Other sizes make way, or what an earlier read left behind would fill the store for good.
    for (size_t other = 0; other < kSizeClasses; ++other) {
      if (other != index) TrimIdle(other, most);
    }
    TrimIdle(index, most + capacity);
    if (idle_bytes <= most && PutIdle(index, block)) return;
    idle_bytes -= capacity;
  }
  Free(block, capacity);
}

}  // namespace

size_t CountUsedBytes() { return used_bytes; }

Buffer::~Buffer() { Recycle(data_, capacity_); }

void Buffer::Grow(size_t needed) {
  if (needed > SIZE_MAX / 2) throw std::bad_alloc();
  size_t capacity = kAlignment;
  while (capacity < std::max(needed, expected_)) capacity *= 2;
#if defined(TFXIO_EXACT_BUFFERS)  // spare capacity would hide an overflow from the sanitizers
  if (needed < kRecycledBytes) capacity = needed;
#endif
  uint8_t* block = Acquire(capacity);
  if (size_) std::memcpy(block, data_, size_);
  Recycle(data_, capacity_);
  data_ = block;
  capacity_ = capacity;
}

}  // namespace tfxio
