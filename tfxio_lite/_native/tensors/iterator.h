// The state of a TFDataset iterator, and the step from one batch to the next.
//
// The whole state is five integers that tf.data carries along, and saves in checkpoints. Their
// ticket names a live read if this process has one. Otherwise they say where a new one must start.
#pragma once

#include <functional>

#include "tensors/queue.h"

namespace tfxio {

// Stored checkpoints hold this, so its layout is fixed.
struct IteratorState {
  int64_t identity = 1;  // of the data and options; see frameworks/tensorflow/scans.py
  int64_t ticket = 0;    // 0 or less for an iterator that has not begun
  int64_t seed = 0;
  int64_t iteration = 0;  // of the dataset
  int64_t batch = 0;      // how many have been handed out
};

// One scan, as its iterator sees it.
struct Read {
  int64_t dataset = 0;
  IteratorState start;      // the producer sets the identity, the seed and the iteration
  bool has_thread = false;  // whether the producer fills the queue without being asked
  PacketQueue queue;
};

// The Python side. Set it once, before any step.
struct Producer {
  // Starts the read if it is new. Unless it then has a thread, also pushes to its queue or ends it.
  std::function<void(const std::shared_ptr<Read>&)> feed;
  // Says that a read without a thread has been closed. It must not wait for anything.
  std::function<void()> notice_closed;
};
void SetProducer(Producer producer);

// From here on no step calls the producer. Waits a while for the calls that have begun.
void StopProducer();

// The state after a step, in the memory of the tensor that TensorFlow carries to the next step.
// That step takes over the read. If the iterator is dropped first, the lease closes the read.
class Lease {
 public:
  Lease(IteratorState after, std::shared_ptr<Read> read, std::shared_ptr<Packet> packet);
  Lease(const Lease&) = delete;
  ~Lease();

  alignas(kAlignment) IteratorState state;  // with a fresh ticket
  const bool has_batch;

 private:
  friend std::unique_ptr<Lease> Step(int64_t, IteratorState);
  friend std::shared_ptr<Packet> TakePacket(int64_t);

  std::shared_ptr<Read> read_;
  std::shared_ptr<Packet> packet_;
};

// Takes the batch that follows `state`, and waits for it if need be. Throws ReadError.
std::unique_ptr<Lease> Step(int64_t dataset, IteratorState state);

// Returns the packet of the lease with this ticket, once. Throws ReadError if there is none, or if
// the packet stands for a batch that failed.
std::shared_ptr<Packet> TakePacket(int64_t ticket);

}  // namespace tfxio
