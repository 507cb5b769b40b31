// Requests wait in lanes, one for each call and origin. A free connection goes to the lane that has
// the fewest requests running. An origin's lanes share a limit, and so do all lanes, but a lane may
// always run a few requests beyond those: calls that have filled them with stalled requests then
// slow no small call down.
#include "tenfold/core/store/http.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "tenfold/core/store/transfer.h"
#include "tenfold/core/store/url.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/storage_meter.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold {
namespace {

constexpr int kAssuredPerLane = 4;
constexpr int kMostPerLane = 32;
constexpr int kSharedPerOrigin = 128;
constexpr std::chrono::milliseconds kStopCheckPeriod(20);

// Each takes a descriptor.
int MostConnections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::clamp<rlim_t>(limit.rlim_cur / 4, rlim_t{2} * kMostPerLane, 4096));
}

// Never destroyed. A child leaves its parent's alone, since closing a TLS connection writes to it.
class HttpLoop {
 public:
  static HttpLoop& OfThisProcess() {
    [[maybe_unused]] static const CURLcode kInitialized = curl_global_init(CURL_GLOBAL_DEFAULT);
    static std::atomic<HttpLoop*> current;
    HttpLoop* loop = current;
    if (loop != nullptr && loop->process_ == getpid()) return *loop;
    auto fresh = std::make_unique<HttpLoop>();
    if (!current.compare_exchange_strong(loop, fresh.get())) return *loop;
    loop = fresh.release();
    std::thread([loop] { loop->Run(); }).detach();
    return *loop;
  }

  void Add(Transfer transfer) {
    {
      const Lock lock(mutex_);
      arrived_.push_back(std::move(transfer));
    }
    curl_multi_wakeup(multi_.get());
  }

 private:
  struct Lane {
    std::list<Transfer> waiting;
    std::list<Transfer> running;
  };
  using Lanes = std::map<std::pair<std::string, const void*>, Lane>;  // By origin and call.

  [[noreturn]] void Run() {
    // TLS may raise SIGPIPE, and other signals are for the program's own threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS,
                      0L + std::min(most_running_, 2 * kSharedPerOrigin));
    for (;;) {
      int running = 0;
      curl_multi_perform(multi_.get(), &running);
      EndExchanges();
      TakeArrivals();
      WakeRetries();
      StartExchanges();
      HttpClock::duration pause = TimeToNextRetry();
      // A request that is given up does not wake the loop.
      if (running_ > 0) pause = std::min<HttpClock::duration>(pause, std::chrono::seconds(1));
      const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(pause).count();
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(milliseconds), nullptr);
    }
  }

  Lane& LaneOf(const Transfer& transfer) {
    return lanes_[{UrlOrigin(transfer.url()), transfer.call()}];
  }

  void EndExchanges() {
    std::map<CURL*, CURLcode> ended;
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      ended[message->easy_handle] = message->data.result;
    }
    for (auto& [id, lane] : lanes_) {
      for (auto next = lane.running.begin(); next != lane.running.end();) {
        const auto transfer = next++;
        const auto end = ended.find(transfer->handle());
        if (end == ended.end() && !transfer->is_given_up()) continue;
        curl_multi_remove_handle(multi_.get(), transfer->handle());
        --running_;
        if (--running_by_origin_[id.first] == 0) running_by_origin_.erase(id.first);
        if (end != ended.end() && transfer->Conclude(end->second, jitter_(random_), memory_)) {
          resting_.splice(resting_.end(), lane.running, transfer);
        } else {
          lane.running.erase(transfer);
        }
      }
    }
  }

  void TakeArrivals() {
    std::list<Transfer> arrivals;
    {
      const Lock lock(mutex_);
      arrivals.swap(arrived_);
    }
    while (!arrivals.empty()) {
      arrivals.front().Recall(memory_);
      std::list<Transfer>& waiting = LaneOf(arrivals.front()).waiting;
      waiting.splice(waiting.end(), arrivals, arrivals.begin());
    }
  }

  void WakeRetries() {
    const HttpClock::time_point now = HttpClock::now();
    for (auto next = resting_.begin(); next != resting_.end();) {
      const auto transfer = next++;
      if (transfer->is_given_up()) {
        resting_.erase(transfer);
      } else if (transfer->not_before() <= now) {
        std::list<Transfer>& waiting = LaneOf(*transfer).waiting;
        waiting.splice(waiting.begin(), resting_, transfer);
      }
    }
  }

  [[nodiscard]] HttpClock::duration TimeToNextRetry() const {
    const HttpClock::time_point now = HttpClock::now();
    HttpClock::time_point next = now + std::chrono::minutes(1);
    for (const Transfer& transfer : resting_) next = std::min(next, transfer.not_before());
    return std::max(next, now) - now;
  }

  // Whether the lane has a request that may start now.
  bool HasTurn(const std::string& origin, Lane& lane) const {
    while (!lane.waiting.empty() && lane.waiting.front().is_given_up()) lane.waiting.pop_front();
    const int64_t own = std::ssize(lane.running);
    if (lane.waiting.empty() || own >= kMostPerLane || running_ >= most_running_) return false;
    const auto of_origin = running_by_origin_.find(origin);
    return own < kAssuredPerLane ||
           (running_ < most_running_ / 2 && of_origin->second < kSharedPerOrigin);
  }

  void StartExchanges() {
    std::multimap<size_t, Lanes::value_type*> by_running;
    for (Lanes::value_type& lane : lanes_) {
      if (!lane.second.waiting.empty()) by_running.emplace(lane.second.running.size(), &lane);
    }
    while (!by_running.empty()) {
      Lanes::value_type* const entry = by_running.extract(by_running.begin()).mapped();
      auto& [id, lane] = *entry;
      if (!HasTurn(id.first, lane)) continue;
      if (lane.waiting.front().TakeKeys(jitter_(random_))) {
        lane.running.splice(lane.running.end(), lane.waiting, lane.waiting.begin());
        lane.running.back().Prepare();
        curl_multi_add_handle(multi_.get(), lane.running.back().handle());
        ++running_;
        ++running_by_origin_[id.first];
      } else {
        resting_.splice(resting_.begin(), lane.waiting, lane.waiting.begin());
      }
      by_running.emplace(lane.running.size(), entry);
    }
    std::erase_if(lanes_, [](const Lanes::value_type& lane) {
      return lane.second.waiting.empty() && lane.second.running.empty();
    });
  }

  pid_t process_ = getpid();
  int most_running_ = MostConnections();
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  Mutex mutex_;
  std::list<Transfer> arrived_ ABSL_GUARDED_BY(mutex_);

  Lanes lanes_;
  std::list<Transfer> resting_;  // Between two exchanges.
  int running_ = 0;
  std::map<std::string, int> running_by_origin_;
  ServerMemory memory_;
  std::minstd_rand random_{std::random_device()()};
  std::uniform_real_distribution<double> jitter_{0.5, 1};
};

}  // namespace

PendingResponse StartGet(HttpRequest request) {
  std::promise<absl::StatusOr<HttpResponse>> result;
  const auto future =
      std::make_shared<std::shared_future<absl::StatusOr<HttpResponse>>>(result.get_future());
  StorageMeter* const meter = StorageMeter::Current();
  HttpLoop::OfThisProcess().Add(Transfer(std::move(request), std::move(result), future,
                                         WaitScope::CurrentCall(),
                                         meter != nullptr ? meter->shared_from_this() : nullptr));
  return [future]() -> absl::StatusOr<HttpResponse> {
    const StorageMeter::Wait waiting;
    const WaitScope::Check check_stop = WaitScope::Current();
    while (check_stop && future->wait_for(kStopCheckPeriod) == std::future_status::timeout) {
      TENFOLD_RETURN_IF_ERROR(check_stop());
    }
    return future->get();
  };
}

}  // namespace tenfold
