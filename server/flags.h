// The command line, and the TENFOLD_* variables that stand in for it.
#pragma once

#include <variant>

#include "server/admission/options.h"

namespace tenfold::server {

// The options, or the exit status once help, the version or a usage error has been printed.
std::variant<Options, int> ParseFlags(int argc, const char* const* argv);

}  // namespace tenfold::server
