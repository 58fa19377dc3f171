#include "base/crc32c.h"

#include "base/buffer.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <nmmintrin.h>
#define TFXIO_X86 __attribute__((target("sse4.2")))
#elif defined(_M_X64)
#include <intrin.h>
#define TFXIO_X86
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define TFXIO_ARM
#elif defined(__aarch64__) && defined(__linux__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define TFXIO_ARM __attribute__((target("+crc")))
#endif

namespace tfxio {
namespace {

// The hardware version runs three stripes of this length at once, to hide the instruction's
// latency of three cycles.
constexpr size_t kStripe = 128;

struct Tables {
  uint32_t slice[8][256];  // slice[k][b]: the state after byte b and then k zero bytes
  uint32_t shift[4][256];  // shift[k][b]: the state b << 8k, after kStripe zero bytes

  Tables() {
    for (uint32_t b = 0; b < 256; ++b) {
      uint32_t state = b;
      for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state & 1 ? 0x82f63b78u : 0);
      slice[0][b] = state;
    }
    for (uint32_t b = 0; b < 256; ++b) {
      for (size_t k = 1; k < 8; ++k) slice[k][b] = AfterZeros(slice[0][b], k);
      for (size_t k = 0; k < 4; ++k) shift[k][b] = AfterZeros(b << (8 * k), kStripe);
    }
  }
  uint32_t AfterZeros(uint32_t state, size_t count) const {
    while (count--) state = slice[0][state & 0xff] ^ (state >> 8);
    return state;
  }
  uint32_t AfterStripe(uint32_t state) const {
    return shift[0][state & 0xff] ^ shift[1][(state >> 8) & 0xff] ^ shift[2][(state >> 16) & 0xff] ^
           shift[3][state >> 24];
  }
};
const Tables tables;

#if defined(TFXIO_X86)
#define TFXIO_HARDWARE TFXIO_X86
TFXIO_X86 inline uint32_t AddWord(uint32_t state, const uint8_t* p) {
  return static_cast<uint32_t>(_mm_crc32_u64(state, Load<uint64_t>(p)));
}
TFXIO_X86 inline uint32_t AddByte(uint32_t state, uint8_t b) { return _mm_crc32_u8(state, b); }
bool DetectHardware() {
#if defined(__GNUC__)
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2");
#else
  int registers[4];
  __cpuid(registers, 1);
  return (registers[2] >> 20) & 1;
#endif
}
#elif defined(TFXIO_ARM)
#define TFXIO_HARDWARE TFXIO_ARM
TFXIO_ARM inline uint32_t AddWord(uint32_t state, const uint8_t* p) {
  return __crc32cd(state, Load<uint64_t>(p));
}
TFXIO_ARM inline uint32_t AddByte(uint32_t state, uint8_t b) { return __crc32cb(state, b); }
bool DetectHardware() {
#if defined(__ARM_FEATURE_CRC32)
  return true;
#else
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#endif
}
#else
bool DetectHardware() { return false; }
#endif

[[maybe_unused]] const bool has_hardware = DetectHardware();

#if defined(TFXIO_HARDWARE)
TFXIO_HARDWARE uint32_t Crc32cHardware(const uint8_t* p, size_t size) {
  uint32_t state = ~0u;
  for (; size >= 3 * kStripe; p += 3 * kStripe, size -= 3 * kStripe) {
    uint32_t second = 0, third = 0;
    for (size_t i = 0; i < kStripe; i += 8) {
      state = AddWord(state, p + i);
      second = AddWord(second, p + kStripe + i);
      third = AddWord(third, p + 2 * kStripe + i);
    }
    state = tables.AfterStripe(tables.AfterStripe(state) ^ second) ^ third;
  }
  for (; size >= 8; p += 8, size -= 8) state = AddWord(state, p);
  while (size--) state = AddByte(state, *p++);
  return ~state;
}
#endif

}  // namespace

uint32_t Crc32cPortable(const uint8_t* p, size_t size) {
  uint32_t state = ~0u;
  for (; size >= 8; p += 8, size -= 8) {
    const uint64_t word = Load<uint64_t>(p) ^ state;
    state = 0;
    for (int k = 0; k < 8; ++k) state ^= tables.slice[7 - k][(word >> (8 * k)) & 0xff];
  }
  while (size--) state = tables.slice[0][(state ^ *p++) & 0xff] ^ (state >> 8);
  return ~state;
}

uint32_t Crc32c(const uint8_t* data, size_t size) {
#if defined(TFXIO_HARDWARE)
  if (has_hardware) return Crc32cHardware(data, size);
#endif
  return Crc32cPortable(data, size);
}

}  // namespace tfxio
