// A file is its key, the entry's members in order, and a digest of all that. Every number is 8
// bytes, and every list or text follows its length.
#include "tenfold/core/cache/entry.h"

#include <algorithm>
#include <utility>

namespace tenfold::cache {
namespace {

constexpr int64_t kEntryOverheadBytes = 384;  // With its place in the cache's list and index.
constexpr int64_t kTensorOverheadBytes = 320;
constexpr int64_t kNumberBytes = sizeof(int64_t);

void AppendRaw(std::string& out, const auto& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void AppendNumbers(std::string& out, std::span<const int64_t> numbers) {
  AppendRaw(out, std::ssize(numbers));
  for (const int64_t number : numbers) AppendRaw(out, number);
}

// After a failure it gives zeros and empty lists.
class EntryReader {
 public:
  explicit EntryReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] bool is_at_end() const { return rest_.empty(); }

  template <typename Value>
  Value Raw() {
    Value value = {};
    std::ranges::copy(Take(sizeof(value)), reinterpret_cast<std::byte*>(&value));
    return value;
  }

  // The length of a list whose elements each take at least so many bytes.
  size_t Count(size_t least_bytes) {
    const auto count = Raw<uint64_t>();
    has_failed_ |= count > rest_.size() / least_bytes;
    return has_failed_ ? 0 : count;
  }

  std::span<const std::byte> Bytes() { return Take(Count(1)); }

  template <typename List>
  List Numbers() {
    List numbers(Count(kNumberBytes));
    for (int64_t& number : numbers) number = Raw<int64_t>();
    return numbers;
  }

 private:
  std::span<const std::byte> Take(size_t count) {
    has_failed_ |= count > rest_.size();
    if (has_failed_) return {};
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  std::span<const std::byte> rest_;
  bool has_failed_ = false;
};

std::optional<TensorView> ReadTensor(EntryReader& in, const std::shared_ptr<const void>& owner) {
  const auto code = in.Raw<int64_t>();
  if (code < 1 || code > std::ssize(kDTypes)) return std::nullopt;
  Layout layout = {static_cast<DType>(code), in.Numbers<Dims>(), in.Numbers<Dims>(),
                   in.Raw<int64_t>()};
  const std::span<const std::byte> bytes = in.Bytes();
  if (in.has_failed() || layout.strides.size() != layout.shape.size() ||
      !CheckLayout(layout, std::ssize(bytes), "").ok()) {
    return std::nullopt;
  }
  return TensorView{std::move(layout), MemorySource(bytes, owner)};
}

}  // namespace

int64_t BytesOf(const Dependencies& objects) {
  auto total = static_cast<int64_t>(sizeof(Dependencies) + objects.capacity() * sizeof(Dependency));
  for (const Dependency& object : objects) total += std::ssize(object.name);
  return total;
}

int64_t Entry::bytes() const {
  int64_t total = kEntryOverheadBytes + std::ssize(numbers) * kNumberBytes + attachment_bytes;
  for (const TensorView& tensor : tensors) total += kTensorOverheadBytes + tensor.bytes->size();
  for (const Dependencies& objects : dependencies) total += BytesOf(objects);
  // An allocator rounds sizes up, by an eighth on average.
  return total + total / 8;
}

void WriteEntry(const Digest& key, const Entry& entry,
                absl::FunctionRef<void(std::span<const std::byte>)> write) {
  Hasher checksum;
  const auto emit = [&](std::span<const std::byte> bytes) {
    checksum.AddBytes(bytes);
    write(bytes);
  };
  std::string out;
  const auto flush = [&] {
    emit(std::as_bytes(std::span(out)));
    out.clear();
  };
  AppendRaw(out, key);
  AppendRaw(out, entry.dependencies.size());
  for (const Dependencies& objects : entry.dependencies) {
    AppendRaw(out, objects.size());
    for (const Dependency& object : objects) {
      AppendRaw(out, object.name.size());
      AppendRaw(out.append(object.name), object.stamp);
    }
  }
  AppendRaw(out, entry.subject);
  AppendNumbers(out, entry.numbers);
  AppendRaw(out, entry.tensors.size());
  for (const auto& [layout, bytes] : entry.tensors) {
    AppendRaw(out, static_cast<int64_t>(layout.dtype));
    AppendNumbers(out, layout.shape);
    AppendNumbers(out, layout.strides);
    AppendRaw(out, layout.offset);
    AppendRaw(out, bytes->size());
    flush();
    emit({bytes->InPlace(0, bytes->size()), static_cast<size_t>(bytes->size())});
  }
  flush();
  const Digest digest = checksum.Finish();
  write(std::as_bytes(std::span(digest)));
}

std::optional<Entry> ParseEntry(const Digest& key, std::span<const std::byte> file,
                                const std::shared_ptr<const void>& owner) {
  if (file.size() < sizeof(Digest)) return std::nullopt;
  const std::span<const std::byte> body = file.first(file.size() - sizeof(Digest));
  EntryReader in(body);
  if (in.Raw<Digest>() != key ||
      EntryReader(file.last(sizeof(Digest))).Raw<Digest>() != Hasher().AddBytes(body).Finish()) {
    return std::nullopt;
  }
  Entry entry;
  entry.dependencies.resize(in.Count(kNumberBytes));
  for (Dependencies& objects : entry.dependencies) {
    objects.resize(in.Count(kNumberBytes + sizeof(Stamp)));
    for (Dependency& object : objects) {
      const std::span<const std::byte> name = in.Bytes();
      object = {{reinterpret_cast<const char*>(name.data()), name.size()}, in.Raw<Stamp>()};
    }
  }
  entry.subject = in.Raw<Digest>();
  entry.numbers = in.Numbers<std::vector<int64_t>>();
  for (size_t left = in.Count(kNumberBytes); left > 0; --left) {
    std::optional<TensorView> tensor = ReadTensor(in, owner);
    if (!tensor) return std::nullopt;
    entry.tensors.push_back(*std::move(tensor));
  }
  if (in.has_failed() || !in.is_at_end()) return std::nullopt;
  return entry;
}

}  // namespace tenfold::cache
