#include "server/store/store.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {
namespace {

constexpr size_t kSecretBytes = 16;
constexpr size_t kRememberedFates = 16384;
constexpr Duration kUploadRetryDelay(200);

std::string KeyOfHandle(const std::string& owner, const std::string& handle) {
  return owner + " " + handle;
}

}  // namespace

std::string RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  if (getentropy(random.data(), random.size()) != 0) std::abort();
  return absl::BytesToHexString(random);
}

absl::StatusOr<TensorStore::Room> TensorStore::Reserve(const std::string& owner,
                                                       int64_t buffer_bytes, int64_t quota) {
  const std::lock_guard lock(mutex_);
  std::atomic<int64_t>& own = reserved_by_owner_[owner];
  if (const int64_t held = own; quota < capacity_ && buffer_bytes > quota - held - kEntryBytes) {
    return FieldError(absl::StatusCode::kResourceExhausted, "tensor",
                      absl::StrCat("the caller ", Quoted(owner), " has no room for ", buffer_bytes,
                                   " bytes: it may store ", quota, ", and ", held,
                                   " are in use; delete a tensor, or raise its token's stored="));
  }
  const int64_t used = reserved_;
  if (const int64_t left = capacity_ - used - kEntryBytes; buffer_bytes > left) {
    const absl::Status full = FieldError(
        absl::StatusCode::kResourceExhausted, "tensor",
        absl::StrCat("the store has no room for ", buffer_bytes, " bytes: ", used, " of its ",
                     capacity_,
                     " are in use; delete a tensor, or raise the server's --store-limit"));
    return buffer_bytes > left + uploading_ ? full : WithRetryDelay(full, kUploadRetryDelay);
  }
  const auto take = [bytes = buffer_bytes + kEntryBytes](std::atomic<int64_t>& total) {
    total += bytes;
    return std::shared_ptr<const void>(&total, [bytes](auto* taken) { *taken -= bytes; });
  };
  return Room{std::make_shared<std::array<std::shared_ptr<const void>, 2>>(
                  std::array{take(reserved_), take(own)}),
              take(uploading_)};
}

std::string TensorStore::Add(const std::string& owner, HeldTensor tensor) {
  std::string handle = prefix_ + RandomHex(kSecretBytes);
  const std::string key = KeyOfHandle(owner, handle);
  const std::lock_guard lock(mutex_);
  by_key_[key] = entries_.insert(entries_.end(), {key, std::move(tensor), Clock::now()});
  return handle;
}

absl::StatusOr<HeldTensor> TensorStore::Find(const std::string& owner, const std::string& handle,
                                             std::string_view field) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(KeyOfHandle(owner, handle));
  if (found == by_key_.end()) return NotFound(owner, handle, field);
  found->second->last_used = Clock::now();
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->tensor;
}

absl::Status TensorStore::Delete(const std::string& owner, const std::string& handle,
                                 std::string_view field) {
  Entries removed;  // Freed once the lock is released.
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(KeyOfHandle(owner, handle));
  if (found == by_key_.end()) return NotFound(owner, handle, field);
  Remove(found->second, Fate::kDeleted, removed);
  return absl::OkStatus();
}

void TensorStore::Expire(Clock::time_point now) {
  Entries removed;
  const std::lock_guard lock(mutex_);
  while (!entries_.empty() && now - entries_.front().last_used >= idle_timeout_) {
    if (entries_.front().tensor.values.bytes.use_count() > 1) {
      entries_.front().last_used = now;
      entries_.splice(entries_.end(), entries_, entries_.begin());
    } else {
      Remove(entries_.begin(), Fate::kExpired, removed);
      ++expired_;
    }
  }
}

TensorStore::Usage TensorStore::usage() const {
  const std::lock_guard lock(mutex_);
  return {std::ssize(entries_), reserved_, expired_};
}

int64_t TensorStore::BytesOf(const std::string& owner) const {
  const std::lock_guard lock(mutex_);
  const auto found = reserved_by_owner_.find(owner);
  return found != reserved_by_owner_.end() ? found->second.load() : 0;
}

void TensorStore::Remove(Entries::iterator entry, Fate fate, Entries& removed) {
  by_key_.erase(entry->key);
  fate_order_.push_back(fates_.emplace(entry->key, fate).first);
  if (fate_order_.size() > kRememberedFates) {
    fates_.erase(fate_order_.front());
    fate_order_.pop_front();
  }
  removed.splice(removed.end(), entries_, entry);
}

absl::Status TensorStore::NotFound(const std::string& owner, const std::string& handle,
                                   std::string_view field) const {
  std::string reason =
      "no tensor has this handle; it was never given to this caller, or went long ago";
  if (const auto fate = fates_.find(KeyOfHandle(owner, handle)); fate != fates_.end()) {
    const double seconds = std::chrono::duration<double>(idle_timeout_).count();
    reason = fate->second == Fate::kDeleted
                 ? "the tensor was deleted"
                 : absl::StrCat("the tensor expired after ", seconds, " s without use");
  } else if (handle.size() != prefix_.size() + 2 * kSecretBytes) {
    reason = "this is not a handle that Put returned";
  } else if (!handle.starts_with(prefix_)) {
    reason = "the handle is from before this server's restart, or from another replica";
  }
  return FieldError(absl::StatusCode::kNotFound, field, reason);
}

}  // namespace tenfold::server
