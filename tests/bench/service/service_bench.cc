// Measures calls end to end on loopback, and prints one JSON object. Contenders take turns, every
// result is checked, and each figure is a median.
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tenfold/client/client.h"
#include "tenfold/v1/tenfold.grpc.pb.h"
#include "tests/bench/service/server_process.h"
#include "tests/bench/service/sources.h"

namespace tenfold::bench {
namespace {

using Json = nlohmann::ordered_json;
using Contender = std::function<absl::Status()>;

// Each contender's median seconds. A turn is `calls` calls, and the first round only warms up.
absl::StatusOr<std::vector<double>> Race(const std::vector<Contender>& contenders, int rounds,
                                         int calls = 1) {
  std::vector<std::vector<double>> samples(contenders.size());
  for (int round = 0; round <= rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      for (int call = 0; call < calls; ++call) {
        const auto start = std::chrono::steady_clock::now();
        TENFOLD_RETURN_IF_ERROR(contenders[i]());
        const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        if (round > 0) samples[i].push_back(taken.count());
      }
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

absl::Status Check(double actual, double expected) {
  if (actual == expected) return absl::OkStatus();
  return absl::InternalError("got " + std::to_string(actual) + ", not " + std::to_string(expected));
}

double Rate(int64_t bytes, double seconds) { return static_cast<double>(bytes) / seconds / 1e9; }

// Multiples of 2^-15 below 1 in magnitude, so that a sum in double is exact.
template <typename T>
Tensor Noise(int64_t bytes) {
  Tensor tensor(DTypeOf<T>(), {bytes / static_cast<int64_t>(sizeof(T))});
  uint32_t state = 1;
  for (T& value : tensor.mutable_values<T>()) {
    state = state * 1664525 + 1013904223;
    value =
        std::is_integral_v<T> ? (state >> 16) % 255 : static_cast<int16_t>(state >> 16) * 0x1p-15;
  }
  return tensor;
}

double SumOf(const Tensor& tensor) {
  return std::accumulate(tensor.values<float>().begin(), tensor.values<float>().end(), 0.0);
}

Contender ThroughClient(const Client& client, const TensorView& tensor, Op op, double expected) {
  return [=] {
    TENFOLD_ASSIGN_OR_RETURN(const Result result, client.Reduce(tensor, {.ops = {op}}));
    return Check(result.outputs[0].values.DoubleAt(0), expected);
  };
}

// The seconds of a float32 sum through the client, and through stubs to the baseline.
absl::StatusOr<std::vector<double>> RaceBaseline(const Client& client,
                                                 v1::TenfoldService::Stub& stub, int64_t bytes,
                                                 int rounds, int calls) {
  const Tensor tensor = Noise<float>(bytes);
  const auto sum = static_cast<float>(SumOf(tensor));
  const Contender baseline = [&] {
    v1::ReduceRequest request;
    request.mutable_spec()->add_ops(v1::OP_SUM);
    request.mutable_tensor()->set_dtype(v1::DTYPE_FLOAT32);
    request.mutable_tensor()->add_shape(tensor.size());
    request.mutable_tensor()->mutable_data()->assign(
        reinterpret_cast<const char*>(tensor.bytes().data()), bytes);
    grpc::ClientContext context;
    v1::ReduceResponse response;
    const grpc::Status status = stub.Reduce(&context, request, &response);
    if (!status.ok()) return absl::InternalError("baseline: " + status.error_message());
    return Check(response.outputs(0).values().float_values(0), sum);
  };
  return Race({ThroughClient(client, tensor.view(), Op::kSum, sum), baseline}, rounds, calls);
}

absl::StatusOr<Json> RaceTcp(const Client& client, const TensorView& tensor, Op op, double expected,
                             int rounds) {
  const Contender copy = [&] { return CopyOverTcp(*tensor.bytes); };
  TENFOLD_ASSIGN_OR_RETURN(const auto seconds,
                           Race({ThroughClient(client, tensor, op, expected), copy}, rounds));
  const int64_t bytes = tensor.bytes->size();
  return Json{{"op", std::string(NameOf(op))},
              {"dtype", std::string(NameOf(tensor.layout.dtype))},
              {"elements", ElementCount(tensor.layout.shape)},
              {"seconds", seconds[0]},
              {"tenfold_gb_per_s", Rate(bytes, seconds[0])},
              {"tcp_gb_per_s", Rate(bytes, seconds[1])},
              {"fraction_of_tcp", seconds[1] / seconds[0]}};
}

absl::StatusOr<Json> StreamedSum(const Client& client) {
  constexpr int64_t kRepeats = 16;
  const Tensor period = Noise<float>(64 * kMiB);
  const int64_t tail_count = kMiB / SizeOf(DType::kFloat32);
  Tensor tail(DType::kFloat32, {tail_count});
  std::ranges::copy(period.values<float>().last(tail_count), tail.mutable_values<float>().begin());
  const TensorView tensor{Layout::RowMajor(DType::kFloat32, {kRepeats * period.size()}),
                          RepeatingSource(period, tail, kRepeats * 64 * kMiB)};
  return RaceTcp(client, tensor, Op::kSum, static_cast<float>(kRepeats * SumOf(period)), 9);
}

// On a server of its own, so that the peak is this stream's.
absl::StatusOr<Json> StreamedArgmax(int64_t bytes) {
  constexpr int64_t kFromEnd = 12'345;
  Tensor tail = Noise<uint8_t>(kMiB);
  tail.mutable_values<uint8_t>()[kMiB - kFromEnd] = 255;
  const TensorView tensor{Layout::RowMajor(DType::kUint8, {bytes}),
                          RepeatingSource(Noise<uint8_t>(64 * kMiB), tail, bytes)};
  const ServerProcess server(TENFOLD_SERVER);
  TENFOLD_ASSIGN_OR_RETURN(const Client client, Client::Connect(server.address()));
  TENFOLD_ASSIGN_OR_RETURN(
      Json json, RaceTcp(client, tensor, Op::kArgmax, static_cast<double>(bytes - kFromEnd), 3));
  json["server_peak_mib"] = server.PeakResidentKib() / 1024;
  return json;
}

absl::StatusOr<Json> Run(const std::vector<std::string>& only) {
  const auto wanted = [&](const char* name) {
    return only.empty() || std::ranges::count(only, name) > 0;
  };
  const ServerProcess server(TENFOLD_SERVER);
  const ServerProcess baseline(TENFOLD_BASELINE_SERVER);
  TENFOLD_ASSIGN_OR_RETURN(const Client client, Client::Connect(server.address()));
  grpc::ChannelArguments direct;
  direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  v1::TenfoldService::Stub stub(
      grpc::CreateCustomChannel(baseline.address(), grpc::InsecureChannelCredentials(), direct));

  Json json = Json::object();
  if (wanted("call_1_kib")) {
    TENFOLD_ASSIGN_OR_RETURN(const auto seconds, RaceBaseline(client, stub, 1024, 100, 50));
    json["call_1_kib"] = {{"tenfold_median_us", seconds[0] * 1e6},
                          {"baseline_median_us", seconds[1] * 1e6},
                          {"latency_ratio", seconds[0] / seconds[1]}};
  }
  if (wanted("call_64_mib")) {
    TENFOLD_ASSIGN_OR_RETURN(const auto seconds, RaceBaseline(client, stub, 64 * kMiB, 15, 1));
    json["call_64_mib"] = {{"tenfold_gb_per_s", Rate(64 * kMiB, seconds[0])},
                           {"baseline_gb_per_s", Rate(64 * kMiB, seconds[1])},
                           {"speedup", seconds[1] / seconds[0]}};
  }
  if (wanted("stream_1_gib")) {
    TENFOLD_ASSIGN_OR_RETURN(json["stream_1_gib"], StreamedSum(client));
  }
  if (wanted("stream_8_gib")) {
    TENFOLD_ASSIGN_OR_RETURN(const Json whole, StreamedArgmax(8192 * kMiB));
    TENFOLD_ASSIGN_OR_RETURN(const Json tenth, StreamedArgmax(819 * kMiB));
    json["stream_8_gib"] = whole;
    json["stream_8_gib"]["tenth"] = tenth;
    json["stream_8_gib"]["time_over_tenth"] =
        whole["seconds"].get<double>() / tenth["seconds"].get<double>();
  }
  if (json.empty())
    return absl::InvalidArgumentError(
        "the parts are call_1_kib, call_64_mib, stream_1_gib and stream_8_gib");
  return json;
}

}  // namespace
}  // namespace tenfold::bench

// Arguments name the parts to run; without any, all run.
int main(int argc, char** argv) {
  const auto json = tenfold::bench::Run({argv + 1, argv + argc});
  if (!json.ok()) {
    std::cerr << json.status() << "\n";
    return 1;
  }
  std::cout << json->dump() << "\n";
}
