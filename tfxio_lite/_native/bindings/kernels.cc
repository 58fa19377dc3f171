#include "tensors/kernels.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/packets.h"
#include "tensors/iterator.h"

namespace tfxio {
namespace {

// Python's reference to a read. The read itself can be freed on any thread, without the GIL.
struct ReadRef {
  std::shared_ptr<Read> read;
};

// They are kept until the process ends.
nb::handle feed_in_python, reap_in_python;

void Feed(const std::shared_ptr<Read>& read) {
  nb::gil_scoped_acquire locked;
  try {
    feed_in_python(ReadRef{read});
  } catch (const nb::python_error& error) {
    throw ReadError{ReadError::kUnknown, error.what()};
  }
}

// Has the main thread call Python soon. Waiting for the GIL here could deadlock, as the thread that
// holds it may be waiting for this one. If the request is dropped, the next one makes up for it.
void NoticeClosed() {
  const auto reap = [](void*) {
    PyObject* result = PyObject_CallNoArgs(reap_in_python.ptr());
    Py_XDECREF(result);
    return result ? 0 : -1;
  };
  Py_AddPendingCall(reap, nullptr);
}

// The lease's state as an array, which holds the lease.
nb::object ToArray(std::unique_ptr<Lease> lease) {
  const nb::capsule owner(lease.get(), [](void* p) noexcept { delete static_cast<Lease*>(p); });
  constexpr size_t kSize = sizeof(IteratorState) / sizeof(int64_t);
  return nb::ndarray<nb::numpy, int64_t>(&lease.release()->state, {kSize}, owner).cast();
}

void BindRead(nb::module_& m) {
  nb::class_<ReadRef>(m, "Read")
      .def_prop_ro("id",
                   [](const ReadRef& self) { return reinterpret_cast<uintptr_t>(self.read.get()); })
      .def_prop_ro("dataset", [](const ReadRef& self) { return self.read->dataset; })
      .def_prop_ro("is_closed", [](const ReadRef& self) { return self.read->queue.IsClosed(); })
      .def_prop_ro("start",
                   [](const ReadRef& self) {
                     const IteratorState& start = self.read->start;
                     return nb::make_tuple(start.identity, start.ticket, start.seed,
                                           start.iteration, start.batch);
                   })
      .def("begin",
           [](ReadRef& self, int64_t identity, int64_t seed, int64_t iteration, bool has_thread) {
             self.read->start.identity = identity;
             self.read->start.seed = seed;
             self.read->start.iteration = iteration;
             self.read->has_thread = has_thread;
           })
      .def("push",
           [](ReadRef& self, const nb::list& list) {
             std::vector<std::shared_ptr<Packet>> packets;
             for (nb::handle packet : list) packets.push_back(nb::cast<PacketRef&>(packet).packet);
             nb::gil_scoped_release unlocked;
             return self.read->queue.Push(std::move(packets));
           })
      .def("finish",
           [](ReadRef& self, int code, std::string message) {
             self.read->queue.Finish({code, std::move(message)});
           })
      .def("close", [](ReadRef& self) { self.read->queue.Close(); });
}

}  // namespace

void BindKernels(nb::module_& m) {
  BindRead(m);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ReadError& error) {
      // tf.numpy_function turns a ValueError back into that code.
      const bool is_invalid = error.code == ReadError::kInvalidArgument;
      PyObject* type = is_invalid ? PyExc_ValueError : PyExc_RuntimeError;
      PyErr_SetString(type, error.message.c_str());
    }
  });
  m.def("make_kernels", [](const std::vector<uintptr_t>& addresses) {
    if (addresses.size() * sizeof(uintptr_t) != sizeof(TensorFlowApi)) {
      throw nb::value_error("wrong number of functions");
    }
    SetTensorFlowApi(Load<TensorFlowApi>(reinterpret_cast<const uint8_t*>(addresses.data())));
    return nb::make_tuple(reinterpret_cast<uintptr_t>(StepKernel),
                          reinterpret_cast<uintptr_t>(UnpackKernel));
  });
  m.def("set_producer", [](nb::object feed, nb::object reap) {
    feed_in_python = feed.release();
    reap_in_python = reap.release();
    SetProducer({Feed, NoticeClosed});
  });
  m.def("stop_producer", StopProducer, nb::call_guard<nb::gil_scoped_release>());
  m.def("lend", [](const PacketRef& packet) {
    return ToArray(std::make_unique<Lease>(IteratorState{}, nullptr, packet.packet));
  });
  m.def("step", [](int64_t dataset, const Int64s& state) {
    if (state.nbytes() != sizeof(IteratorState)) {
      throw nb::value_error("the state has another size");
    }
    std::unique_ptr<Lease> lease;
    {
      nb::gil_scoped_release unlocked;
      lease = Step(dataset, Load<IteratorState>(reinterpret_cast<const uint8_t*>(state.data())));
    }
    const bool has_batch = lease->has_batch;
    return nb::make_tuple(ToArray(std::move(lease)), has_batch);
  });
  m.def("make_failed_packet", [](int code, std::string message) {
    auto packet = std::make_shared<Packet>();
    packet->error_code = code;
    packet->error_message = std::move(message);
    return PacketRef{std::move(packet)};
  });
  m.def("take_packet", [](int64_t ticket) { return PacketRef{TakePacket(ticket)}; });
}

}  // namespace tfxio
