// Gathers a buffer that arrives in pieces. One thread at a time may use it.
#pragma once

#include "server/methods/lane.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::server {

class Upload {
 public:
  // Allocates `bytes`, which the call must hold. Errors name `field`.
  Upload(int64_t bytes, const char* field) : buffer_(DType::kUint8, {bytes}), field_(field) {}

  static Lane LaneToCopy(int64_t bytes) { return LaneFor(bytes / 4); }

  // Copies the piece, or refuses it if it runs past the end.
  absl::Status Append(const ByteSource& piece);

  // The buffer, or an error if part of it has not come.
  [[nodiscard]] absl::StatusOr<SharedBytes> Finish() const;

 private:
  Tensor buffer_;
  const char* field_;
  int64_t received_ = 0;
};

}  // namespace tenfold::server
