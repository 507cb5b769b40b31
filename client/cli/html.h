// What the CLI's pages share. They load nothing else.
#pragma once

#include <string>
#include <string_view>

namespace tenfold::cli {

// Any text, fit for an element or a quoted attribute.
std::string Escaped(std::string_view text);

// A page up to the end of its heading. `style` is trusted, and adds to the common style sheet.
// The page may go on to have `script`, and the browser will run no other.
std::string PageStart(std::string_view title, const char* style, std::string_view script = "");

}  // namespace tenfold::cli
