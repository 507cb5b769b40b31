#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

namespace tenfold::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawPeriod{100};
constexpr std::chrono::seconds kLinePeriod{5};
constexpr char kEraseLine[] = "\r\x1b[K";

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string Printable(std::string_view text) {
  constexpr size_t kMaxLength = 1000;
  std::string line(text.substr(0, kMaxLength));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  // Terminals obey U+0080 to U+009F too.
  for (size_t i = 0; i + 1 < line.size(); ++i) {
    if (line[i] == '\xc2' && (line[i + 1] & 0xe0) == 0x80) line.replace(i, 2, " ");
  }
  return text.size() > kMaxLength ? line + "..." : line;
}

void Tell(std::string_view message) { std::cerr << "tenfold: " + Printable(message) + "\n"; }

ProgressBar::ProgressBar(Elsewhere elsewhere)
    : on_terminal_(isatty(STDERR_FILENO) == 1), elsewhere_(elsewhere) {
  if (!on_terminal_) next_ = std::chrono::steady_clock::now() + kLinePeriod;
}

ProgressBar::~ProgressBar() {
  if (drawn_) std::cerr << kEraseLine;
}

void ProgressBar::Show(double fraction, const std::string& text) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + (on_terminal_ ? kRedrawPeriod : kLinePeriod);
  if (on_terminal_) {
    constexpr size_t kWidth = 16;
    std::string bar(static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * kWidth), '#');
    bar.resize(kWidth, '.');
    // A line that wrapped could not be erased.
    std::cerr << kEraseLine + ("[" + bar + "] " + text).substr(0, TerminalWidth() - 1);
    drawn_ = true;
  } else if (elsewhere_ == Elsewhere::kOccasionalLines) {
    std::cerr << text + "\n";
  }
}

}  // namespace tenfold::cli
