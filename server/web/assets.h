// The files that are built into the server: the page, and the OpenAPI description. Thread-safe.
#pragma once

#include <optional>
#include <string_view>

#include "server/web/body.h"

namespace tenfold::web {

// Nothing unless the URL is one of theirs.
std::optional<Body> FindAsset(std::string_view url);

}  // namespace tenfold::web
