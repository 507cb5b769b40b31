// Compute: some nodes of a graph, with one plan.
#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "server/methods/attachments.h"
#include "server/methods/coordinates.h"
#include "server/methods/reduction.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/engine/outflow.h"
#include "tenfold/core/reuse/cached_computation.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

constexpr int64_t kBytesPerOutput = 12 * kKiB;  // Its plan, and its description in the reply.
// No block begins while more than this is waiting for the caller.
constexpr int64_t kUnreadBytes = 4 * kMiB;
// A larger result gains more from leaving while it is computed than from being cached.
constexpr int64_t kMostSummaryBytes = 128 * kMiB;

proto::Parcel EncodeBlock(int output, DType dtype, const engine::Piece& piece,
                          std::shared_ptr<const void> marks_owner) {
  auto reply = std::make_unique<v1::ComputeResponse>();
  v1::ComputeResponse::Block& block = *reply->mutable_block();
  block.set_output(output);
  proto::EncodeDims(piece.box.origin, *block.mutable_origin());
  proto::Payloads payloads;
  const auto encode = [&](DType type, SharedBytes bytes, v1::Tensor& out) {
    out = proto::EncodeLayout(Layout::RowMajor(type, piece.box.shape), bytes->size());
    out.set_data(payloads.Add(std::move(bytes)));
  };
  encode(dtype, MemorySource(piece.values, piece.owner), *block.mutable_values());
  if (!piece.missing.empty()) {
    encode(DType::kBool, MemorySource(piece.missing, std::move(marks_owner)),
           *block.mutable_missing());
  }
  return {std::move(reply), std::move(payloads)};
}

int64_t ResultBytesOf(const std::vector<Array>& arrays) {
  int64_t bytes = 0;
  for (const Array& array : arrays)
    bytes = SaturatingAdd(bytes, planner::DecodedCopy::BytesOf(array.node()));
  return bytes;
}

class ComputeHandler final : public TypedHandler<v1::ComputeRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    return Done(CheckHeaderPlace(attachments_.has_header(), true));
  }

 private:
  absl::StatusOr<Step> Handle(const v1::ComputeRequest& request,
                              const proto::Payloads& payloads) override {
    if (attachments_.Takes(request)) return attachments_.Receive(request, payloads);
    TENFOLD_RETURN_IF_ERROR(attachments_.EndWithHeader(request, payloads));
    if (request.header().report_progress()) ReportProgressAs<v1::ComputeResponse>(scope_);
    return Step{0, Lane::kBulk, [&, this] { return Prepare(request.header(), payloads); }};
  }

  absl::StatusOr<Step> Prepare(const v1::ComputeRequest::Header& header,
                               const proto::Payloads& payloads) {
    Opener opener(scope_, payloads);
    TENFOLD_RETURN_IF_ERROR(attachments_.HandTo(opener));
    if (header.with_coordinates()) opener.ExpectCoordinates();
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<OpenedArray> outputs,
                             OpenOutputs(opener, header, ""));
    std::vector<Array> arrays;
    int64_t elements = 0;
    for (const OpenedArray& output : outputs) {
      arrays.push_back(output.array);
      elements = SaturatingAdd(elements, ElementCount(output.array.shape()));
      v1::StatResponse& type = *types_.add_outputs() = EncodeStat(output);
      if (header.with_coordinates())
        TENFOLD_RETURN_IF_ERROR(AddCoordinates(AxesOf(output), scope_.memory, type));
    }
    // The choice must not depend on whether there is a cache: the two ways cut other blocks, so
    // inexact ops may differ in their last bits.
    const bool is_summary = opener.names_a_file() && elements <= scope_.elements / 2 &&
                            ResultBytesOf(arrays) <=
                                std::min(kMostSummaryBytes, scope_.caller.limits.working_bytes / 8);
    scope_.elements = SaturatingAdd(scope_.elements, elements);
    if (!scope_.send_now) return Whole(arrays, header.wrap());
    return is_summary ? Summary(arrays, header.wrap()) : Streaming(arrays, header.wrap());
  }

  // A result that is small beside the files it comes from is finished first, so it can be cached.
  absl::StatusOr<Step> Summary(const std::vector<Array>& arrays, bool wrap) {
    computation_.emplace(arrays, scope_.ContextFor(Lane::kBulk), wrap);
    const int64_t working = computation_->working_bytes();
    const auto run = [this, working]() -> absl::StatusOr<Step> {
      std::vector<Array> finished;
      for (const absl::StatusOr<Result>& result : std::move(*computation_).Run()) {
        TENFOLD_RETURN_IF_ERROR(result.status());
        finished.emplace_back(
            graph::Masked(graph::Leaf(result->outputs[0].values.view()),
                          result->missing ? graph::Leaf(result->missing->view()) : nullptr));
      }
      scope_.memory.Release(working);
      return Streaming(finished, /*wrap=*/false);
    };
    return Step{SaturatingAdd(ResultBytesOf(arrays), working), Lane::kBulk, run};
  }

  // Each block leaves as it is finished.
  absl::StatusOr<Step> Streaming(const std::vector<Array>& arrays, bool wrap) {
    std::vector<engine::Outlet> outlets;
    for (const Array& array : arrays) {
      const auto take = [this, output = static_cast<int>(outlets.size()),
                         dtype = array.dtype()](const engine::Piece& piece) {
        return scope_.send_now(EncodeBlock(output, dtype, piece, piece.owner));
      };
      outlets.push_back(
          {engine::WithPlaceholders(array), take, /*take_bytes=*/0, /*is_queued=*/true});
    }
    outflow_.emplace(std::move(outlets), scope_.ContextFor(Lane::kBulk), wrap);
    const int64_t unread = std::min(kUnreadBytes, ResultBytesOf(arrays));
    return Step{
        SaturatingAdd(outflow_->working_bytes(), unread), Lane::kBulk,
        [this, arrays]() -> absl::StatusOr<Step> {
          TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads(arrays));
          TENFOLD_RETURN_IF_ERROR(
              scope_.send_now({std::make_unique<v1::ComputeResponse>(std::move(types_))}));
          return Done(std::move(*outflow_).Run([this] { scope_.await_reader(kUnreadBytes); }));
        }};
  }

  // Each output is one block, which is computed in the memory that the caller will own.
  absl::StatusOr<Step> Whole(const std::vector<Array>& arrays, bool wrap) {
    const int64_t bytes = ResultBytesOf(arrays);
    TENFOLD_RETURN_IF_ERROR(
        ReplyBytes(scope_.resources.limits, bytes, ReplyForm::kPieces, "outputs").status());
    // They go first, so that a receiver that has no room for such a result can refuse it now.
    TENFOLD_RETURN_IF_ERROR(Send(scope_, std::move(types_)));
    computation_.emplace(arrays, scope_.ContextFor(Lane::kBulk), wrap);
    return Step{SaturatingAdd(bytes, computation_->working_bytes()), Lane::kBulk,
                [this] { return Done(SendWhole(std::move(*computation_).Run())); }};
  }

  absl::Status SendWhole(const std::vector<absl::StatusOr<Result>>& results) {
    for (const absl::StatusOr<Result>& result : results) TENFOLD_RETURN_IF_ERROR(result.status());
    for (int output = 0; output < std::ssize(results); ++output) {
      const Tensor& values = results[output]->outputs[0].values;
      const Tensor marks = results[output]->missing.value_or(Tensor());
      if (values.size() == 0) continue;
      engine::Piece whole = {{Dims(values.shape().size(), 0), values.shape()},
                             values.bytes(),
                             {},
                             values.view().bytes};
      if (marks.size() > 0 && std::memchr(marks.bytes().data(), 1, marks.bytes().size()) != nullptr)
        whole.missing = marks.bytes();
      TENFOLD_RETURN_IF_ERROR(
          scope_.send(EncodeBlock(output, values.dtype(), whole, marks.view().bytes)));
    }
    return absl::OkStatus();
  }

  Attachments attachments_;
  v1::ComputeResponse types_;
  std::optional<engine::Outflow> outflow_;
  std::optional<reuse::CachedComputation> computation_;
};

}  // namespace

absl::StatusOr<std::vector<OpenedArray>> OpenOutputs(Opener& opener,
                                                     const v1::ComputeRequest::Header& header,
                                                     const std::string& prefix) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(header.outputs_size(), kMaxGraphNodes, prefix + "outputs"));
  TENFOLD_RETURN_IF_ERROR(opener.scope().memory.GrowNow(header.outputs_size() * kBytesPerOutput));
  const auto field_of = [&](size_t output) {
    return absl::StrCat(prefix, "outputs[", output, "].node");
  };
  std::vector<int> positions;
  for (const v1::ComputeRequest::Output& output : header.outputs()) {
    if (output.node() < 0 || output.node() >= header.graph().nodes_size()) {
      return InvalidField(field_of(positions.size()),
                          absl::StrCat(output.node(), " is not the position of a node"));
    }
    positions.push_back(output.node());
  }
  TENFOLD_ASSIGN_OR_RETURN(std::vector<OpenedArray> outputs,
                           opener.OpenGraph(header.graph(), prefix + "graph", positions));
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (outputs[output].logical_type.is_text())
      return InvalidField(field_of(output), "it holds text, which only Read gives");
    TENFOLD_RETURN_IF_ERROR(opener.CheckWork(outputs[output].array.shape(), field_of(output)));
  }
  opener.scope().op = "multiple";
  return outputs;
}

std::unique_ptr<Handler> MakeComputeHandler(CallScope& scope) {
  return std::make_unique<ComputeHandler>(scope);
}

}  // namespace tenfold::server
