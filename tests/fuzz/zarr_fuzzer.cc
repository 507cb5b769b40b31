// The input is a Zarr store. Each object is a line "==KEY" and its bytes, with newlines between.
#include "tenfold/core/format/zarr.h"
#include "tests/fuzz/container.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  const auto store = std::make_shared<format::MemoryStore>();
  store->remote = input.size() % 2 == 1;
  while (input.starts_with("==")) {
    const size_t key_end = input.find('\n');
    if (key_end == std::string_view::npos) break;
    const size_t end = std::min(input.find("\n==", key_end + 1), input.size());
    store->objects[std::string(input.substr(2, key_end - 2))] =
        input.substr(key_end + 1, end - key_end - 1);
    input.remove_prefix(std::min(end + 1, input.size()));
  }
  store->can_list = !store->objects.contains(".zmetadata");
  return ReadsWhole(*format::OpenZarr(store, ""));
}

}  // namespace tenfold
