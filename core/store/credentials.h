// The keys that sign requests to S3, renewed in the background before they expire. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "tenfold/core/store/tally.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold {

struct AwsKeys {
  bool operator==(const AwsKeys&) const = default;

  std::string access_key;
  std::string secret_key;
  std::string session_token;
  absl::Time expiry = absl::InfiniteFuture();
};

struct KeySource {
  std::string id;  // Tells it from other sources. It holds no secret.
  // It may wait. Its errors hold no secret, path or address, since callers see them.
  std::function<absl::StatusOr<AwsKeys>()> fetch;
};

// It must be owned by a shared_ptr.
class Credentials : public std::enable_shared_from_this<Credentials> {
 public:
  // Keys that are never renewed.
  explicit Credentials(AwsKeys keys);
  // Nothing is fetched until keys are needed. Failures count in `tally`, if there is one.
  explicit Credentials(KeySource source, std::shared_ptr<StoreTally> tally = nullptr);

  // The same through every renewal.
  [[nodiscard]] const std::string& id() const { return source_.id; }

  // Never waits: it gives null while the keys that are needed are on their way. UNAVAILABLE if
  // there are no usable keys and the source has just failed.
  absl::StatusOr<std::shared_ptr<const AwsKeys>> Current();

  // The service has refused a request that was signed with `used`. Gives whether another try may be
  // signed with better keys. `blames_keys` is whether the service said that they are at fault.
  bool NoteRefusal(const AwsKeys& used, bool blames_keys);

 private:
  void StartFetch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndFetch(absl::StatusOr<AwsKeys> fetched) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const KeySource source_;
  const std::shared_ptr<StoreTally> tally_;
  Mutex mutex_;
  std::shared_ptr<const AwsKeys> keys_ ABSL_GUARDED_BY(mutex_);
  bool is_doubted_ ABSL_GUARDED_BY(mutex_) = false;  // The service has blamed them.
  bool is_fetching_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Time renew_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time rest_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();  // No fetch starts before.
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);                          // Of the last fetch.
  int failures_ ABSL_GUARDED_BY(mutex_) = 0;                              // In a row.
};

}  // namespace tenfold
