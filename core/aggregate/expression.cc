#include "tenfold/core/aggregate/expression.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {
namespace {

using simd::Buffer;
using simd::Function;
using simd::Operand;

constexpr int64_t kRunLength = 1024;
constexpr int64_t kPadding = 3 * simd::kDoublesPerVector;  // What simd::Convert reserves.

Operand Uniform(double value, Buffer& buffer) {
  auto* lanes = buffer.Reserve<double>(simd::kDoublesPerVector);
  std::fill_n(lanes, simd::kDoublesPerVector, value);
  return {lanes, true};
}

}  // namespace

// Reads runs of a tensor as doubles, with its axes nested in a given order.
class DoublesReader {
 public:
  DoublesReader(const TensorView& tensor, const Dims& order) : tensor_(tensor) {
    Layout& layout = tensor_.layout;
    if (layout.dtype == DType::kBool) layout.dtype = DType::kUint8;
    for (size_t axis = 0; axis < order.size(); ++axis) {
      layout.shape[axis] = tensor.layout.shape[order[axis]];
      layout.strides[axis] = tensor.layout.strides[order[axis]];
      if (layout.shape[axis] == 1) continue;
      repeats_ = layout.strides[axis] == 0 ? repeats_ * layout.shape[axis] : 1;
    }
    contiguous_ = IsContiguous(layout);
  }

  absl::StatusOr<Operand> Read(int64_t first, int64_t count, Buffer& staging,
                               Buffer& buffer) const {
    const DType dtype = tensor_.layout.dtype;
    const int64_t size = SizeOf(dtype);
    if (first % repeats_ + count <= repeats_) {
      Element element;
      TENFOLD_RETURN_IF_ERROR(CopyElements(tensor_, first, std::span(element).first(size)));
      return Uniform(ToDouble(LoadScalar(dtype, element.data())), buffer);
    }
    const bool converts = dtype != DType::kFloat64;
    const std::byte* bytes = nullptr;
    if (converts && contiguous_ && count * size >= simd::kVectorBytes) {
      bytes = tensor_.bytes->InPlace((tensor_.layout.offset + first) * size, count * size);
    }
    if (bytes == nullptr) {
      std::byte* copy = (converts ? staging : buffer).Reserve(count * size + simd::kVectorBytes);
      TENFOLD_RETURN_IF_ERROR(CopyElements(tensor_, first, std::span(copy, count * size)));
      bytes = copy;
    }
    const simd::Tile line{.data = bytes, .lines = 1, .length = count, .by_rows = true};
    const std::byte* doubles = simd::Convert(line, dtype, DType::kFloat64, buffer).data;
    return Operand{reinterpret_cast<const double*>(doubles)};
  }

 private:
  TensorView tensor_;
  int64_t repeats_ = 1;  // Each element comes this many times in a row.
  bool contiguous_;
};

// A tensor if it has one, else a function if it has operands, else a constant.
struct Expression::Node {
  double constant = 0;
  std::optional<TensorView> tensor;
  Function function = Function::kAdd;
  std::vector<Expression> operands;
};

// Evaluates each distinct node once per run, operands first. A node's buffer goes to another once
// nothing more will read it, which keeps a run's working set within the first-level cache.
class Expression::Source final : public ByteSource {
 public:
  Source(const Expression& root, DType dtype, int64_t count, const Dims& order)
      : root_(root), dtype_(dtype), count_(count) {
    AddStep(*root.node_, order);
    AssignBuffers();
  }

  [[nodiscard]] int64_t size() const override { return count_ * SizeOf(dtype_); }
  [[nodiscard]] int64_t cheap_gap_bytes() const override { return 0; }
  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    const int64_t size = SizeOf(dtype_);
    const int64_t count = std::ssize(out) / size;
    Buffer staging;
    std::vector<Buffer> buffers(buffer_count_);
    for (Buffer& buffer : buffers) buffer.Reserve<double>(std::min(count, kRunLength) + kPadding);
    std::vector<Operand> values(steps_.size());
    for (int64_t done = 0; done < count; done += kRunLength) {
      const int64_t length = std::min(kRunLength, count - done);
      for (size_t index = 0; index < steps_.size(); ++index) {
        const Step& step = steps_[index];
        Buffer& buffer = buffers[step.buffer];
        if (step.reader) {
          TENFOLD_ASSIGN_OR_RETURN(
              values[index], step.reader->Read(offset / size + done, length, staging, buffer));
        } else {
          values[index] = Compute(step, values, length, buffer);
        }
      }
      simd::Narrow(values.back(), length, dtype_, &out[done * size]);
    }
    return absl::OkStatus();
  }

 private:
  struct Step {
    const Node* node;
    std::optional<DoublesReader> reader;
    std::vector<size_t> operands;  // Earlier steps.
    size_t last_use = 0;
    size_t buffer = 0;
  };

  size_t AddStep(const Node& node, const Dims& order) {
    const auto known = std::ranges::find(steps_, &node, &Step::node);
    if (known != steps_.end()) return known - steps_.begin();
    Step step{&node};
    if (node.tensor) step.reader.emplace(*node.tensor, order);
    for (const Expression& operand : node.operands) {
      step.operands.push_back(AddStep(*operand.node_, order));
    }
    for (const size_t operand : step.operands) steps_[operand].last_use = steps_.size();
    steps_.push_back(std::move(step));
    return steps_.size() - 1;
  }

  void AssignBuffers() {
    std::vector<size_t> spare;
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (spare.empty()) spare.push_back(buffer_count_++);
      steps_[index].buffer = spare.back();
      spare.pop_back();
      for (const Step& earlier : std::span(steps_).first(index)) {
        if (earlier.last_use == index) spare.push_back(earlier.buffer);
      }
    }
  }

  static Operand Compute(const Step& step, const std::vector<Operand>& values, int64_t length,
                         Buffer& buffer) {
    if (step.operands.empty()) return Uniform(step.node->constant, buffer);
    std::array<Operand, 3> operands;
    for (size_t index = 0; index < operands.size(); ++index) {
      operands[index] = values[step.operands[std::min(index, step.operands.size() - 1)]];
    }
    const bool uniform = std::ranges::all_of(operands, &Operand::uniform);
    auto* out = buffer.Reserve<double>(length);
    simd::Apply(step.node->function, operands, uniform ? simd::kDoublesPerVector : length, out);
    return {out, uniform};
  }

  Expression root_;  // Keeps the steps' nodes alive.
  DType dtype_;
  int64_t count_;
  std::vector<Step> steps_;
  size_t buffer_count_ = 0;
};

Expression::Expression(double constant) : node_(std::make_shared<Node>(Node{constant})) {}

Expression::Expression(TensorView tensor)
    : node_(std::make_shared<Node>(Node{.tensor = std::move(tensor)})) {}

Expression::Expression(Function function, std::vector<Expression> operands)
    : node_(std::make_shared<Node>(Node{.function = function, .operands = std::move(operands)})) {}

TensorView Expression::View(DType dtype, const Dims& shape, const Dims& order) const {
  Layout layout{dtype, shape, Dims(shape.size())};
  int64_t count = 1;
  for (size_t depth = order.size(); depth-- > 0;) {
    layout.strides[order[depth]] = count;
    count *= shape[order[depth]];
  }
  return {std::move(layout), std::make_shared<Source>(*this, dtype, count, order)};
}

Expression operator+(const Expression& a, const Expression& b) { return {Function::kAdd, {a, b}}; }

Expression operator-(const Expression& a, const Expression& b) {
  return {Function::kSubtract, {a, b}};
}

Expression operator*(const Expression& a, const Expression& b) {
  return {Function::kMultiply, {a, b}};
}

Expression operator/(const Expression& a, const Expression& b) {
  return {Function::kDivide, {a, b}};
}

Expression Equal(const Expression& a, const Expression& b) { return {Function::kEqual, {a, b}}; }

Expression Less(const Expression& a, const Expression& b) { return {Function::kLess, {a, b}}; }

Expression IsNan(const Expression& a) { return 1 - Equal(a, a); }

Expression IsInfinite(const Expression& a) { return Equal(a, HUGE_VAL) + Equal(a, -HUGE_VAL); }

Expression Select(const Expression& condition, const Expression& yes, const Expression& no) {
  return {Function::kSelect, {condition, yes, no}};
}

Expression Weigh(const Expression& weight, const Expression& value) {
  return {Function::kWeigh, {weight, value}};
}

Expression Exp(const Expression& non_positive) { return {Function::kExp, {non_positive}}; }

Expression Exponent(const Expression& a) { return {Function::kExponent, {a}}; }

Expression Scale(const Expression& a, const Expression& exponent) {
  return {Function::kScale, {a, exponent}};
}

}  // namespace tenfold::ops
