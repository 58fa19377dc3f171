// Packets in Python, and their parts as NumPy arrays.
#pragma once

#include "bindings/python.h"
#include "tensors/packet.h"

namespace tfxio {

// Python's reference to a packet. The packet itself can be freed on any thread, without the GIL.
struct PacketRef {
  std::shared_ptr<Packet> packet;
};

// Must come before the functions below.
void ImportNumpy();

// One array for each part. Numbers are views that keep the packet alive; strings are copied.
nb::list ToArrays(const std::shared_ptr<Packet>& packet);
nb::object ToArray(const std::shared_ptr<Packet>& packet, size_t index);

// Copies all numbers into one buffer. _core.pyi describes the result.
nb::tuple CopyToOneBuffer(const Packet& packet);

}  // namespace tfxio
