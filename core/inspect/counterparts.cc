#include "tenfold/core/inspect/counterparts.h"

#include <algorithm>
#include <array>
#include <map>

#include "tenfold/core/inspect/gguf_conversion.h"
#include "tenfold/core/inspect/names.h"

namespace tenfold::inspect {
namespace {

using ListedArray = SourceListing::Entry;
using ArraysByName = std::map<std::string, ListedArray*>;

absl::StatusOr<ArraysByName> ByNewName(DiffSide& side, std::span<const Rename> renames,
                                       const Context& context, const MemoryMeter& meter) {
  ArraysByName arrays;
  for (ListedArray& entry : side.listing.entries) {
    if (context.check_stop) TENFOLD_RETURN_IF_ERROR(context.check_stop());
    std::string name = entry.name = ShownName(entry.name, side.path);
    for (const auto& [pattern, replacement] : renames) {
      if (auto renamed = Renamed(name, pattern, replacement)) name = *std::move(renamed);
    }
    const int64_t growth = std::ssize(name) - std::ssize(entry.name);
    if (meter && growth > 0) TENFOLD_RETURN_IF_ERROR(meter(growth));
    if (const auto [place, is_new] = arrays.emplace(std::move(name), &entry); !is_new) {
      return InvalidField("renames", "both " + Quoted(place->second->name) + " and " +
                                         Quoted(entry.name) + " become " + Quoted(place->first));
    }
  }
  return arrays;
}

// Gives B's array the order of dimensions that A's has, if they have the same ones.
void AlignDimensions(const ListedArray& a, ListedArray& b) {
  if (!a.array.ok() || !b.array.ok()) return;
  const std::vector<std::string>& dims = a.array->dims;
  OpenedArray& other = *b.array;
  if (dims == other.dims || !std::ranges::is_permutation(dims, other.dims)) return;
  Dims order;
  for (const std::string& dim : dims) {
    if (std::ranges::count(other.dims, dim) != 1) return;
    order.push_back(std::ranges::find(other.dims, dim) - other.dims.begin());
  }
  if (auto aligned = ApplyViews(other.array, std::array<View, 1>{TransposeView{order}});
      aligned.ok()) {
    other.array = *std::move(aligned);
    other.dims = dims;
  }
}

// Gives the checkpoint's arrays the names and the order of elements that the GGUF file has. The
// caller's renames may have given them those names already.
void FollowConversion(const GgufConversion& conversion, const ArraysByName& gguf,
                      ArraysByName& checkpoint) {
  for (const auto& [name, entry] : ArraysByName(checkpoint)) {
    const std::optional<std::string> converted =
        GgufConversion::NameOf(gguf.contains(name) ? entry->name : name);
    if (!converted || !gguf.contains(*converted)) continue;
    if (*converted != name) {
      if (gguf.contains(name) || !checkpoint.emplace(*converted, entry).second) continue;
      checkpoint.erase(name);
    }
    if (!entry->array.ok()) continue;
    if (absl::StatusOr<Array> array = conversion.Convert(entry->array->array, *converted);
        array.ok()) {
      entry->array->array = *std::move(array);
    } else {
      entry->array = array.status();
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<Counterparts>> FindCounterparts(DiffSide& a, DiffSide& b,
                                                           std::span<const Rename> renames,
                                                           const Context& context,
                                                           const MemoryMeter& meter) {
  const std::span<ListedArray> a_entries = a.listing.entries;
  const std::span<ListedArray> b_entries = b.listing.entries;
  // An array without a name, as in a .npy file, meets the other side's only one.
  const bool are_lone = a_entries.size() == 1 && b_entries.size() == 1 &&
                        (a_entries[0].name.empty() || b_entries[0].name.empty());
  TENFOLD_ASSIGN_OR_RETURN(ArraysByName in_a, ByNewName(a, renames, context, meter));
  TENFOLD_ASSIGN_OR_RETURN(ArraysByName in_b, ByNewName(b, renames, context, meter));
  if (are_lone) in_b = {{in_a.begin()->first, b_entries.data()}};
  if (const auto made = GgufConversion::Of(a.listing.attrs_json))
    FollowConversion(*made, in_a, in_b);
  if (const auto made = GgufConversion::Of(b.listing.attrs_json))
    FollowConversion(*made, in_b, in_a);

  std::vector<Counterparts> pairs;
  for (const auto& [name, entry] : in_a) {
    const auto match = in_b.extract(name);
    if (!match.empty()) AlignDimensions(*entry, *match.mapped());
    pairs.push_back({name, entry, match.empty() ? nullptr : match.mapped()});
  }
  for (const auto& [name, entry] : in_b) pairs.push_back({name, nullptr, entry});
  std::ranges::stable_sort(pairs, [](const Counterparts& x, const Counterparts& y) {
    return (x.a == nullptr) == (y.a == nullptr) ? NameComesFirst(x.name, y.name) : y.a == nullptr;
  });
  return pairs;
}

}  // namespace tenfold::inspect
