#include "tenfold/core/reuse/results.h"

#include <algorithm>
#include <utility>

namespace tenfold::reuse {

void PackResult(const Result& result, cache::Entry& entry) {
  const auto add = [&](const std::optional<Tensor>& tensor) {
    entry.numbers.push_back(tensor ? 1 : 0);
    if (!tensor) return;
    Tensor copy(tensor->dtype(), tensor->shape());
    std::ranges::copy(tensor->bytes(), copy.mutable_bytes().begin());
    entry.tensors.push_back(copy.view());
  };
  const auto& [outputs, batch_rank, counts, missing] = result;
  entry.numbers.insert(entry.numbers.end(), {batch_rank, std::ssize(outputs)});
  // The engine sets no logical type.
  for (const auto& [op, values, indices, edges, logical_type] : outputs) {
    entry.numbers.push_back(static_cast<int64_t>(op));
    add(values);
    add(indices);
    add(edges);
  }
  add(counts);
  add(missing);
}

absl::StatusOr<std::vector<Result>> UnpackResults(const cache::Entry& entry, size_t count,
                                                  size_t skipped) {
  size_t next_number = skipped;
  size_t next_tensor = 0;
  bool is_whole = true;
  const auto number = [&]() -> int64_t {
    is_whole &= next_number < entry.numbers.size();
    return is_whole ? entry.numbers[next_number++] : 0;
  };
  const auto tensor = [&]() -> std::optional<Tensor> {
    if (number() == 0) return std::nullopt;
    absl::StatusOr<Tensor> copy = absl::OutOfRangeError("");
    if (next_tensor < entry.tensors.size()) copy = Tensor::CopyOf(entry.tensors[next_tensor++]);
    is_whole &= copy.ok();
    return std::move(copy).value_or(Tensor());
  };
  std::vector<Result> results(count);
  for (Result& result : results) {
    result.batch_rank = number();
    for (int64_t left = number(); left > 0 && is_whole; --left) {
      result.outputs.push_back(
          {static_cast<Op>(number()), tensor().value_or(Tensor()), tensor(), tensor()});
    }
    result.counts = tensor();
    result.missing = tensor();
  }
  if (is_whole) return results;
  return absl::InternalError("a cached result is not what its key says");
}

}  // namespace tenfold::reuse
