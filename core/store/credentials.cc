// Keys are renewed five minutes before they expire, or halfway there if that is later, and requests
// go on with the old ones meanwhile. So a request waits only for the first keys, after a long idle
// time, or when the service refuses keys that should still be good.
#include "tenfold/core/store/credentials.h"

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/time/clock.h"

namespace tenfold {
namespace {

constexpr absl::Duration kRenewalLead = absl::Minutes(5);
// The least time between two fetches. It doubles with each failure.
constexpr absl::Duration kShortestRest = absl::Milliseconds(100);
constexpr int kMostRestDoublings = 5;

absl::StatusOr<AwsKeys> FetchFrom(const KeySource& source) try {
  return source.fetch();
} catch (const std::exception&) {
  return absl::ResourceExhaustedError("the system refused the memory or the thread to fetch them");
}

}  // namespace

Credentials::Credentials(AwsKeys keys)
    : source_{.id = keys.access_key},
      keys_(std::make_shared<AwsKeys>(std::move(keys))),
      renew_at_(absl::InfiniteFuture()) {}

Credentials::Credentials(KeySource source, std::shared_ptr<StoreTally> tally)
    : source_(std::move(source)), tally_(std::move(tally)) {}

absl::StatusOr<std::shared_ptr<const AwsKeys>> Credentials::Current() {
  const absl::Time now = absl::Now();
  const Lock lock(mutex_);
  if (!is_fetching_ && now >= rest_until_ && (now >= renew_at_ || is_doubted_)) StartFetch();
  if (keys_ != nullptr && now < keys_->expiry && !(is_doubted_ && is_fetching_)) return keys_;
  if (is_fetching_ || failure_.ok()) return std::shared_ptr<const AwsKeys>();
  return absl::UnavailableError("there are no credentials for the bucket: " + CauseOf(failure_));
}

bool Credentials::NoteRefusal(const AwsKeys& used, bool blames_keys) {
  if (!source_.fetch) return false;
  const Lock lock(mutex_);
  if (used != *keys_ || absl::Now() >= used.expiry) return true;
  is_doubted_ |= blames_keys;
  return blames_keys;
}

void Credentials::StartFetch() {
  is_fetching_ = true;
  try {
    std::thread([self = shared_from_this()] {
      absl::StatusOr<AwsKeys> fetched = FetchFrom(self->source_);
      const Lock lock(self->mutex_);
      self->EndFetch(std::move(fetched));
    }).detach();
  } catch (const std::system_error&) {
    EndFetch(absl::ResourceExhaustedError("the system refused a thread to fetch them"));
  }
}

void Credentials::EndFetch(absl::StatusOr<AwsKeys> fetched) {
  const absl::Time now = absl::Now();
  if (fetched.ok() && fetched->expiry <= now) {
    fetched = absl::FailedPreconditionError("their source gave keys that have expired");
  }
  is_fetching_ = is_doubted_ = false;
  failure_ = fetched.status();
  rest_until_ =
      now + kShortestRest * (1 << std::min(fetched.ok() ? 0 : failures_, kMostRestDoublings));
  if (!fetched.ok()) {
    ++failures_;
    if (tally_ != nullptr) ++tally_->failed_renewals;
    return;
  }
  failures_ = 0;
  renew_at_ = fetched->expiry - std::min(kRenewalLead, (fetched->expiry - now) / 2);
  keys_ = std::make_shared<AwsKeys>(*std::move(fetched));
}

}  // namespace tenfold
