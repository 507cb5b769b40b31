#include "tenfold/core/cache/digest.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tenfold::cache {
namespace {

constexpr std::array<uint64_t, 8> kInitialVector = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

// The order in which each round takes the block's words, a hexadecimal digit for each.
constexpr std::array<uint64_t, 10> kSchedule = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
    0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
    0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0};

using Words = std::array<uint64_t, 16>;

// Each round mixes the four columns of the state, and then its four diagonals.
template <size_t kStep>
[[gnu::always_inline]] inline void Mix(Words& state, const Words& block) {
  constexpr size_t kLane = kStep % 4;
  constexpr size_t kSlant = kStep / 4 % 2;
  constexpr uint64_t kPair = kSchedule[kStep / 8 % 10] >> (56 - 8 * (kStep % 8));
  uint64_t& a = state[kLane];
  uint64_t& b = state[4 + (kLane + kSlant) % 4];
  uint64_t& c = state[8 + (kLane + 2 * kSlant) % 4];
  uint64_t& d = state[12 + (kLane + 3 * kSlant) % 4];
  d = std::rotr(d ^ (a += b + block[kPair >> 4 & 15]), 32);
  b = std::rotr(b ^ (c += d), 24);
  d = std::rotr(d ^ (a += b + block[kPair & 15]), 16);
  b = std::rotr(b ^ (c += d), 63);
}

template <size_t... kSteps>
[[gnu::always_inline]] inline void MixAll(Words& state, const Words& block,
                                          std::index_sequence<kSteps...> /*steps*/) {
  (Mix<kSteps>(state, block), ...);
}

}  // namespace

Hasher::Hasher() : state_(kInitialVector) { state_[0] ^= 0x01010000 | sizeof(Digest); }

void Hasher::Compress(bool is_last) {
  Words words;
  std::ranges::copy(kInitialVector, std::ranges::copy(state_, words.begin()).out);
  words[12] ^= total_bytes_;
  if (is_last) words[14] = ~words[14];
  MixAll(words, std::bit_cast<Words>(block_), std::make_index_sequence<size_t{12} * 8>());
  for (size_t i = 0; i < state_.size(); ++i) state_[i] ^= words[i] ^ words[i + 8];
  filled_ = 0;
}

Hasher& Hasher::AddBytes(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (filled_ == kBlockBytes) Compress(/*is_last=*/false);
    const size_t count = std::min(bytes.size(), kBlockBytes - filled_);
    std::memcpy(&block_[filled_], bytes.data(), count);
    filled_ += count;
    total_bytes_ += count;
    bytes = bytes.subspan(count);
  }
  return *this;
}

Digest Hasher::Finish() const {
  Hasher last = *this;
  std::ranges::fill(std::span(last.block_).subspan(filled_), std::byte{0});
  last.Compress(/*is_last=*/true);
  return {last.state_[0], last.state_[1], last.state_[2], last.state_[3]};
}

}  // namespace tenfold::cache
