// Owned, growable, 64-byte-aligned memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#if defined(_MSC_VER)
#define TFXIO_INLINE __forceinline
#else
#define TFXIO_INLINE inline __attribute__((always_inline))
#endif

// Compiles a function again for AVX2, which the loader picks if it can. Both give the same bits.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define TFXIO_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define TFXIO_WIDE_VECTORS
#endif

namespace tfxio {

constexpr size_t kAlignment = 64;

constexpr size_t Align(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

// Blocks of this size and more are recycled instead of freed: malloc returns them to the
// system, and faulting their pages in again costs more than decoding into them.
constexpr size_t kRecycledBytes = size_t{1} << 16;

// Bytes that someone else owns. A null `data` means "absent", which is not the same as empty.
struct Span {
  const uint8_t* data = nullptr;
  size_t size = 0;
};

inline Span View(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Reads a little-endian value from any address.
template <typename T>
inline T Load(const uint8_t* p) {
  T value;
  std::memcpy(&value, p, sizeof value);
  return value;
}

// Returns the value that has the same bits.
template <typename To, typename From>
TFXIO_INLINE To CastBits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return Load<To>(reinterpret_cast<const uint8_t*>(&value));
}

// Like memcpy, but it makes no call for the sizes of a number or a short string.
TFXIO_INLINE void CopyShort(uint8_t* target, const uint8_t* source, size_t size) {
  if (size - 8 <= 8) {
    std::memcpy(target, source, 8);
    std::memcpy(target + size - 8, source + size - 8, 8);
  } else if (size - 4 <= 4) {
    std::memcpy(target, source, 4);
    std::memcpy(target + size - 4, source + size - 4, 4);
  } else {
    std::memcpy(target, source, size);
  }
}

// Asks for memory that will soon be needed. The address need not be valid.
TFXIO_INLINE void Prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);
#endif
}

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tfxio_lite supports little-endian processors only"
#endif

// The capacity of all Buffers that are alive, which no Python profiler can see.
size_t CountUsedBytes();

class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { Swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Swap(other);
    return *this;
  }
  ~Buffer();

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  // Returns the end of the contents, with room for `bytes` more. Advance() keeps what was put
  // there.
  uint8_t* Room(size_t bytes) {
    if (bytes > capacity_ - size_) Grow(size_ + bytes);
    return data_ + size_;
  }
  void Advance(size_t bytes) { size_ += bytes; }
  void Clear() { size_ = 0; }
  void Truncate(size_t new_size) { size_ = new_size; }

  void Append(const void* source, size_t bytes) {
    if (bytes == 0) return;
    std::memcpy(Room(bytes), source, bytes);
    size_ += bytes;
  }
  template <typename T>
  void Push(T value) {
    Append(&value, sizeof value);
  }
  void PadWithZeros(size_t new_size) {
    if (new_size <= size_) return;
    std::memset(Room(new_size - size_), 0, new_size - size_);
    size_ = new_size;
  }

  // Gives the contents away. The next growth goes straight to their size, as batches are alike.
  Buffer Release() {
    Buffer contents = std::move(*this);
    expected_ = contents.size_;
    return contents;
  }

 private:
  void Grow(size_t needed);
  void Swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  uint8_t* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  size_t expected_ = 0;
};

}  // namespace tfxio
