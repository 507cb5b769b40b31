// Runs a program for what it prints. Thread-safe.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold {

// This process's variables, each as NAME=VALUE.
std::vector<std::string> EnvironmentNow();

// The standard output of `words[0]`, which is looked up on the PATH. It gets no shell and no input,
// and its standard error is dropped. It is killed if it outlasts `patience` or prints over 1 MiB.
// Errors hold none of its words or output.
absl::StatusOr<std::string> OutputOfProgram(std::vector<std::string> words,
                                            std::vector<std::string> environment,
                                            absl::Duration patience);

}  // namespace tenfold
