// Put, Stat and Delete.
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/methods/handlers.h"
#include "server/methods/request.h"
#include "server/methods/typed_handler.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// The memory goes first, and then its claims on the store and the budget.
struct StoredBuffer {
  std::shared_ptr<const void> charge;
  std::shared_ptr<const void> reservation;
  Tensor bytes;
};

class PutHandler final : public TypedHandler<v1::PutRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    if (buffer_ == nullptr) return CheckHeaderPlace(false, true);
    if (received_ < layout_.buffer_bytes) {
      return InvalidField("data",
                          absl::StrCat("the stream ended after ", received_, " of the ",
                                       layout_.buffer_bytes, " bytes that its header declares"));
    }
    buffer_->charge = scope_.memory.TransferToStore(charged_bytes());
    const std::span<const std::byte> bytes = buffer_->bytes.bytes();
    v1::PutResponse reply;
    reply.set_handle(
        scope_.resources.store.Add({layout_.layout, MemorySource(bytes, std::move(buffer_))}));
    scope_.undo = [&store = scope_.resources.store, handle = reply.handle()] {
      store.Delete(handle, "handle").IgnoreError();
    };
    return Reply(reply);
  }

 private:
  [[nodiscard]] int64_t charged_bytes() const {
    return layout_.buffer_bytes + TensorStore::kEntryBytes;
  }

  absl::StatusOr<Step> Handle(const v1::PutRequest& request,
                              const proto::Payloads& payloads) override {
    TENFOLD_RETURN_IF_ERROR(CheckHeaderPlace(request.has_header(), buffer_ == nullptr));
    const SharedBytes data = payloads.Get(request.data());
    if (!request.has_header()) return Append(data);

    const v1::PutRequest::Header& header = request.header();
    const auto declared =
        header.has_buffer_bytes() ? std::optional(header.buffer_bytes()) : std::nullopt;
    TENFOLD_ASSIGN_OR_RETURN(layout_, proto::DecodeLayout(header.tensor(), declared, "tensor"));
    scope_.dtype = NameOf(layout_.layout.dtype);
    buffer_ = std::make_shared<StoredBuffer>();
    TENFOLD_ASSIGN_OR_RETURN(buffer_->reservation,
                             scope_.resources.store.Reserve(layout_.buffer_bytes));
    return Step{charged_bytes(), Lane::kInline, [this, data] {
                  buffer_->bytes = Tensor(DType::kUint8, {layout_.buffer_bytes});
                  return Append(data);
                }};
  }

  absl::StatusOr<Step> Append(const SharedBytes& data) {
    if (data->size() > layout_.buffer_bytes - received_) {
      return InvalidField("data",
                          absl::StrCat("the stream is longer than the ", layout_.buffer_bytes,
                                       " bytes that its header declares"));
    }
    if (data->size() == 0) return Step{};
    const std::span<std::byte> target =
        buffer_->bytes.mutable_bytes().subspan(received_, data->size());
    received_ += data->size();
    return Step{0, LaneFor(data->size() / 4), [data, target]() -> absl::StatusOr<Step> {
                  TENFOLD_RETURN_IF_ERROR(data->CopyTo(0, target));
                  return Step{};
                }};
  }

  proto::BufferLayout layout_;
  std::shared_ptr<StoredBuffer> buffer_;
  int64_t received_ = 0;
};

class StatHandler final : public TypedHandler<v1::StatRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::StatRequest& request, const proto::Payloads&) override {
    Resources& resources = scope_.resources;
    if (request.has_handle()) return Describe(resources.store.Find(request.handle(), "handle"));
    if (!request.has_file())
      return InvalidField("handle", "there is no tensor; set handle or file");
    TENFOLD_ASSIGN_OR_RETURN(const Operand::File file,
                             DecodeFile(resources, request.file(), "file"));
    return Opening(true, [this, &resources, file] {
      return Describe(resources.data_root->OpenTensor(file.path, file.selection, "file"));
    });
  }

  absl::StatusOr<Step> Describe(const absl::StatusOr<TensorView>& tensor) {
    TENFOLD_RETURN_IF_ERROR(tensor.status());
    v1::StatResponse reply;
    reply.set_dtype(proto::EncodeDType(tensor->layout.dtype));
    proto::EncodeDims(tensor->layout.shape, *reply.mutable_shape());
    return Reply(reply);
  }
};

class DeleteHandler final : public TypedHandler<v1::DeleteRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::DeleteRequest& request, const proto::Payloads&) override {
    return Step{0, Lane::kQuick, [this, handle = request.handle()]() -> absl::StatusOr<Step> {
                  TENFOLD_RETURN_IF_ERROR(scope_.resources.store.Delete(handle, "handle"));
                  return Reply(v1::DeleteResponse());
                }};
  }
};

}  // namespace

std::unique_ptr<Handler> MakePutHandler(CallScope& scope) {
  return std::make_unique<PutHandler>(scope);
}

std::unique_ptr<Handler> MakeStatHandler(CallScope& scope) {
  return std::make_unique<StatHandler>(scope);
}

std::unique_ptr<Handler> MakeDeleteHandler(CallScope& scope) {
  return std::make_unique<DeleteHandler>(scope);
}

}  // namespace tenfold::server
