#include "server/web/assets.h"

#include <array>

namespace tenfold::web {
namespace {

struct Asset {
  std::string_view path;
  const char* type;
  std::string_view content;
};

constexpr auto kAssets = std::to_array<Asset>({
    {
        "/",
        "text/html; charset=utf-8",
#include "index.html.inc"
    },
    {
        "/openapi.json",
        kJsonType,
#include "openapi.json.inc"
    },
    {
        "/page.css",
        "text/css; charset=utf-8",
#include "page.css.inc"
    },
    {
        "/page.js",
        "text/javascript; charset=utf-8",
#include "page.js.inc"
    },
    {
        "/plot.js",
        "text/javascript; charset=utf-8",
#include "plot.js.inc"
    },
});

}  // namespace

std::optional<Body> FindAsset(std::string_view url) {
  for (const Asset& asset : kAssets) {
    if (asset.path != url.substr(0, url.find('?'))) continue;
    Body body(asset.type);
    body.Add(asset.content);
    body.Seal();
    return body;
  }
  return std::nullopt;
}

}  // namespace tenfold::web
