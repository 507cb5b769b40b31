#include "server/methods/upload.h"

#include "absl/strings/str_cat.h"

namespace tenfold::server {

absl::Status Upload::Append(const ByteSource& piece) {
  if (piece.size() > buffer_.size() - received_) {
    return InvalidField(field_, absl::StrCat("the stream is longer than the ", buffer_.size(),
                                             " bytes that its header declares"));
  }
  const std::span<std::byte> target = buffer_.mutable_bytes().subspan(received_, piece.size());
  received_ += piece.size();
  return target.empty() ? absl::OkStatus() : piece.CopyTo(0, target);
}

absl::StatusOr<SharedBytes> Upload::Finish() const {
  if (received_ == buffer_.size()) return buffer_.view().bytes;
  return InvalidField(field_, absl::StrCat("the stream ended after ", received_, " of the ",
                                           buffer_.size(), " bytes that its header declares"));
}

}  // namespace tenfold::server
