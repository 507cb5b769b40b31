#include "tests/core/engine/harness.h"

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <utility>

#include "tenfold/core/engine/stream.h"
#include "tenfold/core/simd/target.h"

namespace tenfold {
namespace {

int64_t FromEnvironment(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoll(text);
}

const testing::TestInfo& CurrentTest() {
  return *testing::UnitTest::GetInstance()->current_test_info();
}

// `tensor` broadcasts to a shape that holds `part`.
TensorView PartOfOperand(TensorView tensor, const Region& part) {
  Layout& layout = tensor.layout;
  const size_t skipped = part.shape.size() - layout.shape.size();
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1 && ElementCount(part.shape) > 0) {
      layout.offset += part.origin[skipped + axis] * layout.strides[axis];
    }
    layout.shape[axis] = std::min(layout.shape[axis], part.shape[skipped + axis]);
  }
  return tensor;
}

// Cuts the reduced axes at random, into about `count` parts; some are empty.
std::vector<Region> RandomParts(Random& random, const Plan& plan, int64_t count) {
  std::vector<Region> parts = {{Dims(plan.shape.size(), 0), plan.shape}};
  for (int64_t cut = 0; cut < count && !plan.shape.empty(); ++cut) {
    const int64_t axis = random.Between(0, std::ssize(plan.shape) - 1);
    if (!plan.reduced[axis]) continue;
    Region& first = parts[random.Between(0, std::ssize(parts) - 1)];
    Region second = first;
    first.shape[axis] = random.Between(0, first.shape[axis]);
    second.origin[axis] += first.shape[axis];
    second.shape[axis] -= first.shape[axis];
    parts.push_back(std::move(second));
  }
  return parts;
}

}  // namespace

void ForEachSeed(int count, const std::function<void(Random&)>& test) {
  // Each test draws its own cases from a seed.
  uint64_t salt = 0;
  for (const char letter : std::string_view(CurrentTest().name()))
    salt = Random(salt + letter).Bits();
  const int64_t first = FromEnvironment("TENFOLD_TEST_SEED", 0);
  const int64_t end = first + count * FromEnvironment("TENFOLD_TEST_SCALE", 1);
  for (int64_t seed = first; seed < end && CurrentTest().result()->total_part_count() < 3; ++seed) {
    SCOPED_TRACE("TENFOLD_TEST_SEED=" + std::to_string(seed));
    Random random(Random(salt + seed).Bits());
    test(random);
  }
}

void ForEachTarget(const std::function<void()>& test) {
  static const std::vector<std::string> targets = AvailableSimdTargets();
  ASSERT_FALSE(targets.empty());
  for (const std::string& target : targets) {
    SCOPED_TRACE(target);
    ASSERT_TRUE(UseSimdTarget(target));
    const int failures = CurrentTest().result()->total_part_count();
    test();
    if (CurrentTest().result()->total_part_count() > failures) break;
  }
  ASSERT_TRUE(UseSimdTarget(targets.front()));
}

Context OnThreads(int threads) {
  static ThreadPool two(2);
  static ThreadPool seven(7);
  return {.pool = threads == 1 ? nullptr : threads == 2 ? &two : &seven};
}

void ExpectEverywhere(const Case& request, const Expectation& expected) {
  ForEachTarget([&] {
    const absl::StatusOr<Result> result = Reduce(request);
    ASSERT_EQ(Mismatch(expected, result), "") << request.Describe();
    for (const int threads : {2, 7}) {
      ASSERT_EQ(BitDifference(result, Reduce(request, OnThreads(threads))), "")
          << threads << " threads, " << request.Describe();
    }
  });
}

absl::StatusOr<Result> ReduceStreamed(const Case& request, const std::vector<SharedBytes>& pieces,
                                      const Context& context) {
  const Layout& layout = request.tensor.layout;
  TENFOLD_ASSIGN_OR_RETURN(Plan plan, MakePlan(request.spec, layout.dtype, layout.shape));
  Accumulator accumulator(std::move(plan), context);
  TENFOLD_ASSIGN_OR_RETURN(
      BlockStream stream, BlockStream::Create({layout, request.tensor.bytes->size(), request.mask},
                                              std::bind_front(&Accumulator::Update, &accumulator)));
  for (const SharedBytes& piece : pieces) {
    TENFOLD_RETURN_IF_ERROR(stream.Append(piece));
    TENFOLD_RETURN_IF_ERROR(stream.Drain());
  }
  TENFOLD_RETURN_IF_ERROR(stream.Close());
  return accumulator.Finish();
}

Input InputOf(const Case& request) {
  const reference::Companions& companions = request.companions;
  return {request.tensor, request.mask, companions.second, companions.weights, companions.labels};
}

Case PartOf(Case request, const Region& part) {
  request.tensor = PartOfOperand(request.tensor, part);
  auto& [second, weights, labels] = request.companions;
  for (std::optional<TensorView>* operand : {&request.mask, &second, &weights, &labels}) {
    if (*operand) *operand = PartOfOperand(**operand, part);
  }
  return request;
}

absl::StatusOr<Partial> PartialOf(const Case& request, const Region& part, const Context& context,
                                  const std::optional<Dims>& full_shape) {
  const Layout& layout = request.tensor.layout;
  TENFOLD_ASSIGN_OR_RETURN(
      Partial partial, Partial::Create(request.spec, layout.dtype, part.shape,
                                       {full_shape.value_or(layout.shape), part.origin}, context,
                                       request.companions.roles()));
  TENFOLD_RETURN_IF_ERROR(
      partial.Update(InputOf(PartOf(request, part)), Dims(part.shape.size(), 0)));
  return partial;
}

absl::StatusOr<Result> MergeAtRandom(Random& random, const Case& request) {
  const Layout& layout = request.tensor.layout;
  TENFOLD_ASSIGN_OR_RETURN(const Plan plan, MakePlan(request.spec, layout.dtype, layout.shape,
                                                     request.companions.roles()));
  std::vector<std::string> states;
  for (const Region& part : RandomParts(random, plan, random.LogUniform(24))) {
    TENFOLD_ASSIGN_OR_RETURN(const Partial partial, PartialOf(request, part));
    states.push_back(partial.Serialize());
  }
  while (states.size() > 1) {
    random.Shuffle(states);
    TENFOLD_ASSIGN_OR_RETURN(Partial merged, Partial::Parse(states.front(), {}));
    TENFOLD_ASSIGN_OR_RETURN(const Partial other, Partial::Parse(states.back(), {}));
    TENFOLD_RETURN_IF_ERROR(merged.Merge(other));
    states.front() = merged.Serialize();
    states.pop_back();
  }
  TENFOLD_ASSIGN_OR_RETURN(const Partial whole, Partial::Parse(states.front(), {}));
  return whole.Finish();
}

Case CaseOf(ReduceSpec spec, DType dtype, const Dims& shape, const std::vector<Number>& numbers) {
  return {std::move(spec), reference::TensorOf(dtype, shape, numbers).view()};
}

testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                               std::string_view message_part) {
  if (status.code() == code && status.ToString().find(message_part) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status.ToString();
}

std::string ReadSourceFile(const std::string& path) {
  std::ifstream file(TENFOLD_SOURCE_DIR "/" + path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace tenfold
