// Timed calls of the core, and of a plain read of memory, for bridge.py.

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <numeric>

#include "absl/strings/str_split.h"
#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/simd/target.h"

namespace tenfold {
namespace {

ThreadPool* PoolOf(int64_t threads) {
  static std::map<int64_t, ThreadPool> pools;
  return threads == 1 ? nullptr : &pools.try_emplace(threads, threads).first->second;
}

template <typename Work>
double SecondsEach(int64_t repeats, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < repeats; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(repeats);
}

// The least work that still loads every byte, with the kernels' own vector width and prefetching.
#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
uint64_t OrOfWords(const std::byte* bytes, int64_t size) {
  std::array<uint64_t, 8> seen{};
  for (int64_t at = 0; at + 64 <= size; at += 64) {
    __builtin_prefetch(bytes + at + 6144);
    const auto* words = reinterpret_cast<const uint64_t*>(bytes + at);
    for (size_t i = 0; i < seen.size(); ++i) seen[i] |= words[i];
  }
  return std::reduce(seen.begin(), seen.end(), uint64_t{0}, std::bit_or());
}

}  // namespace

struct BenchRequest {
  const char* ops;  // Separated by commas.
  const char* dtype;
  const std::byte* buffer;
  int64_t buffer_bytes;
  int64_t offset;
  int64_t rank;
  const int64_t* shape;
  const int64_t* strides;
  int64_t axis_count;
  const int64_t* axes;
  int64_t skip_nan;
  int64_t threads;
  int64_t repeats;
  // If set, it is shown each output of one more call.
  void (*show)(const char* dtype, const void* values, int64_t bytes);
};

// Returns the seconds that a call takes, from validation to freeing the result, or -1.
extern "C" double TimeReduce(const BenchRequest* request) {
  ReduceSpec spec = {.axes = Dims(request->axes, request->axes + request->axis_count)};
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(request->ops, ','))) {
    spec.ops.push_back(OpNamed(name).value());
  }
  if (request->skip_nan != 0) spec.missing = {.nan = true};
  const Input input = {
      {{DTypeNamed(request->dtype).value(), Dims(request->shape, request->shape + request->rank),
        Dims(request->strides, request->strides + request->rank), request->offset},
       MemorySource({request->buffer, static_cast<size_t>(request->buffer_bytes)})}};
  const Context context = {.pool = PoolOf(request->threads)};
  absl::Status status;
  const double seconds =
      SecondsEach(request->repeats, [&] { status.Update(Reduce(spec, input, context).status()); });
  if (!status.ok()) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    return -1;
  }
  if (request->show == nullptr) return seconds;
  const Result result = Reduce(spec, input, context).value();
  for (const Output& output : result.outputs) {
    request->show(std::string(NameOf(output.values.dtype())).c_str(), output.values.bytes().data(),
                  std::ssize(output.values.bytes()));
  }
  return seconds;
}

extern "C" double TimeRead(const std::byte* bytes, int64_t size, int64_t threads, int64_t repeats) {
  constexpr int64_t kPieces = 64;
  std::atomic<uint64_t> seen = 0;
  ThreadPool* pool = PoolOf(threads);
  return SecondsEach(repeats, [&] {
    if (pool == nullptr) {
      seen |= OrOfWords(bytes, size);
      return;
    }
    pool->ForEach(kPieces, [&](int64_t piece) {
      const int64_t start = size * piece / kPieces;
      seen |= OrOfWords(bytes + start, size * (piece + 1) / kPieces - start);
    });
  });
}

extern "C" const char* Target() {
  static const std::string target = SimdTarget();
  return target.c_str();
}

}  // namespace tenfold
