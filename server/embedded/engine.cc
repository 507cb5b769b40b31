#include "server/embedded/engine.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <mutex>
#include <new>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/methods/handler.h"
#include "server/methods/machine.h"
#include "tenfold/core/cache/cache.h"

namespace tenfold::embedded {

using server::Resources;
using server::Step;

namespace {

thread_local bool is_in_hook = false;

template <typename Result, typename... Arguments>
std::function<Result(Arguments...)> Marked(std::function<Result(Arguments...)> hook) {
  if (!hook) return hook;
  return [hook = std::move(hook)](Arguments... arguments) {
    const absl::Cleanup restore = [was = std::exchange(is_in_hook, true)] { is_in_hook = was; };
    return hook(std::forward<Arguments>(arguments)...);
  };
}

// Nothing if it is not set.
absl::StatusOr<std::optional<int64_t>> BytesInVariable(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == 0) return std::nullopt;
  int64_t bytes = 0;
  if (absl::SimpleAtoi(text, &bytes) && bytes >= 0) return bytes;
  return InvalidField(name, Quoted(text) + " is not a number of bytes");
}

absl::StatusOr<int64_t> DefaultWorkingBytes() {
  constexpr int64_t kLeastBytes = int64_t{32} << 20;
  TENFOLD_ASSIGN_OR_RETURN(const auto bytes, BytesInVariable("TENFOLD_WORKING_MEMORY"));
  return bytes > 0 ? *bytes : std::max(server::DefaultMemoryLimit() / 2, kLeastBytes);
}

// Null if it has no room.
absl::StatusOr<std::shared_ptr<cache::Cache>> MakeCache(std::optional<int64_t> bytes) {
  constexpr int64_t kMostDefaultBytes = int64_t{256} << 20;
  if (!bytes) {
    TENFOLD_ASSIGN_OR_RETURN(bytes, BytesInVariable("TENFOLD_EMBEDDED_CACHE"));
  }
  if (!bytes) bytes = std::min(server::DefaultMemoryLimit() / 8, kMostDefaultBytes);
  return *bytes > 0 ? std::make_shared<cache::Cache>(*bytes) : nullptr;
}

}  // namespace

struct Call::Impl {
  Impl(std::shared_ptr<Resources> shared, const server::Method& method, Hooks hooks)
      : resources(std::move(shared)),
        is_unary(method.kind == server::MethodKind::kUnary),
        scope(*resources, memory,
              hooks.check_stop ? Marked(std::move(hooks.check_stop)) : absl::OkStatus,
              [this](proto::Parcel reply) { return Keep(std::move(reply)); }),
        handler(method.make_handler(scope)) {
    scope.on_progress = Marked(std::move(hooks.on_progress));
    if (!hooks.on_reply) return;
    scope.send_now = [this](proto::Parcel reply) { return Keep(std::move(reply)); };
    scope.await_reader = [this, on_reply = Marked(std::move(hooks.on_reply))](int64_t /*bytes*/) {
      for (proto::Parcel& reply : TakeReplies()) on_reply(std::move(reply));
    };
  }

  absl::Status Keep(proto::Parcel reply) {
    const std::lock_guard lock(replies_mutex);
    replies.push_back(std::move(reply));
    return absl::OkStatus();
  }

  Replies TakeReplies() {
    const std::lock_guard lock(replies_mutex);
    return std::exchange(replies, {});
  }

  // Runs the step that `first` gives, and those that follow it.
  absl::Status Run(absl::FunctionRef<absl::StatusOr<Step>()> first) {
    if (!status.ok()) return status;
    // A hook's thread is in the middle of another call, which is using its scratch memory.
    if (is_in_hook) {
      return std::async(std::launch::async,
                        [&] {
                          const cache::Flight::NoWaiting no_waiting;
                          return Run(first);
                        })
          .get();
    }
    try {
      absl::StatusOr<Step> step = first();
      while (step.ok() && step->run) step = scope.Run(*step);
      status = step.status();
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the system refused the memory that the call needs");
    }
    return status;
  }

  const std::shared_ptr<Resources> resources;
  const bool is_unary;
  int64_t requests = 0;
  absl::Status status;
  std::mutex replies_mutex;
  Replies replies;
  server::Memory memory;
  server::CallScope scope;
  const std::unique_ptr<server::Handler> handler;
};

Call::Call(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Call::Call(Call&&) noexcept = default;
Call& Call::operator=(Call&&) noexcept = default;
Call::~Call() = default;

absl::Status Call::Send(proto::Parcel request) {
  return impl_->Run([&]() -> absl::StatusOr<Step> {
    if (++impl_->requests > 1 && impl_->is_unary) {
      return InvalidField("message", "the method takes one request");
    }
    const google::protobuf::Descriptor& type = *impl_->handler->prototype().GetDescriptor();
    if (request.message == nullptr || request.message->GetDescriptor() != &type) {
      return proto::Malformed(type);
    }
    return impl_->handler->Accept(std::move(request));
  });
}

absl::Status Call::Send(std::string_view serialized_request, proto::Payloads payloads) {
  std::unique_ptr<google::protobuf::Message> message(impl_->handler->prototype().New());
  if (!std::in_range<int>(serialized_request.size()) ||
      !message->ParseFromArray(serialized_request.data(),
                               static_cast<int>(serialized_request.size()))) {
    // The server's parser says why.
    const proto::WireBytes bytes{{std::as_bytes(std::span(serialized_request))}};
    const absl::Status why = proto::SplitMessage(bytes, *message).status();
    if (!why.ok()) return impl_->Run([&] { return absl::StatusOr<Step>(why); });
    message.reset();
  }
  return Send({std::move(message), std::move(payloads)});
}

absl::StatusOr<Replies> Call::Finish() {
  TENFOLD_RETURN_IF_ERROR(impl_->Run([&]() -> absl::StatusOr<Step> {
    if (impl_->is_unary && impl_->requests == 0) {
      return InvalidField("message", "the call has no request");
    }
    return impl_->handler->Close();
  }));
  impl_->status = absl::FailedPreconditionError("the call has ended");
  return impl_->TakeReplies();
}

struct Engine::Impl {
  // A forked child has only the thread that forked. The others' caches may be in any
  // state, so the child leaves them untouched and makes its own. A store is locked across the fork.
  class ForkGuard {
   public:
    static ForkGuard& Get() {
      static ForkGuard* const guard = [] {
        pthread_atfork([] { Get().Before(); }, [] { Get().After(false); },
                       [] { Get().After(true); });
        return new ForkGuard();
      }();
      return *guard;
    }

    std::mutex mutex;
    std::set<Impl*> engines;

   private:
    void Before() {
      mutex.lock();
      for (const Impl* engine : engines) held_.push_back(engine->store->Freeze());
    }

    void After(bool in_child) {
      held_.clear();
      if (in_child) {
        for (Impl* engine : engines) abandoned_.push_back(std::move(engine->resources));
      }
      mutex.unlock();
    }

    std::vector<std::unique_lock<std::mutex>> held_;
    std::vector<std::shared_ptr<Resources>> abandoned_;
  };

  explicit Impl(Options given) : options(std::move(given)) {
    const std::lock_guard lock(ForkGuard::Get().mutex);
    ForkGuard::Get().engines.insert(this);
  }

  ~Impl() {
    const std::lock_guard lock(ForkGuard::Get().mutex);
    ForkGuard::Get().engines.erase(this);
  }

  absl::StatusOr<std::shared_ptr<Resources>> Current() {
    std::unique_lock lock(ForkGuard::Get().mutex);
    if (resources != nullptr) return resources;
    const std::optional<int64_t> wanted_cache_bytes = cache_bytes;
    lock.unlock();  // What this starts may have its own guard against a fork.
    TENFOLD_ASSIGN_OR_RETURN(const auto new_cache, MakeCache(wanted_cache_bytes));
    TENFOLD_ASSIGN_OR_RETURN(Sources sources, Sources::Create({.data_root = options.data_root,
                                                               .mounts = options.mounts,
                                                               .trusted = true,
                                                               .cache = new_cache}));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t default_bytes, DefaultWorkingBytes());
    std::error_code none;  // Without a temporary directory, nothing is spilled.
    const std::string temporary = std::filesystem::temp_directory_path(none);
    lock.lock();
    if (resources == nullptr) {
      const server::MethodLimits limits = {
          .working_bytes = working_bytes > 0 ? working_bytes : default_bytes,
          .spill_directory = temporary,
          .in_process = true};
      resources = std::make_shared<Resources>(limits, threads, sources, store);
      cache = new_cache;
    }
    return resources;
  }

  const Options options;
  const std::shared_ptr<server::TensorStore> store =
      std::make_shared<server::TensorStore>(server::kNoLimit, server::Duration());
  // These need the ForkGuard's lock.
  int threads = options.threads;
  int64_t working_bytes = options.working_bytes;
  std::optional<int64_t> cache_bytes = options.cache_bytes;
  std::shared_ptr<Resources> resources;  // Null until a call needs them.
  std::weak_ptr<cache::Cache> cache;     // Theirs, while they are not null.
};

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(Options options) {
  auto impl = std::make_unique<Impl>(std::move(options));
  // Only places can be wrong in the options. The environment's errors are left to the first call.
  if (!impl->options.data_root.empty() || !impl->options.mounts.empty()) {
    TENFOLD_RETURN_IF_ERROR(impl->Current().status());
  }
  return std::unique_ptr<Engine>(new Engine(std::move(impl)));
}

void Engine::SetThreads(int threads) {
  std::shared_ptr<Resources> old;  // Its threads end once the lock is released.
  const std::lock_guard lock(Impl::ForkGuard::Get().mutex);
  impl_->threads = threads;
  old.swap(impl_->resources);
}

void Engine::SetWorkingBytes(int64_t bytes) {
  std::shared_ptr<Resources> old;
  const std::lock_guard lock(Impl::ForkGuard::Get().mutex);
  impl_->working_bytes = bytes;
  old.swap(impl_->resources);
}

void Engine::SetCacheBytes(int64_t bytes) {
  std::shared_ptr<Resources> old;
  const std::lock_guard lock(Impl::ForkGuard::Get().mutex);
  impl_->cache_bytes = bytes;
  old.swap(impl_->resources);
}

void Engine::ClearCache() {
  std::unique_lock lock(Impl::ForkGuard::Get().mutex);
  const auto cache = impl_->resources != nullptr ? impl_->cache.lock() : nullptr;
  lock.unlock();
  if (cache != nullptr) cache->Clear();
}

absl::StatusOr<Call> Engine::Start(std::string_view method, Hooks hooks) {
  const std::span<const server::Method> methods = server::TenfoldMethods();
  const auto found = std::ranges::find(methods, method, &server::Method::name);
  if (found == methods.end()) {
    return absl::UnimplementedError(absl::StrCat("there is no method ", Quoted(method)));
  }
  TENFOLD_ASSIGN_OR_RETURN(std::shared_ptr<Resources> resources, impl_->Current());
  return Call(std::make_unique<Call::Impl>(std::move(resources), *found, std::move(hooks)));
}

absl::StatusOr<Replies> Engine::Run(std::string_view method, proto::Parcel request, Hooks hooks) {
  TENFOLD_ASSIGN_OR_RETURN(Call call, Start(method, std::move(hooks)));
  TENFOLD_RETURN_IF_ERROR(call.Send(std::move(request)));
  return call.Finish();
}

}  // namespace tenfold::embedded
