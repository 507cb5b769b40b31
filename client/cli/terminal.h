// What the CLI shows on standard error. For one thread at a time.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace tenfold::cli {

// Text from a file or a server, on one line of bounded length and without control characters.
std::string Printable(std::string_view text);

// Writes "tenfold: <message>".
void Tell(std::string_view message);

// A bar that redraws itself on a terminal, and erases itself when it is destroyed.
class ProgressBar {
 public:
  // What to do when standard error is not a terminal.
  enum class Elsewhere : uint8_t { kNothing, kOccasionalLines };

  explicit ProgressBar(Elsewhere elsewhere);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Show(double fraction, const std::string& text);

 private:
  const bool on_terminal_;
  const Elsewhere elsewhere_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace tenfold::cli
