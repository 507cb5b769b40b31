// A short window is kept sorted, with a lane in each lane of a vector: one pass without branches
// takes the old key out and puts the new one in. For a long window, each lane is sorted once, by
// radix. The window is then a set of ranks, with a bit for each, and a cursor that counts the bits
// below it moves only as far as its quantile does.
#include "tenfold/core/window/sorted_windows.h"

#include <bit>
#include <numeric>

#include "tenfold/core/simd/sliding.h"

namespace tenfold::window {
namespace {

// A vector's sorted lines then fit the first-level cache.
constexpr int64_t kLongestShortWindow = 512;

template <typename Key>
class ShortWindows final : public SortedWindows<Key> {
 public:
  ShortWindows(const Panel& panel, const PanelKeys<Key>& keys, int64_t picks)
      : panel_(panel),
        keys_(keys),
        picks_(picks),
        sorted_(buffer_.Reserve<Key>((panel.depth() + 1) * panel.lanes)) {
    std::fill_n(sorted_, (panel.depth() + 1) * panel.lanes, std::numeric_limits<Key>::max());
    for (int64_t lane = 0; lane < panel.lanes; lane += kLanes) {
      for (int64_t line = 0; line < panel.WindowOf(-1).count; ++line) Replace(lane, -1, line);
    }
  }

  void Pick(Range rows, const int32_t* ranks, Key* keys) override {
    const int64_t size = rows.count * panel_.lanes;
    for (int64_t lane = 0; lane < panel_.lanes; lane += kLanes) {
      const Key* sorted = SortedAt(lane);
      for (int64_t row = 0; row < rows.count; ++row) {
        Replace(lane, panel_.Leaving(rows).first + row, panel_.Entering(rows).first + row);
        for (int64_t at = row * panel_.lanes + lane; at < picks_ * size; at += size) {
          if (panel_.mask.data == nullptr) {
            std::memcpy(keys + at, sorted + ranks[at] * kLanes, simd::kVectorBytes);
            continue;
          }
          for (int64_t i = 0; i < kLanes; ++i) keys[at + i] = sorted[ranks[at + i] * kLanes + i];
        }
      }
    }
  }

 private:
  static constexpr int64_t kLanes = simd::kVectorBytes / sizeof(Key);

  [[nodiscard]] Key* SortedAt(int64_t lane) const { return sorted_ + lane * (panel_.depth() + 1); }

  // A line that is not there has the greatest key, and those beyond `depth` stay so.
  void Replace(int64_t lane, int64_t leaving, int64_t entering) {
    Key* sorted = SortedAt(lane);
    const auto line_at = [&](int64_t line) {
      const bool is_there = line >= 0 && line < panel_.lines;
      return reinterpret_cast<const std::byte*>(is_there ? keys_.Line(line) + lane
                                                         : sorted + panel_.depth() * kLanes);
    };
    simd::ReplaceSorted(sizeof(Key), reinterpret_cast<std::byte*>(sorted),
                        std::min(panel_.depth(), entering + 1), line_at(leaving),
                        line_at(entering));
  }

  const Panel& panel_;
  const PanelKeys<Key>& keys_;
  int64_t picks_;
  simd::Buffer buffer_;
  Key* sorted_;
};

// One lane's window, as a set of its lines' ranks.
template <typename Key>
class RankSet {
 public:
  RankSet(const PanelKeys<Key>& keys, int64_t lane, int64_t lines, int64_t picks)
      : sorted_(lines), ranks_(lines), bits_(lines / 64 + 1), cursors_(picks) {
    std::vector<Entry> entries(lines);
    for (int64_t line = 0; line < lines; ++line)
      entries[line] = {keys.Line(line)[lane], static_cast<int32_t>(line)};
    SortByRadix(entries);
    for (int64_t rank = 0; rank < lines; ++rank) {
      sorted_[rank] = entries[rank].key;
      ranks_[entries[rank].line] = static_cast<int32_t>(rank);
    }
  }

  // `change` is 1 for a line that enters, and -1 for one that leaves.
  void Toggle(int64_t line, int64_t change) {
    const int64_t word = ranks_[line] >> 6;
    bits_[word] ^= uint64_t{1} << (ranks_[line] & 63);
    for (Cursor& cursor : cursors_) cursor.below += word < cursor.word ? change : 0;
  }

  Key Select(int64_t pick, int64_t rank) {
    auto& [word, below] = cursors_[pick];
    while (below > rank) below -= std::popcount(bits_[--word]);
    while (below + std::popcount(bits_[word]) <= rank) below += std::popcount(bits_[word++]);
    int64_t skipped = rank - below;
    int bit = 0;
    for (int half = 32; half > 0; half /= 2) {
      const int count = std::popcount(bits_[word] >> bit & ((uint64_t{1} << half) - 1));
      const int passes = count <= skipped ? -1 : 0;
      bit += half & passes;
      skipped -= count & passes;
    }
    return sorted_[word * 64 + bit];
  }

 private:
  struct Entry {
    Key key;
    int32_t line;
  };
  struct Cursor {
    int64_t word = 0;
    int64_t below = 0;  // The bits that are set in earlier words.
  };

  static void SortByRadix(std::vector<Entry>& entries) {
    using Bits = std::make_unsigned_t<Key>;
    constexpr size_t kDigitBits = 11;
    std::vector<Entry> moved(entries.size());
    for (size_t shift = 0; shift < 8 * sizeof(Key); shift += kDigitBits) {
      const auto digit = [shift](const Entry& entry) {
        return static_cast<Bits>(entry.key ^ std::numeric_limits<Key>::min()) >> shift &
               ((1U << kDigitBits) - 1);
      };
      std::array<size_t, 1U << kDigitBits> places{};
      for (const Entry& entry : entries) ++places[digit(entry)];
      if (places[digit(entries[0])] == entries.size()) continue;
      size_t total = 0;
      for (size_t& place : places) total += std::exchange(place, total);
      for (const Entry& entry : entries) moved[places[digit(entry)]++] = entry;
      entries.swap(moved);
    }
  }

  std::vector<Key> sorted_;
  std::vector<int32_t> ranks_;  // Of each line.
  std::vector<uint64_t> bits_;
  std::vector<Cursor> cursors_;
};

// The clones have an instruction that counts bits.
template <typename Key>
TENFOLD_VECTORIZED void PickInLane(RankSet<Key>& set, const Panel& panel, Range rows, int64_t picks,
                                   const int32_t* ranks, Key* keys) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t entering = panel.Entering(rows).first + row;
    const int64_t leaving = panel.Leaving(rows).first + row;
    if (entering < panel.lines) set.Toggle(entering, 1);
    if (leaving >= 0) set.Toggle(leaving, -1);
    for (int64_t pick = 0; pick < picks; ++pick) {
      const int64_t at = (pick * rows.count + row) * panel.lanes;
      const int64_t before = at - rows.count * panel.lanes;
      const bool repeats = pick > 0 && ranks[at] == ranks[before];
      keys[at] = repeats ? keys[before] : set.Select(pick, ranks[at]);
    }
  }
}

template <typename Key>
class LongWindows final : public SortedWindows<Key> {
 public:
  LongWindows(const Panel& panel, const PanelKeys<Key>& keys, int64_t picks)
      : panel_(panel), picks_(picks) {
    for (int64_t lane = 0; lane < panel.lanes; ++lane) {
      RankSet<Key>& set = sets_.emplace_back(keys, lane, panel.lines, picks);
      for (int64_t line = 0; line < panel.WindowOf(-1).count; ++line) set.Toggle(line, 1);
    }
  }

  void Pick(Range rows, const int32_t* ranks, Key* keys) override {
    for (int64_t lane = 0; lane < panel_.lanes; ++lane) {
      PickInLane(sets_[lane], panel_, rows, picks_, ranks + lane, keys + lane);
    }
  }

 private:
  const Panel& panel_;
  int64_t picks_;
  std::vector<RankSet<Key>> sets_;
};

}  // namespace

template <typename Key>
std::unique_ptr<SortedWindows<Key>> SortedWindows<Key>::Start(const Panel& panel,
                                                              const PanelKeys<Key>& keys,
                                                              int64_t picks) {
  if (panel.depth() <= kLongestShortWindow && panel.lanes % simd::kSlidingLanes == 0) {
    return std::make_unique<ShortWindows<Key>>(panel, keys, picks);
  }
  return std::make_unique<LongWindows<Key>>(panel, keys, picks);
}

template class SortedWindows<int32_t>;
template class SortedWindows<int64_t>;

}  // namespace tenfold::window
