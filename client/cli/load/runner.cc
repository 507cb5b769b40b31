#include "client/cli/load/runner.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <numbers>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/load/known_answer.h"

namespace tenfold::cli {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

// How long after the end an open-loop call that was due may still be sent.
constexpr Seconds kGrace{1};
constexpr Seconds kSetUpTimeout{10};

CallOptions Within(Seconds timeout) { return {.timeout = duration_cast<nanoseconds>(timeout)}; }

absl::StatusOr<Plan> PlanOf(const Workload& workload) {
  for (const Op op : workload.ops) {
    if (KnownAnswer::Covers(op)) continue;
    return InvalidField("op", "the tester has no known answer for " + std::string(NameOf(op)));
  }
  TENFOLD_ASSIGN_OR_RETURN(Plan plan, MakePlan({.ops = workload.ops, .axes = workload.axes},
                                               workload.dtype, workload.shape));
  const int64_t most = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  const int64_t count = ElementCount(workload.shape);
  if (count == 0 || count > (most - ResultBytes(plan)) / SizeOf(workload.dtype)) {
    return InvalidField("shape",
                        absl::StrFormat("%s must have elements and, with its result, fit in "
                                        "half of this machine's memory (%d bytes)",
                                        FormatShape(workload.shape), most));
  }
  return plan;
}

// A workload, ready to send.
struct Prepared {
  // Its own, so that its calls do not queue in a socket behind those of a larger workload.
  std::vector<Client> clients;
  KnownAnswer answer;
  Reduction reduction;
  CallOptions options;
  std::string server_version;
};

absl::StatusOr<Prepared> Prepare(const std::string& target, const ClientOptions& options,
                                 const Workload& workload, int connections) {
  TENFOLD_ASSIGN_OR_RETURN(const Plan plan, PlanOf(workload));
  std::vector<Client> clients;
  std::string version;
  for (int i = 0; i < connections; ++i) {
    TENFOLD_ASSIGN_OR_RETURN(Client client, Client::Connect(target, options));
    // A server that is too busy to describe itself is still one to test.
    const absl::StatusOr<ServerInfo> server = client.Describe(Within(kSetUpTimeout));
    if (!server.ok() && !RetryHint(server.status())) return server.status();
    if (server.ok()) version = server->version;
    clients.push_back(std::move(client));
  }

  Prepared work{std::move(clients), KnownAnswer(plan), {}, Within(workload.timeout), version};
  const TensorView input = work.answer.input().view();
  work.reduction = {input, {.ops = workload.ops, .axes = workload.axes}};
  if (workload.input == InputMode::kUnary) work.options.transport = Transport::kUnary;
  if (workload.input == InputMode::kStream) work.options.transport = Transport::kStream;
  if (workload.input == InputMode::kStored) {
    TENFOLD_ASSIGN_OR_RETURN(
        work.reduction.source,
        work.clients[0].Put(input, Within(std::max(workload.timeout, kSetUpTimeout))));
  }
  return work;
}

class Run {
 public:
  Run(const std::string& target, const ClientOptions& options, const LoadConfig& config,
      const std::vector<Prepared>& prepared)
      : target_(target), options_(options), config_(config), prepared_(prepared) {
    result_.date = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
    result_.server_version = prepared[0].server_version;
    result_.workloads.resize(prepared.size());
    const double intervals = std::clamp(std::floor(config.duration / Seconds(0.25)), 1.0, 100.0);
    result_.interval = config.duration / intervals;
    result_.timeline.resize(static_cast<size_t>(intervals));
  }

  LoadResult Execute(const LoadObserver& observe) {
    if (!observe({.elapsed = Now()})) stop_.request_stop();
    std::vector<std::jthread> callers;
    callers.reserve(config_.concurrency);
    for (int i = 0; i < config_.concurrency; ++i) callers.emplace_back([this, i] { Call(i); });

    std::unique_lock lock(mutex_);
    const auto all_done = [&] { return callers_done_ == config_.concurrency; };
    while (!changed_.wait_for(lock, Seconds(0.2), all_done)) {
      const LoadResult so_far{
          .elapsed = Now(), .total = result_.total, .wrong_results = result_.wrong_results};
      lock.unlock();
      if (!observe(so_far)) stop_.request_stop();
      lock.lock();
    }
    if (stop_.stop_requested()) {
      result_.elapsed = std::max(Now(), Seconds(0));
      const auto complete = static_cast<size_t>(result_.elapsed / result_.interval);
      result_.timeline.resize(std::min(result_.timeline.size(), complete));
    } else {
      result_.elapsed = std::max(Now(), config_.duration);
      if (config_.rate) {
        const double due = std::ceil((config_.warmup + config_.duration).count() * *config_.rate);
        result_.unsent = std::max<int64_t>(0, static_cast<int64_t>(due) - next_ticket_);
      }
    }
    return result_;
  }

 private:
  // Time counts from the end of the warm-up.
  [[nodiscard]] Seconds Now() const { return Clock::now() - started_ - config_.warmup; }

  void SleepUntil(Seconds time) const {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop_.get_token(), time - Now(),
                                           [] { return false; });
  }

  // Multiples of the golden ratio spread the workloads evenly, in the ratio of their weights.
  [[nodiscard]] size_t WorkloadOf(int64_t ticket) const {
    double total = 0;
    for (const Workload& workload : config_.workloads) total += workload.weight;
    double point = std::fmod(static_cast<double>(ticket) * std::numbers::phi, 1) * total;
    size_t index = 0;
    while (index + 1 < prepared_.size() && point >= config_.workloads[index].weight) {
      point -= config_.workloads[index++].weight;
    }
    return index;
  }

  void Call(int caller) {
    while (Now() < config_.duration + (config_.rate ? kGrace : Seconds(0))) {
      const int64_t ticket = next_ticket_++;
      Seconds intended = Now();
      if (config_.rate) {
        intended = Seconds(static_cast<double>(ticket) / *config_.rate) - config_.warmup;
        if (intended >= config_.duration) break;
        SleepUntil(intended);
      }
      const size_t workload = WorkloadOf(ticket);
      const absl::StatusOr<Result> reply = Send(caller, prepared_[workload]);
      if (stop_.stop_requested()) break;
      Record(workload, reply, intended);
      if (const auto hint = RetryHint(reply.status()); hint && config_.backoff) {
        SleepUntil(std::min<Seconds>(Now() + *hint, config_.duration));
      }
    }
    const std::lock_guard lock(mutex_);
    if (++callers_done_ == config_.concurrency) changed_.notify_one();
  }

  absl::StatusOr<Result> Send(int caller, const Prepared& work) const {
    CallOptions options = work.options;
    options.stop = stop_.get_token();
    if (!config_.fresh_connections) {
      return work.clients[caller % work.clients.size()].Reduce(work.reduction, options);
    }
    TENFOLD_ASSIGN_OR_RETURN(const Client client, Client::Connect(target_, options_));
    return client.Reduce(work.reduction, options);
  }

  void Record(size_t workload, const absl::StatusOr<Result>& reply, Seconds intended) {
    const Seconds ended = Now();
    const KnownAnswer& answer = prepared_[workload].answer;
    const bool wrong = reply.ok() && !answer.Matches(*reply);
    const auto add_to = [&](Tally& tally) {
      tally.Add(reply.status().code(), std::ssize(answer.input().bytes()), ended - intended);
    };

    const std::lock_guard lock(mutex_);
    result_.wrong_results += wrong ? 1 : 0;
    if (ended < Seconds(0)) return;
    add_to(result_.total);
    add_to(result_.workloads[workload]);
    const auto interval = static_cast<size_t>(ended / result_.interval);
    if (interval < result_.timeline.size()) add_to(result_.timeline[interval]);
    if (!reply.ok()) {
      result_.first_errors.try_emplace(absl::StatusCodeToString(reply.status().code()),
                                       reply.status().message());
    }
  }

  const std::string& target_;
  const ClientOptions& options_;
  const LoadConfig& config_;
  const std::vector<Prepared>& prepared_;
  const Clock::time_point started_ = Clock::now();
  std::stop_source stop_;
  std::atomic<int64_t> next_ticket_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  int callers_done_ = 0;
  LoadResult result_;
};

}  // namespace

absl::StatusOr<LoadResult> RunLoad(const std::string& target, ClientOptions options,
                                   const LoadConfig& config, const LoadObserver& observe) {
  options.retry = false;
  std::vector<Prepared> prepared;
  const absl::Cleanup delete_stored = [&] {
    for (const Prepared& work : prepared) {
      const auto* handle = std::get_if<Handle>(&work.reduction.source);
      // One that cannot be deleted expires.
      if (handle != nullptr) work.clients[0].Delete(*handle, Within(kSetUpTimeout)).IgnoreError();
    }
  };
  for (const Workload& workload : config.workloads) {
    TENFOLD_ASSIGN_OR_RETURN(Prepared work, Prepare(target, options, workload, config.connections));
    prepared.push_back(std::move(work));
  }
  return Run(target, options, config, prepared).Execute(observe);
}

}  // namespace tenfold::cli
