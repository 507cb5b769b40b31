// The calls that store, describe and read what is beside the server.
#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/streams.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::client_internal {
namespace {

absl::StatusOr<Handle> PutWithin(const Call& call, const Source& source, const Source* mask,
                                 int64_t limit) {
  v1::PutRequest first;
  v1::PutRequest::Header& header = *first.mutable_header();
  Packer packer(call);
  std::optional<Payload> data;
  TENFOLD_ASSIGN_OR_RETURN(const auto local, LocalView(source, {}, "tensor"));
  if (local) {
    data = Payload::Of(*local);
    *header.mutable_tensor() = EncodeLayout(*data);
    header.set_buffer_bytes(data->byte_count());
  } else {
    TENFOLD_RETURN_IF_ERROR(packer.Describe(source, {}, "operand", *header.mutable_operand()));
  }
  if (mask != nullptr)
    TENFOLD_RETURN_IF_ERROR(packer.Describe(*mask, {}, "mask", *header.mutable_mask()));
  TENFOLD_ASSIGN_OR_RETURN(const int64_t first_bytes, packer.Attach(first, limit));

  Handle handle;
  const auto receive = [&](const proto::Parcel& reply) {
    handle.id = static_cast<const v1::PutResponse&>(*reply.message).handle();
    return absl::OkStatus();
  };
  const Upload<v1::PutRequest> upload{first,   packer, first_bytes, data ? &*data : nullptr,
                                      nullptr, limit};
  absl::Status status = call.Retrying([&] {
    return upload.Send(call, {"Put", /*pinned=*/true},
                       {v1::PutResponse::default_instance(), receive});
  });
  status.Update(packer.CheckUnchanged());
  if (local) status.Update(local->bytes->CheckUnchanged());
  if (status.ok()) return handle;
  if (!handle.id.empty()) Discard(call, handle);
  return status;
}

absl::StatusOr<Result> ReadWithin(const Call& call, const Source& source, bool distinct,
                                  int64_t limit) {
  v1::ReadRequest request;
  request.set_distinct(distinct);
  Packer packer(call);
  TENFOLD_RETURN_IF_ERROR(packer.Describe(source, {}, "operand", *request.mutable_operand()));
  TENFOLD_ASSIGN_OR_RETURN(const int64_t bytes, packer.Attach(request, limit));
  auto outcome = ReadPieces(call, [&](const Replies& replies) {
    return Upload<v1::ReadRequest>{request, packer, bytes}.Send(call, {"Read", packer.pinned()},
                                                                replies);
  });
  TENFOLD_RETURN_IF_ERROR(packer.CheckUnchanged());
  return Expect<Result>(std::move(outcome));
}

}  // namespace

absl::StatusOr<Handle> Put(const Call& call, const Source& source, const Source* mask) {
  return WithinMessageLimit(call,
                            [&](int64_t limit) { return PutWithin(call, source, mask, limit); });
}

absl::Status Delete(const Call& call, const Handle& handle) {
  v1::DeleteRequest request;
  request.set_handle(handle.id);
  v1::DeleteResponse response;
  return call.Unary({"Delete", /*pinned=*/true}, request, {}, response).status();
}

// What cannot be deleted expires.
void Discard(const Call& call, const Handle& handle) {
  const CallOptions brief{.timeout = std::chrono::seconds(2)};
  Delete({call.connection(), brief}, handle).IgnoreError();
}

absl::StatusOr<Elements> Read(const Call& call, const Source& source, bool distinct) {
  TENFOLD_ASSIGN_OR_RETURN(Result result, WithinMessageLimit(call, [&](int64_t limit) {
                             return ReadWithin(call, source, distinct, limit);
                           }));
  Output& read = result.outputs[0];
  return Elements{std::move(read.values), std::move(result.missing), std::move(read.logical_type),
                  std::move(read.indices)};
}

absl::StatusOr<TensorInfo> DecodeInfo(const v1::StatResponse& stat) {
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype, proto::DecodeDType(stat.dtype(), "dtype"));
  TensorInfo info{.dtype = dtype,
                  .shape = proto::DecodeDims(stat.shape()),
                  .dims = {stat.dims().begin(), stat.dims().end()},
                  .attrs_json = stat.attrs_json(),
                  .chunks = proto::DecodeDims(stat.chunks()),
                  .may_miss = stat.may_miss(),
                  .version = stat.version(),
                  .logical_type = stat.logical_type(),
                  .stored_dtype = stat.stored_dtype()};
  TENFOLD_RETURN_IF_ERROR(CheckShape(info.shape, "shape"));
  for (const v1::Coordinate& given : stat.coordinates()) {
    const auto& text = given.dates().empty() ? given.text() : given.dates();
    AxisLabels& labels = info.coordinates.emplace_back(AxisLabels{
        given.axis(), std::nullopt, {text.begin(), text.end()}, given.units(), given.calendar()});
    if (!given.has_numbers()) continue;
    TENFOLD_ASSIGN_OR_RETURN(labels.numbers,
                             proto::DecodeOwnedTensor(given.numbers(), nullptr, "coordinates"));
  }
  if (info.dims.empty() || info.dims.size() == info.shape.size()) return info;
  return absl::DataLossError("the reply names more or fewer axes than the tensor has");
}

absl::StatusOr<FolderContents> Browse(const Call& call, const std::string& path) {
  v1::BrowseRequest request;
  request.set_path(path);
  FolderContents contents;
  do {
    v1::BrowseResponse response;
    TENFOLD_RETURN_IF_ERROR(call.Unary({"Browse"}, request, {}, response).status());
    for (const v1::BrowseResponse::Entry& entry : response.entries()) {
      contents.entries.push_back({entry.name(), entry.path(), entry.is_folder()});
    }
    contents.is_dataset = response.is_dataset();
    request.set_after(response.next());
  } while (!request.after().empty());
  return contents;
}

absl::StatusOr<FileContents> List(const Call& call, const ServerFile& file) {
  v1::ListRequest request;
  EncodeFile(file, *request.mutable_file());
  v1::ListResponse response;
  TENFOLD_RETURN_IF_ERROR(call.Unary({"List"}, request, {}, response).status());
  FileContents contents{.attrs_json = response.attrs_json(),
                        .paths = {response.paths().begin(), response.paths().end()}};
  for (const v1::ListResponse::Entry& entry : response.entries()) {
    contents.entries.push_back({entry.name(), entry.has_stat()
                                                  ? DecodeInfo(entry.stat())
                                                  : absl::InvalidArgumentError(entry.refusal())});
  }
  for (const v1::ListResponse::Skipped& skipped : response.skipped()) {
    contents.skipped.push_back({skipped.name(), skipped.type()});
  }
  return contents;
}

absl::StatusOr<ServerInfo> Describe(const Call& call) {
  v1::DescribeResponse server;
  TENFOLD_RETURN_IF_ERROR(call.Unary({"Describe"}, v1::DescribeRequest(), {}, server).status());
  const v1::Limits& limits = server.limits();
  if (limits.max_message_bytes() > 0)
    call.connection().max_message_bytes = limits.max_message_bytes();
  return ServerInfo{.version = server.version(),
                    .simd_target = server.simd_target(),
                    .threads = server.threads(),
                    .files_enabled = server.files_enabled(),
                    .max_message_bytes = limits.max_message_bytes(),
                    .max_metadata_bytes = limits.max_metadata_bytes(),
                    .max_result_bytes = limits.max_result_bytes(),
                    .max_expanded_elements = limits.max_expanded_elements(),
                    .max_rank = limits.max_rank(),
                    .max_inference_nodes = limits.max_inference_nodes(),
                    .memory_limit_bytes = limits.memory_limit_bytes(),
                    .store_idle_seconds = limits.store_idle_seconds()};
}

}  // namespace tenfold::client_internal
