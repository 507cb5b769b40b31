// Computes labelled arrays into a Zarr store, a NetCDF-4 file or a .npy file, of any size. Each
// chunk is compressed and written by the task that computes it. One thread at a time may use a
// Saving.
#pragma once

#include <memory>

#include "tenfold/core/exec/context.h"
#include "tenfold/core/save/request.h"

namespace tenfold::save {

struct Receipt {
  struct Entry {
    std::string name;
    Dims chunks;
  };

  std::vector<Entry> variables;
  int64_t stored_bytes = 0;
  std::string draft;  // From Begin.
};

// Destroying one that has not finished leaves the path as it was.
class Saving {
 public:
  // These validate and plan. They read coordinates, and write no elements.
  static absl::StatusOr<Saving> Whole(const Sources& sources, const Request& request,
                                      const Context& context);
  // Starts a Zarr store whose deferred variables other calls and processes will write.
  static absl::StatusOr<Saving> Begin(const Sources& sources, const Request& request,
                                      const Context& context);
  // Writes a box of each variable into such a draft.
  static absl::StatusOr<Saving> Boxes(const Sources& sources, const Request& request,
                                      const std::string& draft, const Context& context);

  Saving(Saving&&) noexcept;
  Saving& operator=(Saving&&) noexcept;
  ~Saving();

  // An upper bound on what the next two allocate, apart from what they ask the context for.
  [[nodiscard]] int64_t working_bytes() const;
  absl::Status Write();
  // After Write. A whole save takes its name, and a draft that was begun is left for later calls.
  absl::StatusOr<Receipt> Finish();

 private:
  struct Impl;
  explicit Saving(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// Whole, Write and Finish.
absl::StatusOr<Receipt> Save(const Sources& sources, const Request& request,
                             const Context& context = {});

// The ends of a save that Saving::Begin started.
absl::Status Commit(const Sources& sources, const std::string& path, const std::string& draft);
absl::Status Abandon(const Sources& sources, const std::string& path, const std::string& draft);

}  // namespace tenfold::save
