// Holds what each job says that it costs against what it allocates, at every allocation.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "server/methods/handler.h"
#include "tests/methods/requests.h"

namespace {

std::atomic<int64_t> live_bytes = 0;
std::atomic<int64_t> charged_bytes = 0;
std::atomic<int64_t> most_live = 0;
std::atomic<int64_t> most_charged = 0;
std::atomic<int64_t> most_uncharged = 0;

void Raise(std::atomic<int64_t>& most, int64_t value) {
  int64_t seen = most;
  while (seen < value && !most.compare_exchange_weak(seen, value)) continue;
}

// It lies just before each allocation.
struct Header {
  void* start;
  int64_t size;
};

void* Allocate(size_t size, size_t alignment) {
  const size_t offset = std::max(alignment, sizeof(Header));
  void* start = nullptr;
  if (posix_memalign(&start, offset, offset + size) != 0) throw std::bad_alloc();
  auto* const memory = reinterpret_cast<Header*>(static_cast<char*>(start) + offset);
  memory[-1] = {start, static_cast<int64_t>(size)};
  const int64_t live = live_bytes += memory[-1].size;
  Raise(most_live, live);
  Raise(most_uncharged, live - charged_bytes);
  return memory;
}

void Free(void* memory) {
  if (memory == nullptr) return;
  const Header header = static_cast<Header*>(memory)[-1];
  live_bytes -= header.size;
  std::free(header.start);
}

}  // namespace

void* operator new(size_t size) { return Allocate(size, 1); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return Allocate(size, 1); }
void* operator new(size_t size, std::align_val_t to) {
  return Allocate(size, static_cast<size_t>(to));
}
void operator delete(void* memory, const std::nothrow_t&) noexcept { Free(memory); }
void operator delete(void* memory) noexcept { Free(memory); }
void operator delete(void* memory, size_t) noexcept { Free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { Free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { Free(memory); }

namespace tenfold::testing {
namespace {

using server::kKiB;
using server::kMiB;
using server::Step;

// What a server charges every call beside its jobs.
constexpr int64_t kOverheadBytes = 32 * kKiB;

class CountedMemory final : public server::Memory {
 public:
  absl::Status GrowNow(int64_t bytes) override {
    Raise(most_charged, charged_bytes += bytes);
    return absl::OkStatus();
  }
  void Release(int64_t bytes) override { charged_bytes -= bytes; }
};

class Costs : public ::testing::TestWithParam<int> {
 protected:
  Costs() {
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i] = std::sin(static_cast<double>(i));
      wide_[i] = std::ldexp(values_[i], static_cast<int>(i * 37 % 1800) - 900);
      bytes_[i] = i % 7 == 0 ? 1 : 0;
    }
  }

  // A tensor of 2^20 elements: "values", "wide" ones, "bools" or "labels".
  static std::string Of(const std::string& kind, const std::string& shape = "[256, 4096]") {
    const bool is_real = kind == "values" || kind == "wide";
    return absl::Substitute(
        R"( tensor { dtype: $0 shape: $1 data: "\$2\0\0\0" } )",
        is_real ? "DTYPE_FLOAT64" : (kind == "bools" ? "DTYPE_BOOL" : "DTYPE_UINT8"), shape,
        is_real ? int{kind == "wide"} : 2);
  }

  // Runs the call as a server would, and returns its replies.
  template <typename Message>
  std::vector<proto::Parcel> Check(std::string_view name, const std::string& text,
                                   SharedBytes extra = nullptr) {
    SCOPED_TRACE(text.substr(0, 400));
    proto::Parcel request =
        Request<Message>(text, {Borrow(values_), Borrow(wide_), Borrow(bytes_), std::move(extra)});
    std::vector<proto::Parcel> replies;
    CountedMemory memory;
    server::CallScope scope(resources_, memory, absl::OkStatus, [&](proto::Parcel reply) {
      replies.push_back(std::move(reply));
      return absl::OkStatus();
    });
    const auto handler = std::ranges::find(server::TenfoldMethods(), name, &server::Method::name)
                             ->make_handler(scope);
    const auto run = [&](absl::StatusOr<Step> step) {
      for (; step.ok() && step->run; step = scope.Run(*step))
        memory.GrowNow(step->memory).IgnoreError();
      return step.status();
    };

    live_bytes = charged_bytes = most_live = most_charged = most_uncharged = 0;
    absl::Status status = run(handler->Accept(std::move(request)));
    if (status.ok()) status = run(handler->Close());
    const int64_t uncharged = most_uncharged;
    const int64_t used = most_live;
    EXPECT_TRUE(status.ok()) << status;
    EXPECT_LE(uncharged, kOverheadBytes)
        << used << " bytes were used, and " << most_charged << " charged";
    return replies;
  }

  server::Resources resources_{{}, GetParam(), Sources::Create({}).value()};
  std::vector<double> values_ = std::vector<double>(1 << 20);
  std::vector<double> wide_ = values_;
  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(1 << 20);
};

INSTANTIATE_TEST_SUITE_P(Threads, Costs, ::testing::Values(1, 3));

TEST_P(Costs, OfEveryOp) {
  for (const Op op : AllOps()) {
    std::string spec = absl::StrCat("ops: ", static_cast<int>(op));
    if (op == Op::kQuantile) spec += " quantiles { q: [0.1, 0.5, 0.9] }";
    if (op == Op::kHistogram) spec += " bins { count: 50 }";
    if (op == Op::kTopk) spec += " top { k: 20 }";
    const std::string input =
        Of("values") + (HasTrait(op, kPair) ? "second {" + Of("values") + "}" : "");
    for (const char* axes : {"", " axes { values: 0 }", " axes { values: 1 }"}) {
      if (FamilyOf(op) == OpFamily::kRun && *axes == '\0') continue;
      Check<v1::ReduceRequest>("Reduce", absl::StrCat(input, "spec {", spec, axes, "}"));
    }
  }
}

TEST_P(Costs, OfOperandsAndReplyForms) {
  const std::string difference = absl::Substitute(
      "expression { nodes { operand { $0 } } nodes { operand { $1 views { transpose {} } } } "
      "nodes { step { function: 'subtract' inputs: [0, 1] } } }",
      Of("values"), Of("labels", "[4096, 256]"));
  for (const std::string& input :
       {Of("wide"), difference, Of("values") + "mask_operand {" + Of("bools") + "}",
        Of("values") + "weights {" + Of("values") + "}",
        Of("values") + "labels {" + Of("labels") + "}",
        Of("values") + "views { transpose {} } views { reshape { shape: [64, -1] } }",
        Of("values") + "typed_results: true",
        Of("wide") + "partial { full_shape: [-1, 4096] origin: [0, 0] }"}) {
    Check<v1::ReduceRequest>(
        "Reduce", input + " spec { ops: [OP_MEAN, OP_VAR, OP_ARGMAX] axes { values: 0 } }");
  }
  Check<v1::ReduceRequest>("Reduce",
                           Of("values") + "spec { ops: OP_HISTOGRAM bins { count: 500000 } }");
  Check<v1::ReadRequest>("Read", "operand {" + difference + "}");
  Check<v1::PutRequest>("Put",
                        "header { operand {" + difference + "} mask {" + Of("bools") + "} }");
}

// Each of 2^20 elements has one of `groups` scattered labels.
TEST_P(Costs, OfManyLabels) {
  std::vector<int32_t> codes(values_.size());
  const std::string labels = R"(labels { tensor { dtype: DTYPE_INT32 shape: [256, 4096]
                                                  data: "\3\0\0\0" } })";
  for (const int64_t groups : {300, 20'000, 1 << 18}) {
    for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<int32_t>(i * 7919 % groups);
    const auto check = [&](const char* values, const char* ops) {
      Check<v1::ReduceRequest>(
          "Reduce", absl::StrCat(Of(values), labels, "spec { groups: ", groups, " ops: ", ops, "}"),
          Borrow(codes));
    };
    for (const char* ops : {"[OP_VAR, OP_ARGMAX]", "OP_PROD", "OP_MEDIAN"}) check("values", ops);
    check("wide", "OP_SUM");
    check("wide", "OP_VAR");
    check("values", "OP_SUM");
    EXPECT_LE(most_charged, 4 * most_live + 32 * kMiB * GetParam()) << groups << " groups";
  }
}

// Scratch is bounded for the worst data, but a result's size is known.
TEST_P(Costs, AreNotFarAboveALargeResult) {
  Check<v1::ReduceRequest>(
      "Reduce",
      Of("values") + "views { broadcast { shape: [8, 256, 4096] } } spec { ops: OP_MAX axes {} }");
  EXPECT_GE(most_live, 64 * kMiB);
  EXPECT_LE(most_charged, 128 * kMiB);
}

TEST_P(Costs, OfDerivatives) {
  for (const char* op : {"OP_SUM", "OP_PROD", "OP_MAX", "OP_STD", "OP_LOGSUMEXP"}) {
    const std::string request =
        absl::StrCat("request {", Of("values"), "spec { ops: ", op, " axes { values: 0 } } }");
    Check<v1::JvpRequest>("Jvp", request + "tangent {" + Of("values") + "}");
    Check<v1::VjpRequest>(
        "Vjp", request + "cotangent {" + Of("values") + "views { narrow { length: 1 } } }");
  }
  // Terms beyond the range of float64.
  const std::string wide = "request {" + Of("wide") + "weights {" + Of("wide") +
                           "} spec { ops: OP_VAR axes { values: 0 } } }";
  Check<v1::JvpRequest>("Jvp", wide + "tangent {" + Of("wide") + "}");
  Check<v1::VjpRequest>("Vjp",
                        wide + "cotangent {" + Of("wide") + "views { narrow { length: 1 } } }");
}

TEST_P(Costs, OfStreams) {
  const std::string tensor = "tensor { dtype: DTYPE_FLOAT64 shape: [256, 4096] }";
  for (const char* op : {"OP_STD", "OP_MEDIAN"}) {
    Check<v1::ReduceStreamRequest>("ReduceStream",
                                   absl::StrCat("header { request {", tensor, "spec { ops: ", op,
                                                R"( axes { values: 0 } } } } data: "\1\0\0\0")"));
  }
  Check<v1::PutRequest>("Put",
                        "header {" + tensor + "mask {" + Of("bools") + R"(} } data: "\0\0\0\0")");

  const SharedBytes state =
      Check<v1::ReduceRequest>("Reduce", Of("wide") +
                                             "spec { ops: OP_SUM axes { values: 0 } } partial { "
                                             "full_shape: [256, 4096] origin: [0, 0] }")
          .at(0)
          .payloads.all()[0];
  for (const char* partial : {"true", "false"}) {
    Check<v1::MergeRequest>(
        "Merge",
        absl::StrCat("partial: ", partial, " state_bytes: ", state->size(), R"( data: "\3\0\0\0")"),
        state);
  }
}

TEST_P(Costs, OfBatchesAndInference) {
  const std::vector<proto::Parcel> put =
      Check<v1::PutRequest>("Put", "header { operand {" + Of("values") + "} }");
  const std::string handle =
      "handle: '" + dynamic_cast<const v1::PutResponse&>(*put.at(0).message).handle() + "'";
  std::string items;
  std::string nodes = "inputs { name: 'n0' dtype: DTYPE_FLOAT32 shape: [2, 3] }";
  for (int i = 0; i < 1000; ++i) {
    absl::StrAppend(&items, "items { reduce {", i % 10 == 9 ? "" : handle,
                    i % 100 == 0 ? "" : " views { narrow { length: 1 } }",
                    " spec { ops: [OP_MEAN, OP_MAX] axes { values: 1 } } } }");
    absl::StrAppend(&nodes, "nodes { name: 'n", i + 1, "' inputs: 'n", i,
                    "' view { transpose {} } }");
  }
  Check<v1::BatchRequest>("Batch", items);
  Check<v1::InferShapesRequest>("InferShapes", nodes);
}

}  // namespace
}  // namespace tenfold::testing
