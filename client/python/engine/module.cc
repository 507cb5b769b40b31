// The embedded engine as a Python module. It only carries serialized messages and lends memory:
// what they mean is known to the `tenfold` package on one side, and to the engine on the other.
#include <nanobind/nanobind.h>

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "client/python/engine/gil.h"
#include "client/python/engine/loan.h"
#include "server/embedded/engine.h"

namespace tenfold::python {
namespace {

namespace nb = nanobind;
using Clock = std::chrono::steady_clock;

// Looking for signals takes the GIL, which another thread may keep for milliseconds.
constexpr std::chrono::milliseconds kSignalInterval(50);

// A result's memory, which a NumPy array wraps and keeps alive.
struct Block {
  SharedBytes bytes;

  static int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
    const ByteSource& bytes = *nb::inst_ptr<Block>(self)->bytes;
    // Nothing else refers to a reply's memory, so its receiver may write to it.
    auto* start = const_cast<std::byte*>(bytes.InPlace(0, bytes.size()));
    return PyBuffer_FillInfo(view, self, start, bytes.size(), /*readonly=*/0, flags);
  }
};

nb::object Answer(const proto::Parcel& reply) {
  nb::list blocks;
  for (const SharedBytes& bytes : reply.payloads.all()) blocks.append(Block{bytes});
  const std::string serialized = reply.message->SerializeAsString();
  return nb::make_tuple(nb::bytes(serialized.data(), serialized.size()), blocks);
}

// Reports a call's progress, and stops it at its deadline or once Python code has raised.
class Watch {
 public:
  Watch(std::optional<double> seconds, nb::handle progress, nb::handle check)
      : seconds_(seconds), progress_(progress), check_(check) {}

  // Thread-safe.
  void Note(int64_t done, int64_t elements) {
    done_ = done;
    elements_ = elements;
  }

  // Thread-safe. Only the caller's thread can run Python's signal handlers.
  absl::Status Check(ReleasedGil& gil) {
    if (gil.is_lost()) return absl::CancelledError("Python is exiting");
    const Clock::time_point now = Clock::now();
    if (std::this_thread::get_id() == caller_ && !interrupted_ && now >= next_look_) {
      gil.Borrow([this] { interrupted_ = PyErr_CheckSignals() != 0 || !Report(); });
      next_look_ = Clock::now() + kSignalInterval;
    }
    if (interrupted_) return absl::CancelledError("interrupted");
    if (seconds_ && std::chrono::duration<double>(now - start_).count() >= *seconds_) {
      return absl::DeadlineExceededError("Deadline Exceeded");
    }
    return absl::OkStatus();
  }

  // Only for the caller's thread.
  void Deliver(ReleasedGil& gil, nb::handle on_reply, const proto::Parcel& reply) {
    if (interrupted_ || gil.is_lost()) return;
    gil.Borrow([&] {
      try {
        on_reply(Answer(reply));
        return;
      } catch (nb::python_error& error) {
        error.restore();
      } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
      }
      interrupted_ = true;
    });
  }

  // If so, the exception is set in the caller's thread.
  [[nodiscard]] bool interrupted() const { return interrupted_; }

 private:
  [[nodiscard]] bool Report() const {
    if (!check_.is_none() && !nb::steal(PyObject_CallNoArgs(check_.ptr())).is_valid()) return false;
    if (progress_.is_none() || elements_ == 0) return true;
    const long long done = done_;
    const long long elements = elements_;
    return nb::steal(PyObject_CallFunction(progress_.ptr(), "LL", done, elements)).is_valid();
  }

  const std::optional<double> seconds_;
  const nb::handle progress_;
  const nb::handle check_;
  std::atomic<int64_t> done_ = 0;
  std::atomic<int64_t> elements_ = 0;
  const std::thread::id caller_ = std::this_thread::get_id();
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_look_ = start_ + kSignalInterval;
  std::atomic<bool> interrupted_ = false;
};

// Never destroyed, since a daemon thread may be in a call when the process exits.
embedded::Engine& TheEngine() {
  static embedded::Engine* const engine = embedded::Engine::Create().value().release();
  return *engine;
}

struct Request {
  std::string_view serialized;
  proto::Payloads payloads;
};

absl::StatusOr<embedded::Replies> Run(embedded::Engine& engine, std::string_view method,
                                      std::vector<Request>& requests, Watch& watch,
                                      nb::handle on_reply) {
  ReleasedGil gil;
  embedded::Hooks hooks{
      .check_stop = [&] { return watch.Check(gil); },
      .on_progress = [&](int64_t done, int64_t elements) { watch.Note(done, elements); }};
  if (!on_reply.is_none()) {
    hooks.on_reply = [&](const proto::Parcel& reply) { watch.Deliver(gil, on_reply, reply); };
  }
  TENFOLD_ASSIGN_OR_RETURN(embedded::Call call, engine.Start(method, std::move(hooks)));
  for (Request& request : requests) {
    TENFOLD_RETURN_IF_ERROR(call.Send(request.serialized, std::move(request.payloads)));
  }
  return call.Finish();
}

// Messages may quote a file's bytes, which need not be UTF-8.
nb::object Text(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::object Failure(const absl::Status& status) {
  const std::optional<std::string> field = FieldOf(status);
  return nb::make_tuple(static_cast<int>(status.code()), Text(std::string(status.message())),
                        field ? Text(*field) : nb::none());
}

nb::object Call(const char* method, const nb::list& messages, nb::handle seconds,
                nb::handle progress, nb::handle check, nb::handle on_reply) {
  std::forward_list<Loan> loans;
  std::vector<Request> requests;
  for (const nb::handle message : messages) {
    const auto serialized = nb::cast<nb::bytes>(message[0]);
    Request& request = requests.emplace_back();
    request.serialized = {serialized.c_str(), serialized.size()};
    for (const nb::handle lent : nb::cast<nb::list>(message[1])) {
      const Loan& loan = loans.emplace_front(lent[0]);
      const int word_bytes = nb::cast<int>(lent[1]);
      request.payloads.Add(word_bytes == 0 ? loan.InPlace() : loan.Gathered(word_bytes));
    }
  }

  Watch watch(seconds.is_none() ? std::nullopt : std::optional(nb::cast<double>(seconds)), progress,
              check);
  const absl::StatusOr<embedded::Replies> replies =
      Run(TheEngine(), method, requests, watch, on_reply);
  if (watch.interrupted()) nb::raise_python_error();
  if (!replies.ok()) return Failure(replies.status());

  nb::list answers;
  for (const proto::Parcel& reply : *replies) answers.append(Answer(reply));
  return answers;
}

}  // namespace
}  // namespace tenfold::python

// NOLINTNEXTLINE: the macro's names and signature are Python's.
NB_MODULE(_native, module) {
  using namespace tenfold::python;
  // Results that outlive the interpreter are no leak worth a warning.
  nb::set_leak_warnings(false);
  AwaitCallsAtExit();
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(Block::GetBuffer)}, {0, nullptr}}};
  const nb::class_<Block> block(module, "Block", nb::type_slots(kSlots.data()));

  module.attr("__version__") = TENFOLD_VERSION;
  module.def("call", &Call, nb::arg("method"), nb::arg("requests"), nb::arg("seconds").none(),
             nb::arg("progress").none(), nb::arg("check").none() = nb::none(),
             nb::arg("on_reply").none() = nb::none(),
             "Sends each (message, [(array, word bytes)]), whose bytes fields are the numbers of "
             "its arrays. Gives a list of (message, [Block]), or the tuple (code, text, field). "
             "`check` is called now and then, and stops the call by raising. "
             "Replies that leave while Compute runs go to `on_reply`, if it is given.");
  module.def("set_threads", [](int threads) { TheEngine().SetThreads(threads); });
  module.def("set_working_memory", [](int64_t bytes) { TheEngine().SetWorkingBytes(bytes); });
  module.def("set_cache_size", [](int64_t bytes) { TheEngine().SetCacheBytes(bytes); });
  module.def("clear_cache", [] { TheEngine().ClearCache(); });
}
