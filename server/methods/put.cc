// Put.
#include <utility>

#include "server/methods/blocking.h"
#include "server/methods/pairing.h"
#include "server/methods/read.h"
#include "server/methods/reduction.h"
#include "server/methods/typed_handler.h"
#include "server/methods/upload.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// The memory goes first, and then its claims on the store and the budget.
struct StoredMemory {
  std::shared_ptr<const void> charge;
  std::shared_ptr<const void> room;
  std::vector<SharedBytes> buffers;
};

// Makes `view` keep the claims alive along with its bytes.
void TieTo(const std::shared_ptr<StoredMemory>& memory, TensorView& view) {
  const SharedBytes& bytes = memory->buffers.emplace_back(view.bytes);
  view.bytes = MemorySource(std::span(bytes->InPlace(0, bytes->size()), bytes->size()), memory);
}

// Where a mask is itself missing, so is the element.
TensorView MaskFrom(Result& read) {
  const std::span<std::byte> marks = read.outputs[0].values.mutable_bytes();
  for (size_t i = 0; read.missing && i < marks.size(); ++i) marks[i] |= read.missing->bytes()[i];
  return read.outputs[0].values.view();
}

class PutHandler final : public TypedHandler<v1::PutRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    if (!room_) return CheckHeaderPlace(false, true);
    if (upload_) {
      TENFOLD_ASSIGN_OR_RETURN(tensor_.values.bytes, upload_->Finish());
    }
    const auto memory = std::make_shared<StoredMemory>();
    memory->charge = scope_.memory.TransferToStore(bytes_ + TensorStore::kEntryBytes);
    memory->room = std::exchange(room_, std::nullopt)->kept;
    TieTo(memory, tensor_.values);
    if (tensor_.mask) TieTo(memory, *tensor_.mask);
    upload_.reset();

    v1::PutResponse reply;
    reply.set_handle(scope_.resources.store.Add(scope_.caller.name, std::move(tensor_)));
    scope_.undo = [&scope = scope_, handle = reply.handle()] {
      scope.resources.store.Delete(scope.caller.name, handle, "handle").IgnoreError();
    };
    return Reply(std::move(reply));
  }

 private:
  using Header = v1::PutRequest::Header;

  absl::StatusOr<Step> Handle(const v1::PutRequest& request,
                              const proto::Payloads& payloads) override {
    TENFOLD_RETURN_IF_ERROR(CheckHeaderPlace(request.has_header(), !room_));
    const SharedBytes data = payloads.Get(request.data());
    if (!request.has_header()) return Append(data);

    const Header& header = request.header();
    return Preparing(
        MayBlock(header.operand()) || MayBlock(header.mask()),
        [&, this, data]() -> absl::StatusOr<Step> {
          Opener opener(scope_, payloads);
          TENFOLD_ASSIGN_OR_RETURN(const Job<Result> reading, Start(opener, header));
          bytes_ = SaturatingAdd(bytes_, reading.cost.reply_bytes);
          const Caller& caller = scope_.caller;
          TENFOLD_ASSIGN_OR_RETURN(
              room_, scope_.resources.store.Reserve(caller.name, bytes_, caller.quota.store_bytes));
          const int64_t memory =
              SaturatingAdd(bytes_ + TensorStore::kEntryBytes, reading.cost.working_bytes);
          return Step{memory, reading.cost.lane(), [=, this]() -> absl::StatusOr<Step> {
                        TENFOLD_RETURN_IF_ERROR(Allocate(reading));
                        return Append(data);
                      }};
        });
  }

  // Validates the header. Gives the job that reads its operand, or else its mask if it has one.
  absl::StatusOr<Job<Result>> Start(Opener& opener, const Header& header) {
    Array values;
    Axes axes;
    if (header.has_operand()) {
      if (header.has_tensor() || header.has_buffer_bytes()) {
        return InvalidField("operand",
                            "tensor or buffer_bytes is set too; nothing follows an operand");
      }
      TENFOLD_ASSIGN_OR_RETURN(OpenedArray opened, opener.Open(header.operand(), "operand."));
      if (opened.logical_type.is_text()) return CheckIsNumber(opened.logical_type, "operand");
      values = opened.array;
      axes = AxesOf(opened);
      tensor_ = {.dims = std::move(opened.dims),
                 .attrs_json = std::move(opened.attrs_json),
                 .logical_type = std::move(opened.logical_type)};
      bytes_ = std::ssize(tensor_.attrs_json);
      for (const std::string& name : tensor_.dims) bytes_ += std::ssize(name);
      for (const source::AxisCoordinate& axis : opened.coordinates) {
        TENFOLD_ASSIGN_OR_RETURN(const source::SharedCoordinate coordinate, axis.Get());
        tensor_.coordinates.push_back(coordinate);
        bytes_ += coordinate != nullptr ? coordinate->held_bytes() : 0;
      }
    } else {
      const auto declared =
          header.has_buffer_bytes() ? std::optional(header.buffer_bytes()) : std::nullopt;
      TENFOLD_ASSIGN_OR_RETURN(const proto::BufferLayout buffer,
                               proto::DecodeLayout(header.tensor(), declared, "tensor"));
      TENFOLD_ASSIGN_OR_RETURN(tensor_.logical_type,
                               proto::DecodeLogicalType(header.tensor(), "tensor"));
      values = Placeholder(buffer.layout.dtype, buffer.layout.shape);
      tensor_.values.layout = buffer.layout;
      upload_bytes_ = bytes_ = buffer.buffer_bytes;
    }
    scope_.Label({}, values.dtype());

    if (header.has_mask()) {
      TENFOLD_ASSIGN_OR_RETURN(const OpenedArray opened, opener.Open(header.mask(), "mask."));
      TENFOLD_ASSIGN_OR_RETURN(const Array mask, PairWith(axes, opened, "mask"));
      TENFOLD_ASSIGN_OR_RETURN(values, WithMask(values, mask, "mask"));
      if (upload_bytes_) return ReadingJob(opener, mask, "mask");
    }
    if (upload_bytes_) return Job<Result>();
    return ReadingJob(opener, values, "operand");
  }

  absl::Status Allocate(const Job<Result>& reading) {
    if (upload_bytes_) upload_.emplace(*upload_bytes_, "data");
    if (!reading.run) return absl::OkStatus();
    proto::Payloads none;
    TENFOLD_ASSIGN_OR_RETURN(Result read, reading.run(none));
    if (upload_) {
      tensor_.mask = MaskFrom(read);
    } else {
      tensor_.values = read.outputs[0].values.view();
      if (read.missing) tensor_.mask = read.missing->view();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Step> Append(const SharedBytes& data) {
    if (data->size() == 0) return Step{};
    if (!upload_) return InvalidField("data", "bytes may follow only a header that has a `tensor`");
    return Step{0, Upload::LaneToCopy(data->size()),
                [this, data] { return Done(upload_->Append(*data)); }};
  }

  std::optional<TensorStore::Room> room_;
  int64_t bytes_ = 0;
  std::optional<int64_t> upload_bytes_;  // Set if a buffer follows the header.
  std::optional<Upload> upload_;
  HeldTensor tensor_;
};

}  // namespace

std::unique_ptr<Handler> MakePutHandler(CallScope& scope) {
  return std::make_unique<PutHandler>(scope);
}

}  // namespace tenfold::server
