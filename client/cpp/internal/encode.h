// Checks a caller's request and puts it into messages. Thread-safe.
#pragma once

#include <optional>
#include <string>

#include "client/cpp/internal/loan.h"
#include "tenfold/client/request.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::client_internal {

// More than the tags and lengths that surround the payloads of a message.
inline constexpr int64_t kFramingBytes = 64;

// A local source after its views, or nothing for one that is beside the server.
absl::StatusOr<std::optional<TensorView>> LocalView(const Source& source,
                                                    const std::vector<View>& views,
                                                    const std::string& field);

// The reduction's mask, checked and, if the input's shape is known, broadcast to it.
absl::StatusOr<std::optional<TensorView>> MaskOf(const Reduction& reduction,
                                                 const std::optional<TensorView>& input);

inline v1::Tensor EncodeLayout(const Payload& payload) {
  return proto::EncodeLayout(payload.layout(), payload.byte_count());
}

void EncodeFile(const ServerFile& file, v1::FileTensor& out);

// Fills a ReduceRequest or an Operand with a local payload's layout, or else the source and views.
template <typename Message>
void EncodeSource(const std::optional<Payload>& local, const Source& source,
                  const std::vector<View>& views, Message& out) {
  if (local) {
    *out.mutable_tensor() = EncodeLayout(*local);
    return;
  }
  if (const auto* handle = std::get_if<Handle>(&source)) out.set_handle(handle->id);
  if (const auto* file = std::get_if<ServerFile>(&source)) EncodeFile(*file, *out.mutable_file());
  for (const View& view : views) *out.add_views() = proto::EncodeView(view);
}

// Lends all of `payload` as the data of `tensor`.
absl::Status Attach(const Payload& payload, const Loan& loan, v1::Tensor& tensor,
                    proto::Payloads& payloads);

absl::Status MaskTooLarge(const Payload& mask, int64_t limit);

}  // namespace tenfold::client_internal
