#include "client/cli/load/runner.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <numbers>
#include <thread>

#include "absl/time/clock.h"
#include "client/cli/load/prepare.h"
#include "client/cli/load/replay.h"

namespace tenfold::cli {
namespace {

using Clock = std::chrono::steady_clock;

// How long after the end an open-loop call that was due may still be sent.
constexpr Seconds kGrace{1};

// A batch has ended OK if all its items have.
absl::Status StatusOfCall(const Replies& replies) {
  absl::Status status;
  for (const absl::StatusOr<Result>& reply : replies) status.Update(reply.status());
  return status;
}

class Run {
 public:
  Run(const std::string& target, const ClientOptions& options, const LoadConfig& config,
      const std::vector<Prepared>& prepared)
      : target_(target), options_(options), config_(config), prepared_(prepared) {
    result_.date = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
    result_.server_version = prepared[0].connections.server_version;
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
    if (const auto& order = config_.replay_order; !order.empty())
      return order[ticket % order.size()];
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
      int64_t storage_bytes = 0;
      const Replies replies = Send(caller, prepared_[workload], storage_bytes);
      if (stop_.stop_requested()) break;
      Record(workload, replies, storage_bytes, intended);
      if (const auto hint = RetryHint(StatusOfCall(replies)); hint && config_.backoff) {
        SleepUntil(std::min<Seconds>(Now() + *hint, config_.duration));
      }
    }
    const std::lock_guard lock(mutex_);
    if (++callers_done_ == config_.concurrency) changed_.notify_one();
  }

  Replies Send(int caller, const Prepared& work, int64_t& storage_bytes) const {
    CallOptions options = work.options;
    options.stop = stop_.get_token();
    if (!work.input_bytes) {
      options.on_usage = [&](const CallUsage& usage) { storage_bytes += usage.storage_bytes; };
    }
    const std::vector<Client>& clients = work.connections.clients;
    if (!config_.fresh_connections) return work.Send(clients[caller % clients.size()], options);
    const absl::StatusOr<Client> client = Client::Connect(target_, options_);
    if (!client.ok()) return {client.status()};
    return work.Send(*client, options);
  }

  void Record(size_t workload, const Replies& replies, int64_t storage_bytes, Seconds intended) {
    const Seconds ended = Now();
    const Prepared& work = prepared_[workload];
    const absl::Status status = StatusOfCall(replies);
    const bool wrong = std::ranges::any_of(replies, [&](const absl::StatusOr<Result>& reply) {
      return reply.ok() && !work.is_right(*reply);
    });
    const int64_t bytes =
        work.input_bytes ? *work.input_bytes * std::ssize(replies) : storage_bytes;
    const auto add_to = [&](Tally& tally) { tally.Add(status.code(), bytes, ended - intended); };

    const std::lock_guard lock(mutex_);
    result_.wrong_results += wrong ? 1 : 0;
    if (ended < Seconds(0)) return;
    add_to(result_.total);
    add_to(result_.workloads[workload]);
    const auto interval = static_cast<size_t>(ended / result_.interval);
    if (interval < result_.timeline.size()) add_to(result_.timeline[interval]);
    if (!status.ok()) {
      result_.first_errors.try_emplace(absl::StatusCodeToString(status.code()), status.message());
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
  PlacedInputs placed(config.data_root);
  Connections shared;  // By all the queries of a replay.
  if (!config.replay_order.empty()) {
    TENFOLD_ASSIGN_OR_RETURN(shared, OpenConnections(target, options, config.connections));
  }
  for (const Workload& workload : config.workloads) {
    TENFOLD_ASSIGN_OR_RETURN(Prepared work,
                             workload.query != nullptr
                                 ? PrepareQuery(workload, shared)
                                 : Prepare(target, options, workload, config.connections, placed));
    prepared.push_back(std::move(work));
  }
  return Run(target, options, config, prepared).Execute(observe);
}

}  // namespace tenfold::cli
