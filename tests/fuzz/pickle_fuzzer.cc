// The input is the pickle of a PyTorch file, without the archive and its checksums.
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/torch.h"
#include "tests/fuzz/archive.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  int64_t taken = 0;
  const auto contents = format::DescribeTorch(input, [&](int64_t bytes) {
    Check(bytes >= 0);
    taken += bytes;
    return taken < 8 << 20 ? absl::OkStatus() : absl::ResourceExhaustedError("it takes too much");
  });
  if (!Passed(contents.status())) return false;
  Check(format::Json::accept(contents->attrs_json), contents->attrs_json);
  // Every storage is these bytes.
  const format::StoredFile file = FileOf(std::string(1024 + input.size() % 2, '\1'));
  bool all = !contents->tensors.empty();
  for (const auto& [name, tensor] : contents->tensors) {
    Check(name == format::ValidUtf8(name));
    const absl::StatusOr<format::Variable> variable =
        tensor.ok() ? source::VariableAt(file, tensor->stored, file.object.bytes, 0)
                    : tensor.status();
    all = Passed(variable.status()) && all;
    if (!variable.ok()) continue;
    Check(CheckArray(variable->array, "tensor").ok());
    if (ElementCount(variable->array.shape()) <= 2'000) Check(Read(variable->array, {}).ok());
  }
  return all;
}

}  // namespace tenfold
