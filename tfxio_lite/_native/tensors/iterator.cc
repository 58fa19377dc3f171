#include "tensors/iterator.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <random>
#include <thread>
#include <unordered_map>

namespace tfxio {
namespace {

struct Shared {
  std::mutex mutex;
  std::unordered_map<int64_t, Lease*> leases;  // by ticket
  // It starts at random, so that a ticket from another process's checkpoint matches none here.
  int64_t last_ticket = static_cast<int64_t>(std::random_device()() >> 2) << 32;

  Producer producer;
  std::atomic<bool> stopped{false};
  std::atomic<int> calls{0};  // into the producer, at this moment
};

// Never destroyed, as TensorFlow's threads may outlive the process's static objects.
Shared& GetShared() {
  static auto* shared = new Shared;
  return *shared;
}

// TensorFlow's threads take subnormal floats for 0, and threads that they start inherit that.
class StandardFloats {
 public:
  StandardFloats() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloats() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_;
};

// Python ends a thread that calls in while it shuts down, and TensorFlow would wait for it forever.
template <typename Call>
bool CallUnlessStopped(Call call) {
  Shared& shared = GetShared();
  struct Counted {
    std::atomic<int>& calls;
    ~Counted() { --calls; }
  } const counted{shared.calls};
  ++shared.calls;
  if (shared.stopped) return false;
  const StandardFloats standard_floats;
  call(shared.producer);
  return true;
}

void CloseRead(Read& read) {
  read.queue.Close();
  if (!read.has_thread) CallUnlessStopped([](Producer& producer) { producer.notice_closed(); });
}

}  // namespace

void SetProducer(Producer producer) { GetShared().producer = std::move(producer); }

void StopProducer() {
  Shared& shared = GetShared();
  shared.stopped = true;
  constexpr int kMostMilliseconds = 10'000;
  for (int waited = 0; shared.calls && waited < kMostMilliseconds; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Lease::Lease(IteratorState after, std::shared_ptr<Read> read, std::shared_ptr<Packet> packet)
    : state(after),
      has_batch(packet != nullptr),
      read_(std::move(read)),
      packet_(std::move(packet)) {
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  state.ticket = ++shared.last_ticket;
  shared.leases[state.ticket] = this;
}

Lease::~Lease() {
  Shared& shared = GetShared();
  {
    const std::lock_guard lock(shared.mutex);
    shared.leases.erase(state.ticket);
  }
  if (read_) CloseRead(*read_);
}

std::unique_ptr<Lease> Step(int64_t dataset, IteratorState state) {
  Shared& shared = GetShared();
  std::shared_ptr<Read> read;
  {
    const std::lock_guard lock(shared.mutex);
    const auto found = shared.leases.find(state.ticket);
    Lease* last = found == shared.leases.end() ? nullptr : found->second;
    if (last && last->read_ && last->read_->dataset == dataset) read = std::move(last->read_);
  }
  if (!read) {
    read = std::make_shared<Read>();
    read->dataset = dataset;
    read->start = state;
  }
  try {
    while (!read->has_thread && !read->queue.IsReady()) {
      if (!CallUnlessStopped([&](Producer& producer) { producer.feed(read); })) {
        throw ReadError{ReadError::kCancelled,
                        "the read was stopped because the process is exiting"};
      }
    }
    std::shared_ptr<Packet> packet = read->queue.Pop();
    state.identity = read->start.identity;
    state.seed = read->start.seed;
    state.iteration = read->start.iteration;
    state.batch += packet != nullptr;
    return std::make_unique<Lease>(state, read, std::move(packet));
  } catch (...) {
    CloseRead(*read);  // the state stays as it was, so another step tries the same batch again
    throw;
  }
}

std::shared_ptr<Packet> TakePacket(int64_t ticket) {
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  const auto found = shared.leases.find(ticket);
  if (found == shared.leases.end() || !found->second->packet_) {
    throw ReadError{ReadError::kInternal, "this batch of a TFDataset is not in this process"};
  }
  std::shared_ptr<Packet> packet = std::move(found->second->packet_);
  if (packet->error_code) throw ReadError{packet->error_code, packet->error_message};
  return packet;
}

}  // namespace tfxio
