// The input is a FITS file without its padding, which would leave a fuzzer little else to change.
// Headers and data take turns, with "~~~~" between them, and a header has a card on each line.
#include "absl/strings/str_split.h"
#include "tenfold/core/image/fits.h"
#include "tenfold/core/image/fits_header.h"
#include "tests/fuzz/container.h"

namespace tenfold {
namespace {

std::string Padded(const std::string& input) {
  std::string file;
  const auto pad = [&](size_t multiple, char with) {
    file.resize((file.size() + multiple - 1) / multiple * multiple, with);
  };
  bool is_header = true;
  for (const auto section : absl::StrSplit(input, "~~~~")) {
    pad(image::kFitsBlockBytes, is_header ? '\0' : ' ');
    if (is_header) {
      for (const auto card : absl::StrSplit(section, '\n')) {
        file.append(card.data(), card.size());
        pad(80, ' ');
      }
    } else {
      file.append(section.data(), section.size());
    }
    is_header = !is_header;
  }
  return file;
}

}  // namespace

bool Fuzz(std::string_view input) {
  const auto store = std::make_shared<format::MemoryStore>();
  store->remote = input.size() % 2 == 1;
  store->objects["file.fits"] = Padded(std::string(input));
  const absl::StatusOr<format::SharedContainer> file = image::OpenFits(store->File("file.fits"));
  return Passed(file.status()) && ReadsWhole(**file);
}

}  // namespace tenfold
