// The input is a file of the cache's directory without its key and its checksum, which are supplied
// here so that mutations reach the code behind them.
#include <string>

#include "tenfold/core/cache/entry.h"
#include "tests/fuzz/fuzzer.h"

namespace tenfold {
namespace {

constexpr cache::Digest kKey = {1, 2, 3, 4};

void Append(std::string& file, std::span<const std::byte> bytes) {
  file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

std::optional<cache::Entry> Parse(const std::string& file, const cache::Digest& key = kKey) {
  return cache::ParseEntry(key, std::as_bytes(std::span(file)), nullptr);
}

}  // namespace

bool Fuzz(std::string_view input) {
  Check(!Parse(std::string(input)), "a file without its key was accepted");
  std::string file;
  Append(file, std::as_bytes(std::span(kKey)));
  file += input;
  const cache::Digest checksum = cache::Hasher().AddBytes(std::as_bytes(std::span(file))).Finish();
  Append(file, std::as_bytes(std::span(checksum)));
  const std::optional<cache::Entry> entry = Parse(file);
  if (!entry) return false;

  Check(entry->bytes() <= 32 * std::ssize(file));
  for (const TensorView& tensor : entry->tensors) {
    if (ElementCount(tensor.layout.shape) <= 1 << 12) Check(Tensor::CopyOf(tensor).ok());
  }
  std::string again;
  cache::WriteEntry(kKey, *entry, [&](std::span<const std::byte> bytes) { Append(again, bytes); });
  Check(again == file);
  Check(!Parse(file, {4, 3, 2, 1}), "another key's file was accepted");
  again[checksum[0] % again.size()] ^= 1;
  Check(!Parse(again), "a flipped bit went unseen");
  return true;
}

}  // namespace tenfold
