// What the engine's tests share: seeds, thread pools, and the ways of running one case.
//
// TENFOLD_TEST_SEED moves the property tests to other seeds, and TENFOLD_TEST_SCALE multiplies
// their number of cases. A failure prints its seed, which as TENFOLD_TEST_SEED runs it first.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "tenfold/core/engine/partial.h"
#include "tenfold/core/engine/reduce.h"
#include "tests/reference/oracle.h"
#include "tests/reference/random.h"

namespace tenfold {

using reference::BitDifference;
using reference::Case;
using reference::Expectation;
using reference::Mismatch;
using reference::Number;
using reference::Random;
using reference::Wide;

// Runs `test` on `count` seeds, and stops after a few failures.
void ForEachSeed(int count, const std::function<void(Random&)>& test);

// Runs `test` with each SIMD target that this CPU has.
void ForEachTarget(const std::function<void()>& test);

// Precondition: `threads` is 1, 2 or 7.
Context OnThreads(int threads);

inline Expectation Expect(const Case& request) {
  return reference::Expect(request.spec, request.tensor, request.mask, request.companions);
}

Input InputOf(const Case& request);

inline absl::StatusOr<Result> Reduce(const Case& request, const Context& context = {}) {
  return Reduce(request.spec, InputOf(request), context);
}

// On every target the result is as expected, with the same bits on 1, 2 and 7 threads.
void ExpectEverywhere(const Case& request, const Expectation& expected);
inline void ExpectRightEverywhere(const Case& request) {
  ExpectEverywhere(request, Expect(request));
}

// Sends the tensor's buffer through a BlockStream in `pieces`.
absl::StatusOr<Result> ReduceStreamed(const Case& request, const std::vector<SharedBytes>& pieces,
                                      const Context& context = {});

// The same request, of one part of each operand.
Case PartOf(Case request, const Region& part);

// The state of one part of the tensor, whose shape is the default `full_shape`.
absl::StatusOr<Partial> PartialOf(const Case& request, const Region& part,
                                  const Context& context = {},
                                  const std::optional<Dims>& full_shape = {});

// Cuts the tensor into parts and merges their states in a random tree, with each state on its way
// there written and read again.
absl::StatusOr<Result> MergeAtRandom(Random& random, const Case& request);

Case CaseOf(ReduceSpec spec, DType dtype, const Dims& shape, const std::vector<Number>& numbers);

testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                               std::string_view message_part);
inline testing::AssertionResult IsRefused(const absl::Status& status,
                                          std::string_view message_part) {
  return Fails(status, absl::StatusCode::kInvalidArgument, message_part);
}

// A file's contents, by its path from the project's root.
std::string ReadSourceFile(const std::string& path);

}  // namespace tenfold

#define ASSERT_OK(...) ASSERT_EQ((__VA_ARGS__), absl::OkStatus())
