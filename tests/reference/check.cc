// Compares results with an expectation, or with each other.
#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/reference/oracle.h"

namespace tenfold::reference {
namespace {

std::string Show(Wide value) { return absl::StrFormat("%.21Lg", value); }

std::string ShowType(DType dtype, const Dims& shape) {
  return absl::StrCat(std::string(NameOf(dtype)), " ", FormatShape(shape));
}

std::string ShowElement(DType dtype, const std::byte* bytes) {
  std::string big_endian(reinterpret_cast<const char*>(bytes), SizeOf(dtype));
  std::ranges::reverse(big_endian);
  return absl::StrCat(Show(Load(dtype, bytes).real), " (0x", absl::BytesToHexString(big_endian),
                      ")");
}

bool Permits(const Allowed& allowed, bool exact, DType dtype, const std::byte* bytes) {
  if (allowed.unspecified) return true;
  if (exact || std::isnan(allowed.value)) {
    std::array<std::byte, 8> wanted{};
    Store(dtype, allowed.value, wanted.data());
    return std::memcmp(wanted.data(), bytes, SizeOf(dtype)) == 0;
  }
  const Wide value = Load(dtype, bytes).real;
  return value >= allowed.low && value <= allowed.high;
}

std::string TensorMismatch(const ExpectedTensor& expected, const Dims& shape,
                           const Tensor& tensor) {
  if (tensor.dtype() != expected.dtype || tensor.shape() != shape) {
    return absl::StrCat(expected.name, " is ", ShowType(tensor.dtype(), tensor.shape()), ", not ",
                        ShowType(expected.dtype, shape));
  }
  const DType part = RealPartOf(expected.dtype);
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const Allowed& allowed = expected.values[i];
    const std::byte* bytes = &tensor.bytes()[i * SizeOf(part)];
    if (Permits(allowed, expected.exact, part, bytes)) continue;
    return absl::StrCat(
        expected.name, IsComplex(expected.dtype) ? " part " : " element ", i, " is ",
        ShowElement(part, bytes), ", not ", Show(allowed.value),
        expected.exact ? ""
                       : absl::StrCat(" within ", Show(allowed.low), " to ", Show(allowed.high)));
  }
  return "";
}

}  // namespace

std::vector<Tensor> TensorsOf(const Result& result) {
  std::vector<Tensor> tensors;
  for (const Output& output : result.outputs) {
    tensors.push_back(output.values);
    if (output.indices) tensors.push_back(*output.indices);
  }
  if (result.counts) tensors.push_back(*result.counts);
  if (result.missing) tensors.push_back(*result.missing);
  return tensors;
}

std::string Mismatch(const Expectation& expected, const absl::StatusOr<Result>& result) {
  if (result.status().code() != expected.status.code()) {
    return absl::StrCat("the status is ", result.status().ToString(), ", not ",
                        expected.status.ToString());
  }
  if (!result.ok()) return "";
  if (result->batch_rank != expected.batch_rank) {
    return absl::StrCat("the batch rank is ", result->batch_rank, ", not ", expected.batch_rank);
  }
  const std::vector<Tensor> tensors = TensorsOf(*result);
  if (!std::ranges::equal(result->outputs, expected.ops, {}, &Output::op) ||
      tensors.size() != expected.tensors.size()) {
    return "the result does not hold the outputs that were asked for";
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::string mismatch = TensorMismatch(expected.tensors[i], expected.shape, tensors[i]);
    if (!mismatch.empty()) return mismatch;
  }
  return "";
}

std::string BitDifference(const absl::StatusOr<Result>& a, const absl::StatusOr<Result>& b) {
  if (a.status().code() != b.status().code()) {
    return absl::StrCat(a.status().ToString(), " against ", b.status().ToString());
  }
  if (!a.ok()) return "";
  const std::vector<Tensor> left = TensorsOf(*a);
  const std::vector<Tensor> right = TensorsOf(*b);
  if (left.size() != right.size()) return "the results hold different numbers of tensors";
  for (size_t i = 0; i < left.size(); ++i) {
    if (left[i].dtype() != right[i].dtype() || left[i].shape() != right[i].shape()) {
      return absl::StrCat("tensor ", i, " is ", ShowType(left[i].dtype(), left[i].shape()),
                          " against ", ShowType(right[i].dtype(), right[i].shape()));
    }
    const auto bytes = left[i].bytes();
    const auto differing = std::ranges::mismatch(bytes, right[i].bytes()).in1;
    if (differing == bytes.end()) continue;
    const DType part = RealPartOf(left[i].dtype());
    const int64_t index = (differing - bytes.begin()) / SizeOf(part);
    return absl::StrCat("tensor ", i, " at ", index, " is ",
                        ShowElement(part, &bytes[index * SizeOf(part)]), " against ",
                        ShowElement(part, &right[i].bytes()[index * SizeOf(part)]));
  }
  return "";
}

}  // namespace tenfold::reference
