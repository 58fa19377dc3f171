#include "check_decoder.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tfxio::CheckDecoders(data, size, tfxio::Message::kExampleList);
  return 0;
}
