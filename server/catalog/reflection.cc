#include <set>

#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/duration.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "server/catalog/standard_handlers.h"
#include "server/methods/typed_handler.h"
#include "tenfold/v1/errors.pb.h"

namespace tenfold::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

// The error details under the names that they travel by. They have a pool of their own, because a
// second google.rpc in the generated pool would abort a program that links googleapis.
const DescriptorPool& ErrorDetailsPool() {
  static const DescriptorPool* const pool = [] {
    auto* const built = new DescriptorPool();
    google::protobuf::FileDescriptorProto duration;
    google::protobuf::Duration::descriptor()->file()->CopyTo(&duration);
    built->BuildFile(duration);

    google::protobuf::FileDescriptorProto details;
    details.set_name("google/rpc/error_details.proto");
    details.set_package("google.rpc");
    details.set_syntax("proto3");
    details.add_dependency(duration.name());
    const auto add = [&](const google::protobuf::Descriptor& own, const char* first_field_type) {
      own.CopyTo(details.add_message_type());
      details.mutable_message_type()->rbegin()->mutable_field(0)->set_type_name(first_field_type);
    };
    add(*v1::BadRequest::descriptor(), ".google.rpc.BadRequest.FieldViolation");
    add(*v1::RetryInfo::descriptor(), ".google.protobuf.Duration");
    built->BuildFile(details);
    return built;
  }();
  return *pool;
}

const FileDescriptor* FindFile(const DescriptorPool& pool, const ServerReflectionRequest& request) {
  if (request.has_file_by_filename()) return pool.FindFileByName(request.file_by_filename());
  if (!request.has_file_containing_symbol()) return nullptr;
  return pool.FindFileContainingSymbol(request.file_containing_symbol());
}

// gRPC's own reflection service would run outside the gate: without credentials or admission, and
// on a thread for each stream.
class ReflectionHandler final : public TypedHandler<ServerReflectionRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const ServerReflectionRequest& request,
                              const proto::Payloads&) override {
    return Step{0, Lane::kQuick, [this, request] {
                  proto::Payloads payloads;
                  ServerReflectionResponse reply = Answer(request, payloads);
                  return Reply(std::move(reply), std::move(payloads));
                }};
  }

  static ServerReflectionResponse Answer(const ServerReflectionRequest& request,
                                         proto::Payloads& payloads) {
    const DescriptorPool& pool = *DescriptorPool::generated_pool();
    ServerReflectionResponse reply;
    reply.set_valid_host(request.host());
    *reply.mutable_original_request() = request;
    const FileDescriptor* file = FindFile(pool, request);
    if (file == nullptr) file = FindFile(ErrorDetailsPool(), request);

    if (file != nullptr) {
      std::set<const FileDescriptor*> sent;
      AddWithImports(*file, sent, reply, payloads);
    } else if (request.has_list_services()) {
      for (const char* name :
           {kService, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"}) {
        reply.mutable_list_services_response()->add_service()->set_name(name);
      }
    } else if (const std::string& type = request.all_extension_numbers_of_type();
               pool.FindMessageTypeByName(type) != nullptr) {
      reply.mutable_all_extension_numbers_response()->set_base_type_name(type);  // There are none.
    } else {
      reply.mutable_error_response()->set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
      reply.mutable_error_response()->set_error_message(
          "there is no such file, symbol or extension");
    }
    return reply;
  }

  static void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& sent,
                             ServerReflectionResponse& reply, proto::Payloads& payloads) {
    if (!sent.insert(&file).second) return;
    google::protobuf::FileDescriptorProto encoded;
    file.CopyTo(&encoded);
    file.CopyJsonNameTo(&encoded);
    reply.mutable_file_descriptor_response()->add_file_descriptor_proto(
        payloads.Add(proto::ShareText(encoded.SerializeAsString())));
    for (int i = 0; i < file.dependency_count(); ++i)
      AddWithImports(*file.dependency(i), sent, reply, payloads);
  }
};

}  // namespace

std::unique_ptr<Handler> MakeReflectionHandler(CallScope& scope) {
  return std::make_unique<ReflectionHandler>(scope);
}

}  // namespace tenfold::server
