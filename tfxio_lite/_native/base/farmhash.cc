#include "base/farmhash.h"

namespace tfxio {
namespace {

constexpr uint64_t k0 = 0xc3a5c85c97cb3127;
constexpr uint64_t k1 = 0xb492b66fbe98f273;
constexpr uint64_t k2 = 0x9ae16a3b2f90404f;
constexpr size_t kBlockBytes = 64;

uint64_t LoadWord(const uint8_t* p) { return Load<uint64_t>(p); }
uint64_t Rotate(uint64_t x, int bits) { return x >> bits | x << (64 - bits); }
uint64_t Fold(uint64_t x) { return x ^ x >> 47; }

uint64_t Mix(uint64_t u, uint64_t v, uint64_t factor) {
  const uint64_t first = Fold((u ^ v) * factor);
  return Fold((v ^ first) * factor) * factor;
}

TFXIO_INLINE uint64_t HashUpTo16(const uint8_t* p, size_t size) {
  const uint64_t factor = k2 + 2 * size;
  if (size >= 8) {
    const uint64_t head = LoadWord(p) + k2;
    const uint64_t tail = LoadWord(p + size - 8);
    return Mix(Rotate(tail, 37) * factor + head, (Rotate(head, 25) + tail) * factor, factor);
  }
  if (size >= 4) {
    const uint64_t head = Load<uint32_t>(p);
    return Mix(size + (head << 3), Load<uint32_t>(p + size - 4), factor);
  }
  if (size == 0) return k2;
  const uint64_t front = p[0] + (uint64_t{p[size / 2]} << 8);
  const uint64_t back = size + (uint64_t{p[size - 1]} << 2);
  return Fold(front * k2 ^ back * k0) * k2;
}

uint64_t HashUpTo64(const uint8_t* p, size_t size) {
  const uint64_t factor = k2 + 2 * size;
  const uint8_t* const end = p + size;
  const uint64_t a = LoadWord(p) * (size <= 32 ? k1 : k2);
  const uint64_t b = LoadWord(p + 8);
  const uint64_t c = LoadWord(end - 8) * factor;
  const uint64_t y = Rotate(a + b, 43) + Rotate(c, 30) + LoadWord(end - 16) * k2;
  const uint64_t z = Mix(y, a + Rotate(b + k2, 18) + c, factor);
  if (size <= 32) return z;
  const uint64_t e = LoadWord(p + 16) * factor;
  const uint64_t f = LoadWord(p + 24);
  const uint64_t g = (y + LoadWord(end - 32)) * factor;
  const uint64_t h = (z + LoadWord(end - 24)) * factor;
  return Mix(Rotate(e + f, 43) + Rotate(g, 30) + h, e + Rotate(f + a, 18) + g, factor);
}

struct Pair {
  uint64_t first = 0, second = 0;
};

Pair Hash32Bytes(const uint8_t* p, uint64_t a, uint64_t b) {
  const uint64_t start = a + LoadWord(p);
  const uint64_t sum = start + LoadWord(p + 8) + LoadWord(p + 16);
  const uint64_t last = LoadWord(p + 24);
  return {sum + last, Rotate(b + start + last, 21) + Rotate(sum, 44) + start};
}

// What is carried from one block of a long string to the next.
struct State {
  uint64_t x, y, z;
  Pair v, w;

  void AddBlock(const uint8_t* p, uint64_t factor, uint64_t weight) {
    x = (Rotate(x + y + v.first + LoadWord(p + 8), 37) * factor) ^ (w.second * weight);
    y = Rotate(y + v.second + LoadWord(p + 48), 42) * factor + v.first * weight + LoadWord(p + 40);
    z = Rotate(z + w.first, 33) * factor;
    v = Hash32Bytes(p, v.second * factor, x + w.first);
    w = Hash32Bytes(p + 32, z + w.second, y + LoadWord(p + 16));
    std::swap(z, x);
  }
};

uint64_t HashLong(const uint8_t* p, size_t size) {
  constexpr uint64_t kSeed = 81;
  const uint64_t y = kSeed * k1 + 113;
  State state{kSeed * k2 + LoadWord(p), y, Fold(y * k2 + 113) * k2, {}, {}};
  for (size_t at = 0; at + kBlockBytes < size; at += kBlockBytes) state.AddBlock(p + at, k1, 1);

  // The last block ends where the string does, so it may overlap the one before.
  const uint64_t factor = k1 + ((state.z & 0xff) << 1);
  state.w.first += (size - 1) % kBlockBytes;
  state.v.first += state.w.first;
  state.w.first += state.v.first;
  state.AddBlock(p + size - kBlockBytes, factor, 9);
  return Mix(Mix(state.v.first, state.w.first, factor) + Fold(state.y) * k0 + state.z,
             Mix(state.v.second, state.w.second, factor) + state.x, factor);
}

}  // namespace

uint64_t Fingerprint64(Span bytes) {
  if (bytes.size <= 16) return HashUpTo16(bytes.data, bytes.size);
  if (bytes.size <= kBlockBytes) return HashUpTo64(bytes.data, bytes.size);
  return HashLong(bytes.data, bytes.size);
}

void FingerprintMany(const uint8_t* data, const int64_t* offsets, size_t count, uint8_t* hashes) {
  for (size_t i = 0; i < count; ++i) {
    const Span string{data + offsets[i], static_cast<size_t>(offsets[i + 1] - offsets[i])};
    const uint64_t hash =
        string.size <= 16 ? HashUpTo16(string.data, string.size) : Fingerprint64(string);
    std::memcpy(hashes + i * sizeof hash, &hash, sizeof hash);
  }
}

}  // namespace tfxio
