#include "tenfold/core/source/mount.h"

#include <algorithm>
#include <span>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/store/store.h"
#include "tenfold/core/store/url.h"

namespace tenfold::source {
namespace {

enum MountKind : uint8_t { kDirectoryMount = 1, kBucketMount = 2, kWebMount = 4, kAnyMount = 7 };

struct MountOption {
  const char* name;
  int kinds;
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
};

std::vector<MountOption> OptionsOf(Mount& mount) {
  return {
      {"immutable", kAnyMount, &mount.is_immutable},
      {"writable", kDirectoryMount, &mount.is_writable},
      {"probe", kAnyMount, &mount.probe},
      {"endpoint", kBucketMount, &mount.s3.endpoint},
      {"region", kBucketMount, &mount.s3.region},
      {"profile", kBucketMount, &mount.s3.profile},
      {"anonymous", kBucketMount, &mount.s3.is_anonymous},
      {"requester-pays", kBucketMount, &mount.s3.pays},
      {"redirect", kWebMount, &mount.redirects},
  };
}

// Any other '#' is part of a name, as in "run#7" or "run#b/".
bool LooksLikeOption(const std::string& text) {
  const std::string name = text.substr(0, text.find('='));
  return !name.empty() && std::ranges::all_of(name, [](char letter) {
    return absl::ascii_isalpha(letter) || letter == '-' || letter == '_';
  });
}

absl::Status SetOption(const std::string& text, Mount& mount) {
  const MountKind kind = mount.location.starts_with("s3://") ? kBucketMount
                         : IsWebAddress(mount.location)      ? kWebMount
                                                             : kDirectoryMount;
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : text.substr(equals + 1);
  if (name == "writable" && kind != kDirectoryMount) {
    return absl::InvalidArgumentError(
        "it cannot be #writable, since a save goes only to a directory; save there and copy that");
  }
  std::string known;
  for (const MountOption& option : OptionsOf(mount)) {
    if ((option.kinds & kind) == 0) continue;
    absl::StrAppend(&known, known.empty() ? "" : ", ", option.name);
    if (name != option.name) continue;
    if (bool* const* is_on = std::get_if<bool*>(&option.target)) {
      if (equals != std::string::npos) {
        return absl::InvalidArgumentError("#" + name + " takes no value");
      }
      **is_on = true;
    } else if (value.empty()) {
      return absl::InvalidArgumentError("#" + name + " needs a value, after '='");
    } else if (std::string* const* one = std::get_if<std::string*>(&option.target)) {
      **one = value;
    } else {
      std::get<std::vector<std::string>*>(option.target)->push_back(value);
    }
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(name), " is not among its options: ", known,
                   "; if it is part of the location, end that with '/'"));
}

absl::Status SetOptions(std::span<const std::string> options, Mount& mount) {
  for (const std::string& option : options) TENFOLD_RETURN_IF_ERROR(SetOption(option, mount));
  if (mount.is_immutable && mount.is_writable) {
    return absl::InvalidArgumentError("it cannot be both #immutable and #writable");
  }
  if (mount.s3.is_anonymous && mount.s3.pays) {
    return absl::InvalidArgumentError("an #anonymous requester cannot pay");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsMountName(const std::string& text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '_' || letter == '-';
  });
}

absl::StatusOr<Mount> ParseMount(const std::string& text) {
  Mount mount{.name = text.substr(0, text.find('='))};
  std::vector<std::string> pieces;  // The location, and then each option.
  if (mount.name.size() < text.size()) {
    const std::vector<std::string> cut = absl::StrSplit(text.substr(mount.name.size() + 1), '#');
    for (const std::string& piece : cut) {
      if (pieces.empty() || LooksLikeOption(piece)) {
        pieces.push_back(piece);
      } else {
        pieces.back() += "#" + piece;
      }
    }
  }
  if (!IsMountName(mount.name) || pieces.empty() || pieces[0].empty()) {
    return absl::InvalidArgumentError(
        "a mount is NAME=LOCATION, and its name has only letters, digits, '_' and '-'");
  }
  mount.location = pieces[0];
  const absl::Status status = SetOptions(std::span(pieces).subspan(1), mount);
  if (status.ok()) return mount;
  return absl::InvalidArgumentError("mount " + Quoted(mount.name) + ": " + CauseOf(status));
}

}  // namespace tenfold::source
