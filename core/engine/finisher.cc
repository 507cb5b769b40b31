#include "tenfold/core/engine/finisher.h"

#include "tenfold/core/aggregate/count.h"

namespace tenfold::engine {
namespace {

template <size_t kSize>
void ScatterRun(const std::byte* from, int64_t count, std::byte* to, int64_t step) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * step * int64_t{kSize}, from + i * kSize, kSize);
  }
}

// Room for the groups' entries of one tensor, side by side: the tensor itself where they are
// adjacent in it, and otherwise a buffer that is scattered over it in the end.
class Destination {
 public:
  Destination(Tensor* tensor, const Walk& places, Range groups, simd::Buffer& buffer)
      : places_(places), groups_(groups) {
    if (tensor == nullptr) return;
    size_ = SizeOf(tensor->dtype());
    if (places.IsOneRun(groups) && (places.step() == 1 || groups.count == 1)) {
      entries_ = tensor->mutable_bytes().data() + places.At(groups.first) * size_;
      // The next groups' entries usually follow, and stores that miss the cache would hold them up.
      const int64_t bytes = groups.count * size_;
      const int64_t end = std::min(2 * bytes, &tensor->mutable_bytes().back() + 1 - entries_);
      for (int64_t at = bytes; at < end; at += 64) __builtin_prefetch(entries_ + at, 1);
    } else {
      entries_ = buffer.Reserve(groups.count * size_);
      scatter_to_ = tensor->mutable_bytes().data();
    }
  }
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;

  ~Destination() {
    if (scatter_to_ == nullptr) return;
    constexpr std::array kScatters = {ScatterRun<1>, ScatterRun<2>, ScatterRun<4>, ScatterRun<8>,
                                      ScatterRun<16>};
    const auto scatter = kScatters[std::countr_zero(static_cast<uint64_t>(size_))];
    places_.ForEachRun(groups_, [&](Range run, int64_t place) {
      scatter(entries_ + run.first * size_, run.count, scatter_to_ + place * size_, places_.step());
    });
  }

  // Null if there is no tensor.
  template <typename T = std::byte>
  [[nodiscard]] T* entries() const {
    return reinterpret_cast<T*>(entries_);
  }

 private:
  const Walk& places_;
  Range groups_;
  int64_t size_ = 0;
  std::byte* entries_ = nullptr;
  std::byte* scatter_to_ = nullptr;
};

Tensor* OrNull(std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

}  // namespace

Finisher::Finisher(const Program& program) : program_(program) {
  const Plan& plan = program.plan;
  result_.batch_rank = plan.result_batch_rank;
  for (const OutputPlan& output : plan.outputs) {
    result_.outputs.push_back({output.op, Tensor(output.dtype, plan.result_shape)});
    if (output.has_index) result_.outputs.back().indices.emplace(DType::kInt64, plan.result_shape);
  }
  if (plan.missing) {
    result_.counts.emplace(DType::kInt64, plan.result_shape);
    result_.missing.emplace(DType::kBool, plan.result_shape);
  }
}

absl::Status Finisher::Write(const StateSet& states, int64_t first, const Walk& places,
                             Range groups) {
  thread_local std::array<simd::Buffer, 4> buffers;
  const Plan& plan = program_.plan;
  const Destination counts(OrNull(result_.counts), places, groups, buffers[0]);
  const Destination missing(OrNull(result_.missing), places, groups, buffers[1]);
  const int64_t* present = nullptr;
  if (plan.missing) {
    present = static_cast<const ops::Counts&>(*states.states().back()).counts() + first;
    std::copy_n(present, groups.count, counts.entries<int64_t>());
    std::transform(present, present + groups.count, missing.entries<bool>(),
                   [least = plan.missing->min_count](int64_t count) { return count < least; });
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    Output& output = result_.outputs[i];
    const Destination values(&output.values, places, groups, buffers[2]);
    const Destination indices(OrNull(output.indices), places, groups, buffers[3]);
    absl::InlinedVector<const ops::State*, 2> used;
    for (const size_t state : program_.outputs[i].states)
      used.push_back(states.states()[state].get());
    ops::Writer writer(plan.outputs[i], plan.wrap, groups.count, values.entries(),
                       indices.entries<int64_t>(), missing.entries<bool>());
    program_.outputs[i].finish(
        {plan, output.op, {used.data(), used.size()}, first, groups.count, present}, writer);
    TENFOLD_RETURN_IF_ERROR(writer.status());
    writer.PutPlaceholders();
  }
  return absl::OkStatus();
}

}  // namespace tenfold::engine
