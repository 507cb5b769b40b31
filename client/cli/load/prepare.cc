#include "client/cli/load/prepare.h"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <random>
#include <tuple>

#include "absl/strings/str_format.h"
#include "client/cli/load/known_answer.h"
#include "client/cli/load/known_order.h"
#include "tenfold/core/io/npy.h"

namespace tenfold::cli {
namespace {

constexpr Seconds kSetUpTimeout{10};

absl::StatusOr<Plan> PlanOf(const Workload& workload, const ReduceSpec& spec) {
  Roles roles;
  if (std::ranges::any_of(spec.ops, [](Op op) { return HasTrait(op, kPair); }))
    roles.second = workload.dtype;
  if (workload.has_weights) roles.weights = DType::kFloat32;
  if (workload.groups) roles.labels = DType::kInt32;
  TENFOLD_ASSIGN_OR_RETURN(Plan plan, MakePlan(spec, workload.dtype, workload.shape, roles));
  if (plan.labels && plan.group_size / *plan.labels < (plan.top ? plan.top->k : 1)) {
    return InvalidField("groups", "the reduced axes have too few elements for so many labels");
  }
  const auto is_quantile = [](Op op) { return FamilyOf(op) == OpFamily::kQuantile; };
  if (plan.weights && std::ranges::any_of(spec.ops, is_quantile)) {
    return InvalidField("weights", "there is no known answer for a weighted quantile");
  }
  const int64_t most = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  const int64_t count = ElementCount(workload.shape);
  // Sorting a group takes two copies of it, of eight bytes an element.
  const int64_t sorting = std::ranges::any_of(spec.ops, IsOrderStatistic) ? 16 : 0;
  const int64_t per_position = sorting + (plan.weights ? 4 : 0) + (plan.labels ? 4 : 0);
  const int64_t each = int64_t{SizeOf(workload.dtype)} * (plan.second ? 2 : 1);
  const int64_t room = (most - ResultBytes(plan)) / each;
  if (count == 0 || count > room || count + plan.group_size * per_position / each > room) {
    return InvalidField("shape",
                        absl::StrFormat("%s must have elements and, with its result, fit in "
                                        "half of this machine's memory (%d bytes)",
                                        FormatShape(workload.shape), most));
  }
  return plan;
}

}  // namespace

CallOptions CallWithin(Seconds timeout) {
  return {.timeout = duration_cast<std::chrono::nanoseconds>(timeout)};
}

absl::StatusOr<Connections> OpenConnections(const std::string& target, const ClientOptions& options,
                                            int count) {
  Connections connections;
  for (int i = 0; i < count; ++i) {
    TENFOLD_ASSIGN_OR_RETURN(Client client, Client::Connect(target, options));
    // A server that is too busy to describe itself is still one to test.
    const absl::StatusOr<ServerInfo> server = client.Describe(CallWithin(kSetUpTimeout));
    if (!server.ok() && !RetryHint(server.status())) return server.status();
    if (server.ok()) connections.server_version = server->version;
    connections.clients.push_back(std::move(client));
  }
  return connections;
}

Replies Prepared::Send(const Client& client, const CallOptions& call) const {
  Replies replies;
  if (!is_batch) {
    replies.push_back(client.Reduce(reductions[0], call));
  } else if (absl::StatusOr<Replies> batch = client.ReduceMany(reductions, call); batch.ok()) {
    replies = *std::move(batch);
  } else {
    replies.emplace_back(batch.status());
  }
  return replies;
}

PlacedInputs::~PlacedInputs() {
  // One that cannot be deleted expires.
  for (const auto& [client, handle] : stored_) {
    client.Delete(handle, CallWithin(kSetUpTimeout)).IgnoreError();
  }
  for (const std::string& path : files_) unlink(path.c_str());
}

absl::StatusOr<Source> PlacedInputs::Place(const Tensor& tensor, const Workload& workload,
                                           const Client& client) {
  if (workload.input == InputMode::kStored) {
    const CallOptions call = CallWithin(std::max(workload.timeout, kSetUpTimeout));
    TENFOLD_ASSIGN_OR_RETURN(const Handle handle, client.Put(tensor.view(), call));
    stored_.emplace_back(client, handle);
    return Source(handle);
  }
  if (workload.input != InputMode::kFile) return Source(tensor.view());

  if (data_root_.empty()) return InvalidField("input", "a file needs --data-root");
  if (tensor.dtype() == DType::kBfloat16) {
    return InvalidField("input", "a .npy file cannot hold bfloat16");
  }
  std::random_device random;
  const std::string name = absl::StrFormat("tenfold-load-%08x%08x.npy", random(), random());
  TENFOLD_RETURN_IF_ERROR(WriteNpy(files_.emplace_back(data_root_ + "/" + name), tensor.view()));
  return Source(ServerFile{.path = name});
}

absl::StatusOr<Prepared> Prepare(const std::string& target, const ClientOptions& options,
                                 const Workload& workload, int connections, PlacedInputs& placed) {
  Reduction reduction{.spec = {.ops = workload.ops, .axes = workload.axes}};
  reduction.spec.groups = workload.groups;
  ChooseOrderParameters(reduction.spec);
  TENFOLD_ASSIGN_OR_RETURN(const Plan plan, PlanOf(workload, reduction.spec));
  Prepared work{.is_batch = workload.batch.has_value(), .options = CallWithin(workload.timeout)};
  TENFOLD_ASSIGN_OR_RETURN(work.connections, OpenConnections(target, options, connections));
  const auto answer = std::make_shared<const KnownAnswer>(plan);
  work.is_right = [answer](const Result& result) { return answer->Matches(result); };
  work.input_bytes = std::ssize(answer->input().bytes()) * (answer->second() ? 2 : 1);
  if (workload.input == InputMode::kUnary) work.options.transport = Transport::kUnary;
  if (workload.input == InputMode::kStream) work.options.transport = Transport::kStream;
  const Client& client = work.connections.clients[0];
  TENFOLD_ASSIGN_OR_RETURN(reduction.source, placed.Place(answer->input(), workload, client));
  for (const auto& [tensor, source] : {std::tie(answer->second(), reduction.second),
                                       std::tie(answer->weights(), reduction.weights),
                                       std::tie(answer->labels(), reduction.labels)}) {
    if (!tensor) continue;
    TENFOLD_ASSIGN_OR_RETURN(source, placed.Place(*tensor, workload, client));
  }
  work.reductions.assign(workload.batch.value_or(1), reduction);
  return work;
}

}  // namespace tenfold::cli
