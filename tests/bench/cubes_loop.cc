// The least that a time mean of a compressed cube can do: read each chunk, decode it, and add it to
// plain doubles. tests/bench/cubes.py says where the chunks are, and times this beside Tenfold.
#include <blosc.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tenfold/core/codec/byte_order.h"

namespace {

enum class Encoding : int64_t { kZstd, kBlosc, kZlibFloat, kZlibPacked };
constexpr int16_t kPackedFill = -32768;

struct Chunk {
  const char* path;
  int64_t offset;
  int64_t length;
  std::array<int64_t, 3> origin;
};

struct Cube {
  Encoding encoding;
  std::array<int64_t, 3> shape;  // The last two are multiples of the chunk's.
  std::array<int64_t, 3> chunk;
  const Chunk* chunks;
  int64_t chunk_count;
};

// It is kept between calls, so that no page is fresh.
struct Worker {
  ZSTD_DCtx* zstd = ZSTD_createDCtx();
  libdeflate_decompressor* deflate = libdeflate_alloc_decompressor();
  std::vector<std::byte> stored, shuffled, plain;
  std::vector<double> sums;
  std::vector<int32_t> counts;
};

void Decode(const Cube& cube, const Chunk& chunk, Worker& worker) {
  const int file = open(chunk.path, O_RDONLY | O_CLOEXEC);
  const std::byte* in = worker.stored.data();
  if (pread(file, worker.stored.data(), chunk.length, chunk.offset) != chunk.length) std::abort();
  close(file);
  std::byte* out = worker.plain.data();
  const size_t size = worker.plain.size();
  if (cube.encoding == Encoding::kZstd) {
    ZSTD_decompressDCtx(worker.zstd, out, size, in, chunk.length);
  } else if (cube.encoding == Encoding::kBlosc) {
    blosc_decompress_ctx(in, out, size, 1);
  } else {
    libdeflate_zlib_decompress(worker.deflate, in, chunk.length, worker.shuffled.data(), size,
                               nullptr);
    tenfold::codec::Unshuffle(worker.shuffled, cube.encoding == Encoding::kZlibFloat ? 4 : 2, out);
  }
}

template <typename T>
void Add(const Cube& cube, const Chunk& chunk, Worker& worker) {
  const auto [steps, rows, columns] = cube.chunk;
  const T* values = reinterpret_cast<const T*>(worker.plain.data());
  for (int64_t step = 0; step < std::min(steps, cube.shape[0] - chunk.origin[0]); ++step) {
    for (int64_t row = 0; row < rows; ++row, values += columns) {
      const int64_t first = (chunk.origin[1] + row) * cube.shape[2] + chunk.origin[2];
      double* __restrict sums = &worker.sums[first];
      int32_t* __restrict counts = &worker.counts[first];
      for (int64_t column = 0; column < columns; ++column) {
        const T value = values[column];
        const bool present = std::is_integral_v<T> ? value != kPackedFill : !std::isnan(value);
        sums[column] += present ? value : 0;
        counts[column] += present;
      }
    }
  }
}

}  // namespace

// The mean is of the stored values.
extern "C" void tenfold_time_mean(const Cube* cube, double* mean) {
  static std::array<Worker, 2> workers;
  const bool packed = cube->encoding == Encoding::kZlibPacked;
  const int64_t bytes = cube->chunk[0] * cube->chunk[1] * cube->chunk[2] * (packed ? 2 : 4);
  const int64_t cells = cube->shape[1] * cube->shape[2];
  std::atomic<int64_t> next = 0;
  const auto work = [&](Worker& worker) {
    worker.stored.resize(2 * bytes);
    worker.shuffled.resize(bytes);
    worker.plain.resize(bytes);
    worker.sums.assign(cells, 0);
    worker.counts.assign(cells, 0);
    for (int64_t index = next++; index < cube->chunk_count; index = next++) {
      Decode(*cube, cube->chunks[index], worker);
      (packed ? Add<int16_t> : Add<float>)(*cube, cube->chunks[index], worker);
    }
  };
  std::thread other(work, std::ref(workers[1]));
  work(workers[0]);
  other.join();
  for (int64_t cell = 0; cell < cells; ++cell) {
    mean[cell] = (workers[0].sums[cell] + workers[1].sums[cell]) /
                 (workers[0].counts[cell] + workers[1].counts[cell]);
  }
}
