#include "tenfold/proto/rpc/buffer.h"

#include <memory>
#include <utility>
#include <vector>

namespace tenfold::proto {
namespace {

grpc::Slice SharingSlice(const SharedBytes& bytes) {
  return {const_cast<std::byte*>(bytes->InPlace(0, bytes->size())),
          static_cast<size_t>(bytes->size()),
          [](void* held) { delete static_cast<SharedBytes*>(held); }, new SharedBytes(bytes)};
}

}  // namespace

WireBytes FromBuffer(const grpc::ByteBuffer& buffer) {
  const auto slices = std::make_shared<std::vector<grpc::Slice>>();
  WireBytes bytes{.owner = slices};
  if (!buffer.Dump(slices.get()).ok()) return bytes;  // Nothing was ever put in it.
  for (const grpc::Slice& slice : *slices) {
    bytes.pieces.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
  return bytes;
}

absl::StatusOr<grpc::ByteBuffer> JoinMessage(const google::protobuf::Message& message,
                                             const Payloads& payloads) {
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<SharedBytes> pieces, JoinPieces(message, payloads));
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (const SharedBytes& piece : pieces) slices.push_back(SharingSlice(piece));
  return grpc::ByteBuffer(slices.data(), slices.size());
}

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  const grpc::Slice slice = SharingSlice(ShareText(message.SerializeAsString()));
  return {&slice, 1};
}

}  // namespace tenfold::proto
