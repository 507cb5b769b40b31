// Turns the arguments of `tenfold reduce` into the sources of a reduction.
#pragma once

#include <string>
#include <vector>

#include "client/cli/reduce/flags.h"

namespace tenfold::cli {

// Standard input, copied to a temporary file without a name. So it may be of any size, and can be
// read in any order and more than once.
absl::StatusOr<SharedBytes> SpoolStandardInput();

// Files are only named. `piped` is the content of an INPUT of "-".
absl::StatusOr<Reduction> NameOperands(const ReduceFlags& flags, const SharedBytes& piped);

// Replaces each local file by a tensor that can be sent, if all are plain: .npy, safetensors or
// raw.
bool OpenForSending(Reduction& reduction);
// For an input beside the server: does so for each other operand that is a plain local file.
void OpenSidesForSending(const ReduceFlags& flags, Reduction& reduction);

// An operand that names its axes belongs with the input as that is stored, so it gets its selection
// and its views. With --by-position it loses its names instead. This selects from the input too.
absl::Status PlaceOperands(const Client& client, const CallOptions& options,
                           const ReduceFlags& flags, Reduction& reduction);

// The name of the input's array, if one is given.
std::string InputName(const ReduceFlags& flags);

// The paths and patterns that the command reads.
std::vector<std::string> InputPaths(const ReduceFlags& flags);

}  // namespace tenfold::cli
