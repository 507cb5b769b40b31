// Runs a fuzz target on each file of a directory. A file whose name starts with "bad-" must be
// refused and any other accepted, so the seeds cannot silently stop reaching the code they are for.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "tests/fuzz/fuzzer.h"

int main(int argc, char** argv) {
  tenfold::Check(argc == 2 && !std::filesystem::is_empty(argv[1]), "give a directory of inputs");
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    const std::string name = entry.path().filename();
    std::cerr << name << "\n";
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    const bool accepted = tenfold::Fuzz(input);
    tenfold::Check(accepted != name.starts_with("bad-"), accepted ? "accepted" : "refused");
  }
}
