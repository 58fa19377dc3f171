// FarmHash's Fingerprint64, which never changes. TensorFlow hashes strings into buckets with it.
#pragma once

#include "base/buffer.h"

namespace tfxio {

uint64_t Fingerprint64(Span bytes);

// Writes the hash of each string from `data + offsets[i]` to `data + offsets[i + 1]`.
void FingerprintMany(const uint8_t* data, const int64_t* offsets, size_t count, uint8_t* hashes);

}  // namespace tfxio
