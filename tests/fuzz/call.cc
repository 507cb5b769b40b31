#include "tests/fuzz/call.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "tenfold/core/engine/partial.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/reference/oracle.h"
#include "tests/server/offline.h"

namespace tenfold {
namespace {

// Limits so low that every request that is accepted is quick. Requests may read the two small
// files in the data root, and write nowhere.
std::unique_ptr<server::Backend> SmallBackend() {
  server::Options options{.threads = 1};
  options.data_root = TENFOLD_FUZZ_DATA_ROOT;
  options.limits.memory_bytes = 256 * server::kMiB;
  options.limits.max_result_bytes = 16 * server::kKiB;
  options.limits.max_expanded_elements = 4'096;
  return server::Backend::Create(options).value();
}

grpc::ByteBuffer Sliced(std::string_view message, size_t slice_bytes) {
  std::vector<grpc::Slice> slices;
  for (size_t start = 0; start < message.size(); start += slice_bytes) {
    const std::string_view slice = message.substr(start, slice_bytes);
    slices.emplace_back(slice.data(), slice.size());
  }
  return {slices.data(), slices.size()};
}

}  // namespace

std::optional<std::vector<grpc::ByteBuffer>> Call(std::string_view path,
                                                  std::span<const std::string_view> messages,
                                                  size_t slice_bytes) {
  const std::unique_ptr<server::Backend> backend = SmallBackend();
  std::vector<grpc::ByteBuffer> buffers;
  buffers.reserve(messages.size());
  for (const std::string_view message : messages) buffers.push_back(Sliced(message, slice_bytes));
  auto replies = testing::CallOffline(*backend, path, buffers);
  Check(backend->budget.usage().call_bytes == 0);
  if (replies.ok()) return *std::move(replies);
  const absl::Status& status = replies.status();
  Check(!absl::IsInternal(status) && !absl::IsUnknown(status) && !status.message().empty(),
        status.ToString());
  return std::nullopt;
}

void CheckOutcome(const v1::ReduceRequest& request, const proto::Outcome& outcome) {
  if (const auto* state = std::get_if<std::string>(&outcome)) {
    const absl::Status parsed = Partial::Parse(*state, {}).status();
    Check(request.has_partial() && parsed.ok(), parsed.ToString());
    return;
  }
  const v1::Operand& given_mask = request.mask_operand();
  const bool has_other_mask =
      request.has_mask_operand() && (!given_mask.has_tensor() || !given_mask.views().empty());
  if (has_other_mask || request.has_second() || request.has_weights() || request.has_labels()) {
    return;  // The oracle takes one input.
  }
  const ReduceSpec spec = proto::DecodeSpec(request.spec()).value();
  const auto has_other_oracle = [](Op op) { return op >= Op::kMedian; };
  if (std::ranges::any_of(spec.ops, has_other_oracle)) return;
  const absl::StatusOr<TensorView> tensor =
      proto::DecodeTensor(request.tensor(), nullptr, "tensor");
  if (!tensor.ok()) return;  // A stream's buffer may be longer than its tensor.
  const TensorView viewed =
      ApplyViews(*tensor, proto::DecodeViews(request.views()).value()).value();
  std::optional<TensorView> mask;
  if (given_mask.has_tensor())
    mask = proto::DecodeTensor(given_mask.tensor(), nullptr, "mask").value();
  CheckNone(reference::Mismatch(reference::Expect(spec, viewed, mask), std::get<Result>(outcome)));
}

}  // namespace tenfold
