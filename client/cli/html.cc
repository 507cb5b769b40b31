#include "client/cli/html.h"

#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

constexpr char kPageStart[] = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'%s">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<style>
:root { color-scheme: light dark; --rule: #8884; --blue: #2f7bd9; --amber: #d98a00; --red: #d9453d; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 920px; margin: 2em auto; padding: 0 1em; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; } h2 { font-size: 1.1em; margin: 1.8em 0 .4em; }
.figures { display: flex; flex-wrap: wrap; gap: .7em; }
.figures div { flex: 1 1 7em; border: 1px solid var(--rule); border-radius: 6px; padding: .6em .8em; }
.figures b { display: block; font-size: 1.35em; white-space: nowrap; }
table { border-collapse: collapse; width: 100%%; font-size: .9em; }
th, td { border-bottom: 1px solid var(--rule); padding: .35em .5em; text-align: right; white-space: nowrap; }
.text { text-align: left; white-space: normal; }
svg text { font-size: 12px; fill: currentColor; }
.grid { stroke: var(--rule); } .bar { fill: var(--blue); }%s</style>
<h1>%s</h1>
)";

std::string PolicyAllowing(std::string_view script) {
  if (script.empty()) return "";
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(script.data()), script.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return "; script-src 'sha256-" + absl::Base64Escape(digest) + "'";
}

}  // namespace

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string PageStart(std::string_view title, const char* style, std::string_view script) {
  return absl::StrFormat(kPageStart, PolicyAllowing(script), Escaped(title), style, Escaped(title));
}

}  // namespace tenfold::cli
