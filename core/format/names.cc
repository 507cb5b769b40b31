#include "tenfold/core/format/names.h"

namespace tenfold::format {

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view ParentName(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

absl::Status About(std::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status about(status.code(), std::string(subject) + ": " + std::string(status.message()));
  status.ForEachPayload([&](auto type, const auto& payload) { about.SetPayload(type, payload); });
  return about;
}

std::string DescribeArray(std::string_view name, std::string_view key) {
  const std::string_view file = BaseName(key);
  if (name.empty() && file.empty()) return "the array";
  if (name.empty() || file.empty()) return Quoted(name.empty() ? file : name);
  return Quoted(name) + " in " + Quoted(file);
}

absl::Status NoSuchArray(std::string_view name) {
  return absl::NotFoundError("there is no array named " + Quoted(name));
}

absl::Status Unsupported(std::string_view what) {
  return absl::UnimplementedError(std::string(what) + " is not supported");
}

absl::Status CheckStoredShape(const Dims& shape) {
  const absl::Status status = CheckShape(shape, "shape");
  return status.ok() ? status : absl::UnimplementedError("its shape: " + CauseOf(status));
}

}  // namespace tenfold::format
