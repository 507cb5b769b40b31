#include "tenfold/core/ops/paged_group.h"

#include <algorithm>
#include <bit>

namespace tenfold::ops {
namespace {

constexpr uint64_t kKeySign = uint64_t{1} << 63;

Uint128 CodeOf(int64_t key, uint64_t weight) {
  return Uint128{static_cast<uint64_t>(key) ^ kKeySign} << 64 | weight;
}

// Enough for every value of a 16-bit dtype, if the room is large.
int64_t MostPartsFor(int64_t room) { return std::clamp<int64_t>(room / 64, 256, 1 << 16); }

}  // namespace

// The parts of one split, those that are kept of it, and the bins as they grow.
int64_t PagedGroup::BytesFor(int64_t room) { return 8 * MostPartsFor(room) * int64_t{sizeof(Bin)}; }

PagedGroup::PagedGroup(const KeyFormat& format, const KeyedElements& room, std::byte* scratch,
                       const TakePass& take_pass)
    : SortedGroup(format, {}),
      take_pass_(take_pass),
      rooms_{room.Slice({0, room.count / 2}), room.Slice({room.count / 2, room.count / 2})},
      scratch_(scratch),
      most_parts_(MostPartsFor(room.count)) {}

void PagedGroup::Count() {
  const simd::KeyOrder& order = format().order;
  const int64_t lowest = order.KeyOf(BitsOfLowest(order.dtype));
  const int64_t highest =
      IsFloat(order.dtype) ? order.greatest_key() : order.KeyOf(BitsOfHighest(order.dtype));
  bins_ = Split({CodeOf(lowest, 0), CodeOf(highest, ~uint64_t{0})});
  set_size(bins_.empty() ? 0 : bins_.back().ranks.first + bins_.back().ranks.count);
}

void PagedGroup::Add(const KeyedElements& elements) {
  const Code low = wanted_.low;
  const Code span = wanted_.high - low;
  int64_t kept = 0;
  for (int64_t i = 0; i < elements.count; ++i) {
    const int64_t key = elements.Key(i);
    const uint64_t weight = elements.Weight(i);
    elements.Set(kept, key, weight);
    kept += CodeOf(key, weight) - low <= span ? 1 : 0;
  }
  if (kept == 0) return;
  if (parts_.empty()) return target_.Paste(collected_.fetch_add(kept), elements.Slice({0, kept}));
  const Lock lock(mutex_);
  for (int64_t i = 0; i < kept; ++i) {
    const Code code = CodeOf(elements.Key(i), elements.Weight(i));
    Bin& part = parts_[static_cast<size_t>((code - low) >> shift_)];
    part.low = std::min(part.low, code);
    part.high = std::max(part.high, code);
    ++part.ranks.count;
  }
}

// Neighbouring parts are joined while they fit a page. But if each has one value, and the bins stay
// few, they are kept apart, since they then need no further pass.
std::vector<PagedGroup::Bin> PagedGroup::Split(const Bin& bin) {
  wanted_ = bin;
  shift_ = 0;
  while ((bin.high - bin.low) >> shift_ >= static_cast<Code>(most_parts_)) ++shift_;
  parts_.assign(most_parts_, {});
  status_.Update(take_pass_());
  std::vector<Bin> parts = std::exchange(parts_, {});
  std::erase_if(parts, [](const Bin& part) { return part.ranks.count == 0; });
  const bool stay_apart =
      std::ssize(bins_) < most_parts_ &&
      std::ranges::all_of(parts, [](const Bin& part) { return part.low == part.high; });
  std::vector<Bin> joined;
  int64_t rank = bin.ranks.first;
  for (const Bin& part : parts) {
    const int64_t count = part.ranks.count;
    if (stay_apart || joined.empty() || joined.back().ranks.count + count > rooms_[0].count) {
      joined.push_back({part.low, part.high, {rank, 0}});
    }
    joined.back().high = part.high;
    joined.back().ranks.count += count;
    rank += count;
  }
  if (!bins_.empty()) CheckCount(rank - bin.ranks.first, bin.ranks.count);
  return joined;
}

void PagedGroup::Collect(const Bin& bin, SortedPage& page, const KeyedElements& room) {
  wanted_ = bin;
  target_ = room.Slice({0, bin.ranks.count});
  collected_ = 0;
  status_.Update(take_pass_());
  CheckCount(collected_, bin.ranks.count);
  if (!status_.ok()) return;
  target_.Sort(scratch_);
  page = {bin.ranks, target_};
}

void PagedGroup::CheckCount(int64_t found, int64_t expected) {
  if (found == expected) return;
  status_.Update(absl::FailedPreconditionError("the input changed while it was being read"));
}

SortedPage PagedGroup::Load(int64_t rank) {
  const auto single =
      KeyedElements::In(reinterpret_cast<std::byte*>(repeated_.data()), format(), 1);
  while (status_.ok()) {
    if (pages_[1 - latest_].Has(rank)) latest_ = 1 - latest_;
    if (pages_[latest_].Has(rank)) return pages_[latest_];
    const auto first_rank = [](const Bin& bin) { return bin.ranks.first; };
    const auto bin = std::ranges::upper_bound(bins_, rank, {}, first_rank) - 1;
    if (bin->low == bin->high) {
      const auto key = static_cast<int64_t>(static_cast<uint64_t>(bin->low >> 64) ^ kKeySign);
      single.Set(0, key, static_cast<uint64_t>(bin->low));
      return {bin->ranks, single};
    }
    if (bin->ranks.count <= rooms_[0].count) {
      Collect(*bin, pages_[1 - latest_], rooms_[1 - latest_]);
    } else {
      const std::vector<Bin> parts = Split(*bin);
      bins_.insert(bins_.erase(bin), parts.begin(), parts.end());
    }
  }
  single.Set(0, 0, 0);
  return {{0, size()}, single};
}

}  // namespace tenfold::ops
