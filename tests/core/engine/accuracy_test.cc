// The cases of tests/reference/accuracy.jsonl: inputs on which array libraries go wrong.
#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using nlohmann::json;

// Past this the oracle is too slow, and the case's own answer is the only one.
constexpr int64_t kMaxOracleElements = 4'000'000;

std::vector<std::string> CaseLines() {
  std::istringstream text(ReadSourceFile("tests/reference/accuracy.jsonl"));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

Number NumberOf(const json& value) {
  if (value.is_string()) return std::stold(value.get<std::string>());
  return value.is_number_float() ? value.get<double>() : static_cast<Wide>(value.get<int64_t>());
}

Dims DimsOf(const json& list) {
  Dims dims;
  for (const json& value : list) dims.push_back(value.get<int64_t>());
  return dims;
}

// Repeats `values` to fill the shape that `description` gives.
Tensor Tiled(const json& description, const json& values) {
  const DType dtype = *DTypeNamed(description["dtype"].get<std::string>());
  Tensor tensor(dtype, DimsOf(description["shape"]));
  const std::span<std::byte> bytes = tensor.mutable_bytes();
  if (bytes.empty()) return tensor;
  size_t filled = 0;
  for (const json& value : values) {
    reference::Store(dtype, NumberOf(value), &bytes[filled]);
    filled += SizeOf(dtype);
  }
  for (; filled < bytes.size(); filled *= 2) {
    std::memcpy(&bytes[filled], bytes.data(), std::min(filled, bytes.size() - filled));
  }
  return tensor;
}

class Accuracy : public testing::TestWithParam<std::string> {};

TEST_P(Accuracy, Case) {
  const json description = json::parse(GetParam());
  const Op op = *OpNamed(description["op"].get<std::string>());
  Tensor input = Tiled(description, description["tile"]);
  const json overwritten = description.value("set", json::object());
  for (const auto& entry : overwritten.items()) {
    reference::Store(input.dtype(), NumberOf(entry.value()),
                     &input.mutable_bytes()[std::stoll(entry.key()) * SizeOf(input.dtype())]);
  }
  Case request{{.ops = {op}}, input.view()};
  if (!description["axes"].is_null()) request.spec.axes = DimsOf(description["axes"]);
  const Tensor want = Tiled(description["want"], description["want"]["values"]);

  if (input.size() > kMaxOracleElements) {
    ForEachTarget([&] {
      for (const int threads : {1, 2, 7}) {
        EXPECT_EQ(BitDifference(Reduce(request, OnThreads(threads)), Result{{{op, want}}}), "");
      }
    });
    return;
  }
  const Expectation expected = Expect(request);
  Expectation exact = expected;
  exact.tensors.at(0).exact = true;
  ASSERT_EQ(Mismatch(exact, Result{{{op, want}}}), "") << "the oracle disagrees with the case";
  ExpectEverywhere(request, expected);
}

std::string NameOfCase(const testing::TestParamInfo<std::string>& test) {
  const json description = json::parse(test.param);
  std::string name;
  for (const char* key : {"kind", "op", "dtype"}) name += description[key].get<std::string>() + "_";
  std::erase(name, ',');
  std::ranges::replace(name, ' ', '_');
  return name + "line" + std::to_string(test.index + 1);
}

INSTANTIATE_TEST_SUITE_P(Known, Accuracy, testing::ValuesIn(CaseLines()), NameOfCase);

}  // namespace
}  // namespace tenfold
