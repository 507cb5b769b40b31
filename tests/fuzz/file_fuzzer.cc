// The input is a .npy or .safetensors file. It is also read as raw bytes, in a format that its
// first bytes choose.
#include <algorithm>
#include <cstring>

#include "tenfold/core/io/tensor_file.h"
#include "tests/fuzz/fuzzer.h"

namespace tenfold {
namespace {

bool Read(std::string_view file, const FileSelection& selection) {
  const absl::StatusOr<TensorView> tensor = ParseTensorFile(BytesOf(file), selection);
  if (!tensor.ok()) {
    const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
    const std::string message(tensor.status().message());
    Check(message.size() < 2'000 && std::ranges::all_of(message, is_printable), message);
    return false;
  }
  Check(tensor->bytes->size() <= 4 * std::ssize(file));  // 8-bit floats are widened.
  Check(CheckLayout(tensor->layout, tensor->bytes->size(), "tensor").ok());
  const absl::StatusOr<Tensor> copy = Tensor::CopyOf(*tensor);
  Check(copy.ok() && std::ssize(copy->bytes()) == tensor->bytes->size());
  return true;
}

void ReadRaw(std::string_view file) {
  struct {
    int64_t rows, columns, byte_offset;
    uint8_t dtype, big_endian;
  } choice{};
  if (file.size() < sizeof(choice)) return;
  std::memcpy(&choice, file.data(), sizeof(choice));
  Read(file, {.raw = RawFormat{kDTypes[choice.dtype % kDTypes.size()].dtype,
                               {choice.rows, choice.columns},
                               choice.byte_offset,
                               choice.big_endian % 2 == 1}});
}

}  // namespace

bool Fuzz(std::string_view input) {
  ReadRaw(input);
  const bool by_name = Read(input, {.name = "weight"});
  return Read(input, {}) || by_name;
}

}  // namespace tenfold
