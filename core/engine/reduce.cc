#include "tenfold/core/engine/reduce.h"

#include <deque>

#include "tenfold/core/engine/executor.h"
#include "tenfold/core/engine/outflow.h"
#include "tenfold/core/graph/window.h"

namespace tenfold {
namespace {

using engine::Program;
using planner::Reader;

absl::StatusOr<Reader> ReaderOf(const Program& program, const Input& input) {
  TENFOLD_ASSIGN_OR_RETURN(const engine::Operands operands, engine::OperandsOf(program, input));
  return Reader::Reducing(program, operands);
}

// The tensors that an array's elements are read into.
class Elements {
 public:
  explicit Elements(Array array) : array_(std::move(array)) {}

  // It refers to this object, which need not be allocated until the reader runs.
  Reader reader(bool wrap) {
    Reader reader =
        Reader::Copying(engine::WithPlaceholders(array_).node(), wrap,
                        planner::SinkInto(values_, array_.may_miss() ? &missing_ : nullptr));
    reader.copies_source = graph::IsBoxOfSource(array_.node());
    return reader;
  }

  void Allocate() {
    values_ = Tensor(array_.dtype(), array_.shape());
    if (array_.may_miss()) missing_ = Tensor(DType::kBool, array_.shape());
  }

  Result Take() {
    Result result = {.outputs = {{Op::kNone, std::move(values_)}}};
    if (array_.may_miss()) result.missing = std::move(missing_);
    return result;
  }

 private:
  Array array_;
  Tensor values_;
  Tensor missing_;
};

}  // namespace

absl::StatusOr<Result> Reduce(const Plan& plan, const Input& input, const Context& context) {
  const Program program(plan, /*only_finishes=*/true);
  TENFOLD_ASSIGN_OR_RETURN(Reader reader, ReaderOf(program, input));
  engine::Finisher finisher(program);
  TENFOLD_RETURN_IF_ERROR(engine::Execute(std::move(reader), {.finisher = &finisher}, context));
  return std::move(finisher).Take();
}

absl::StatusOr<Result> Reduce(const ReduceSpec& spec, const Input& input, const Context& context) {
  TENFOLD_ASSIGN_OR_RETURN(const BoundReduction bound, Bind(spec, input, context));
  return Reduce(bound.plan, bound.input, context);
}

struct Computation::Impl {
  // A reduction, or else the elements of an array.
  struct Item {
    absl::Status refusal;
    std::optional<Program> program;
    std::shared_ptr<Elements> elements;
  };

  void Plan(std::vector<Reader> readers) {
    schedule = planner::MakeSchedule(std::move(readers), context.threads(), context);
  }

  const Context context;
  const std::vector<BoundReduction> reductions = {};
  std::deque<Item> items = {};
  planner::Schedule schedule = {};
};

Computation::Computation(std::vector<BoundReduction> reductions, Context context)
    : impl_(new Impl{std::move(context), std::move(reductions)}) {
  std::vector<Reader> readers;
  for (const auto& [plan, input] : impl_->reductions) {
    Impl::Item& item = impl_->items.emplace_back();
    absl::StatusOr<Reader> reader =
        ReaderOf(item.program.emplace(plan, /*only_finishes=*/true), input);
    item.refusal = reader.status();
    if (reader.ok()) readers.push_back(*std::move(reader));
  }
  impl_->Plan(std::move(readers));
}

Computation::Computation(const std::vector<Array>& arrays, Context context, bool wrap)
    : impl_(new Impl{std::move(context)}) {
  std::vector<Reader> readers;
  for (const Array& array : arrays) {
    Impl::Item& item = impl_->items.emplace_back();
    item.refusal = CheckArray(array, "tensor");
    if (!item.refusal.ok()) continue;
    item.elements = std::make_shared<Elements>(array);
    readers.push_back(item.elements->reader(wrap));
  }
  impl_->Plan(std::move(readers));
}

Computation::Computation(Computation&&) noexcept = default;
Computation& Computation::operator=(Computation&&) noexcept = default;
Computation::~Computation() = default;

int64_t Computation::working_bytes() const { return impl_->schedule.working_bytes(); }

Explanation Computation::Explain() const {
  return planner::Explain(impl_->schedule, impl_->context);
}

std::vector<absl::StatusOr<Result>> Computation::Run() && {
  const std::unique_ptr<Impl> impl = std::move(impl_);
  std::deque<engine::Finisher> finishers;
  std::vector<engine::Destination> destinations;
  for (const Impl::Item& item : impl->items) {
    if (!item.refusal.ok()) continue;
    if (item.elements != nullptr) item.elements->Allocate();
    destinations.push_back(
        {.finisher = item.program ? &finishers.emplace_back(*item.program) : nullptr});
  }
  const std::vector<absl::Status> statuses =
      engine::Execute(impl->schedule, destinations, impl->context);
  std::vector<absl::StatusOr<Result>> results;
  size_t next = 0;
  for (const Impl::Item& item : impl->items) {
    const absl::Status& status = item.refusal.ok() ? statuses[next++] : item.refusal;
    if (!status.ok()) {
      results.emplace_back(status);
    } else {
      results.emplace_back(item.program ? std::move(*destinations[next - 1].finisher).Take()
                                        : item.elements->Take());
    }
  }
  return results;
}

absl::StatusOr<Result> Read(const Array& array, const Context& context, bool wrap) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, "tensor"));
  Elements elements(array);
  elements.Allocate();
  TENFOLD_RETURN_IF_ERROR(engine::Execute(elements.reader(wrap), {}, context));
  return elements.Take();
}

// An input that is not valid is refused before anything is allocated.
int64_t WorkingBytes(const Plan& plan, const Input& input, int threads, const Context& context) {
  const Program program(plan, /*only_finishes=*/true);
  const absl::StatusOr<Reader> reader = ReaderOf(program, input);
  return reader.ok() ? planner::MakeSchedule({*reader}, threads, context).working_bytes() : 0;
}

int64_t WorkingBytes(const Array& array, int threads, const Context& context) {
  if (!CheckArray(array, "tensor").ok()) return 0;
  Elements elements(array);
  return planner::MakeSchedule({elements.reader(/*wrap=*/false)}, threads, context).working_bytes();
}

}  // namespace tenfold
