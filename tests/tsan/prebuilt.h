// Included before every source. Abseil's and protobuf's headers change their layouts under
// ThreadSanitizer, and would then disagree with the libraries, which were built without it.
#pragma once

#include "absl/base/config.h"

#undef ABSL_HAVE_THREAD_SANITIZER

// The loader picks a clone before ThreadSanitizer has started, and would crash in instrumented
// code.
#define target_clones(...) noinline
