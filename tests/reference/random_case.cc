#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/reference/oracle.h"
#include "tests/reference/random.h"
#include "tests/reference/request.h"

namespace tenfold::reference {
namespace {

using Buffer = std::vector<std::byte>;

// At most a few hundred pieces, of every size from a byte up.
std::vector<std::span<const std::byte>> Cut(Random& random, std::span<const std::byte> bytes) {
  std::vector<std::span<const std::byte>> pieces;
  const int64_t longest = 1 + std::ssize(bytes) / random.LogUniform(32);
  while (!bytes.empty()) {
    const int64_t length = std::min(std::ssize(bytes), random.LogUniform(longest + 1) - 1);
    pieces.push_back(bytes.first(length));
    bytes = bytes.subspan(length);
  }
  return pieces;
}

// Returns the layout, and how many elements its buffer has.
std::pair<Layout, int64_t> RandomLayout(Random& random, DType dtype, const Dims& shape,
                                        bool may_overlap) {
  const int64_t rank = std::ssize(shape);
  const bool plain = random.OneIn(3);
  Dims order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (!plain && random.OneIn(2)) random.Shuffle(order);

  Layout layout{dtype, shape, Dims(rank), plain ? 0 : random.Between(0, 3)};
  int64_t end = layout.offset + 1;
  int64_t next = 1;
  for (const int64_t axis : order) {
    int64_t stride = next;
    if (!plain && random.OneIn(4))
      stride = random.OneIn(2) ? 2 * next : next + random.Between(1, 3);
    if (!plain && may_overlap && random.OneIn(6))
      stride = random.Pick<int64_t>({0, 0, 1, next / 2});
    const int64_t reach = stride * std::max<int64_t>(shape[axis] - 1, 0);
    next = std::max(next, reach + stride);
    end += reach;
    layout.strides[axis] = !plain && random.OneIn(4) ? -stride : stride;
    if (layout.strides[axis] < 0) layout.offset += reach;
  }
  return {layout, plain ? ElementCount(shape) : end + random.Between(0, 2)};
}

// Some of `count` axes in random order, a few counted from the end, and rarely a wrong one.
Dims RandomAxes(Random& random, int64_t count) {
  Dims axes;
  for (int64_t axis = 0; axis < count; ++axis) {
    if (random.OneIn(2)) axes.push_back(random.OneIn(3) ? axis - count : axis);
  }
  if (axes.empty() && count > 0 && !random.OneIn(6)) axes.push_back(random.Between(0, count - 1));
  if (random.OneIn(200)) axes.push_back(random.Between(-count - 1, count));
  random.Shuffle(axes);
  return axes;
}

void ChooseAxes(Random& random, int64_t rank, ReduceSpec& spec) {
  if (random.OneIn(5)) {
    spec.batch_rank = random.Between(0, rank);
    spec.all_batch_axes = random.OneIn(4);
    if (!spec.all_batch_axes && random.OneIn(2))
      spec.batch_axes = RandomAxes(random, spec.batch_rank);
  }
  if (!random.OneIn(5)) spec.axes = RandomAxes(random, rank - spec.batch_rank);
}

void ChooseOptions(Random& random, DType dtype, ReduceSpec& spec) {
  spec.keepdims = random.OneIn(3);
  if (random.OneIn(4)) spec.dtype = random.Pick(kDTypes).dtype;
  spec.wrap = (IsInteger(dtype) || spec.dtype) && random.OneIn(2);
  spec.last = std::ranges::any_of(spec.ops, IsIndexOp) && random.OneIn(2);
  const auto takes_ddof = [](Op op) { return op == Op::kVar || op == Op::kStd || op == Op::kCov; };
  if (std::ranges::any_of(spec.ops, takes_ddof))
    spec.ddof = random.Pick({0.0, 0.0, 1.0, 3.0, 0.5, 1.1});
}

Tensor RandomValues(Random& random, const Case& request, DType dtype, const Dims& shape) {
  ReduceSpec axes_only = request.spec;
  axes_only.ops = {Op::kCount};
  const absl::StatusOr<Request> read = ReadRequest(axes_only, dtype, shape);
  Dims kept = shape;
  Dims reduced = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    (!read.ok() || read->reduced[axis] ? kept : reduced)[axis] = 1;
  }
  Tensor tensor(dtype, shape);
  const Dims strides = Layout::RowMajor(dtype, shape).strides;
  // Neighbouring groups share vectors, so sometimes they are made to differ in kind.
  const bool mixed = random.OneIn(5);
  ForEachAddress(kept, strides, 0, [&](int64_t first) {
    const Data data = mixed && random.OneIn(4)
                          ? static_cast<Data>(random.Between(0, kDataKinds - 1))
                          : request.data;
    const std::vector<Number> group = RandomGroup(random, data, dtype, ElementCount(reduced));
    auto next = group.begin();
    ForEachAddress(reduced, strides, first, [&](int64_t address) {
      std::byte* element = &tensor.mutable_bytes()[address * SizeOf(dtype)];
      Store(dtype, *next, element);
      // Any nonzero byte is true, and a NaN may have a sign and a payload.
      if (dtype == DType::kBool && next->real != 0) *element = std::byte(random.Between(1, 255));
      if (IsFloat(dtype) && next->is_nan() && random.OneIn(2)) {
        std::memset(element, 0xff, SizeOf(dtype));
      }
      ++next;
    });
  });
  return tensor;
}

// Usually one of the tensor's elements.
Scalar RandomScalar(Random& random, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (tensor.bytes().empty() || random.OneIn(8)) {
    return random.Pick<Scalar>({int64_t{0}, uint64_t{1}, -0.0, 0.1, int64_t{-1}, 1e300, -1e-300});
  }
  const int64_t index = random.Between(0, ElementCount(tensor.shape()) - 1);
  const Number number = Load(dtype, &tensor.bytes()[index * SizeOf(dtype)]);
  if (IsComplex(dtype)) return std::complex<double>(number.real, number.imag);
  if (IsFloat(dtype)) return static_cast<double>(number.real);
  if (number.real < 0) return static_cast<int64_t>(number.real);
  return static_cast<uint64_t>(number.real);
}

// One that broadcasts to `shape`.
Dims SmallerShape(Random& random, Dims shape) {
  if (random.OneIn(3))
    shape.erase(shape.begin(), shape.begin() + random.Between(0, std::ssize(shape)));
  for (int64_t& extent : shape) extent = random.OneIn(5) ? 1 : extent;
  return shape;
}

TensorView RandomMask(Random& random, const Dims& shape) {
  Tensor mask(DType::kBool, SmallerShape(random, shape));
  const int64_t period = random.LogUniform(4096);
  const bool mostly_missing = random.OneIn(3);
  for (std::byte& mark : mask.mutable_bytes()) {
    mark = std::byte(random.OneIn(period + 1) != mostly_missing ? random.Between(1, 255) : 0);
  }
  return Scatter(random, mask, true);
}

void ChooseMissing(Random& random, const Tensor& values, Case& request) {
  MissingSpec& missing = request.spec.missing.emplace();
  missing.nan = random.OneIn(2);
  while (random.OneIn(3)) missing.fill_values.push_back(RandomScalar(random, values));
  if (!IsComplex(values.dtype())) {
    if (random.OneIn(4)) missing.valid_min = RandomScalar(random, values);
    if (random.OneIn(4)) missing.valid_max = RandomScalar(random, values);
  }
  if (random.OneIn(3)) missing.min_count = random.Between(0, 4);
  if (random.OneIn(2)) request.mask = RandomMask(random, values.shape());
}

// Often of the input's dtype and kind of data, or of a kind that is common in practice.
TensorView RandomCompanion(Random& random, const Case& request, bool is_weight) {
  const Layout& layout = request.tensor.layout;
  const DType dtype = RealPartOf(random.OneIn(2) ? layout.dtype : RandomDType(random));
  const Dims shape = random.OneIn(2) ? layout.shape : SmallerShape(random, layout.shape);
  const auto data =
      random.Pick({request.data, is_weight ? Data::kUniform : Data::kNormal, Data::kUniform,
                   static_cast<Data>(random.Between(0, kDataKinds - 1))});
  std::vector<Number> numbers = RandomGroup(random, data, dtype, ElementCount(shape));
  const bool has_zeros = is_weight && random.OneIn(3);
  const bool is_positive = is_weight && !random.OneIn(4);
  for (Number& number : numbers) {
    if (has_zeros && random.OneIn(2)) number = 0;
    if (is_positive && number.real < 0) number = std::min(-number.real, HighestOf(dtype));
  }
  return Scatter(random, TensorOf(dtype, shape, numbers), true);
}

// In runs or scattered, with some that belong to no group.
TensorView RandomLabels(Random& random, const Dims& full_shape, int64_t groups) {
  Dims shape = SmallerShape(random, full_shape);
  if (!shape.empty() && random.OneIn(2)) {
    const int64_t varying = random.Between(0, std::ssize(shape) - 1);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (axis != varying) shape[axis] = 1;
    }
  }
  const int64_t run = random.LogUniform(100);
  const int64_t lowest = random.Between(-1, 0);
  std::vector<Number> codes(ElementCount(shape));
  Wide code = 0;
  for (Number& number : codes) {
    if (random.OneIn(run)) code = random.Between(lowest, groups - 1);
    number = code;
  }
  return Scatter(random,
                 TensorOf(random.Pick({DType::kInt8, DType::kInt32, DType::kInt64}), shape, codes));
}

std::string Show(const char* name, const std::optional<Scalar>& scalar) {
  if (!scalar) return "";
  const auto show = []<typename T>(T value) {
    if constexpr (std::is_class_v<T>) {
      return absl::StrFormat("(%.17g, %.17g)", value.real(), value.imag());
    } else {
      return absl::StrFormat("%.20Lg", static_cast<Wide>(value));
    }
  };
  return absl::StrCat(" ", name, "=", std::visit(show, *scalar));
}

std::string Show(const Layout& layout) {
  return absl::StrCat(std::string(NameOf(layout.dtype)), FormatShape(layout.shape),
                      " strides=", FormatShape(layout.strides), " offset=", layout.offset);
}

}  // namespace

Dims RandomShape(Random& random, int64_t max_elements) {
  Dims shape(random.OneIn(50) ? 0 : random.Pick({1, 2, 2, 2, 2, 3, 3, 4, 5}));
  int64_t left = random.Between(max_elements / 4 + 1, max_elements);
  for (int64_t& extent : shape) {
    extent = &extent == &shape.back() ? left : random.LogUniform(left);
    if (random.OneIn(4)) extent = static_cast<int64_t>(std::bit_floor<uint64_t>(extent));
    left /= extent;
  }
  if (!shape.empty() && random.OneIn(30)) shape[0] = 0;
  random.Shuffle(shape);
  return shape;
}

TensorView Scatter(Random& random, const Tensor& tensor, bool may_overlap) {
  const auto [layout, elements] = RandomLayout(random, tensor.dtype(), tensor.shape(), may_overlap);
  const int64_t size = SizeOf(tensor.dtype());
  const int64_t misalignment = random.OneIn(2) ? 0 : random.Between(1, 15);
  // A gap holds NaN or a large integer, so reading one shows.
  const auto buffer = std::make_shared<Buffer>(misalignment + elements * size, std::byte{0xff});
  const std::span<std::byte> bytes = std::span(*buffer).subspan(misalignment);
  const std::byte* next = tensor.bytes().data();
  ForEachAddress(layout.shape, layout.strides, layout.offset, [&](int64_t address) {
    std::memcpy(&bytes[address * size], next, size);
    next += size;
  });
  return {layout, random.OneIn(4) ? PiecewiseSource(Cut(random, bytes), buffer)
                                  : MemorySource(bytes, buffer)};
}

std::vector<SharedBytes> RandomCuts(Random& random, const SharedBytes& bytes) {
  const auto buffer = std::make_shared<Buffer>(bytes->size());
  if (!buffer->empty() && !bytes->CopyTo(0, *buffer).ok()) std::abort();
  std::vector<SharedBytes> pieces;
  for (const auto piece : Cut(random, *buffer)) pieces.push_back(MemorySource(piece, buffer));
  return pieces;
}

Case RandomCase(Random& random, std::vector<Op> ops, DType dtype, const Dims& shape,
                const std::optional<Dims>& axes) {
  Case request{.spec = {.ops = std::move(ops), .axes = axes},
               .data = static_cast<Data>(random.Between(0, kDataKinds - 1))};
  if (!axes) ChooseAxes(random, std::ssize(shape), request.spec);
  ChooseOptions(random, dtype, request.spec);
  const Tensor values = RandomValues(random, request, dtype, shape);
  if (std::ranges::any_of(request.spec.ops, IsPlainExtreme) && random.OneIn(4)) {
    request.spec.initial = RandomScalar(random, values);
  }
  if (random.OneIn(4)) ChooseMissing(random, values, request);
  request.tensor = Scatter(random, values, true);
  return request;
}

void AddCompanions(Random& random, bool weights, bool labels, Case& request) {
  Companions& companions = request.companions;
  if (std::ranges::any_of(request.spec.ops, IsPairOp)) {
    companions.second = RandomCompanion(random, request, false);
    if (random.OneIn(10) && !IsComplex(request.tensor.layout.dtype))
      companions.second = request.tensor;
  }
  if (weights) companions.weights = RandomCompanion(random, request, true);
  if (!labels) return;
  request.spec.groups = random.LogUniform(12);
  companions.labels = RandomLabels(random, request.tensor.layout.shape, *request.spec.groups);
}

std::vector<Op> RandomOps(Random& random) {
  std::vector<Op> ops(reference::PlainOps().begin(), reference::PlainOps().end());
  random.Shuffle(ops);
  ops.resize(random.Between(1, 4));
  return ops;
}

DType RandomDType(Random& random) {
  return random.OneIn(3) ? random.Pick({DType::kFloat32, DType::kFloat64})
                         : random.Pick(kDTypes).dtype;
}

Case RandomCase(Random& random, int64_t max_elements) {
  std::vector<Op> ops = RandomOps(random);
  const DType dtype = RandomDType(random);
  return RandomCase(random, std::move(ops), dtype, RandomShape(random, max_elements));
}

std::string Case::Describe() const {
  std::string text;
  for (const Op op : spec.ops) absl::StrAppend(&text, std::string(NameOf(op)), " ");
  absl::StrAppend(&text, "of ", Show(tensor.layout), " data=", static_cast<int>(data),
                  " axes=", spec.axes ? FormatShape(*spec.axes) : "all");
  if (spec.batch_rank != 0) {
    absl::StrAppend(&text, " batch_rank=", spec.batch_rank,
                    " batch_axes=", spec.all_batch_axes ? "all" : FormatShape(spec.batch_axes));
  }
  if (spec.dtype) absl::StrAppend(&text, " dtype=", std::string(NameOf(*spec.dtype)));
  if (spec.ddof != 0) absl::StrAppend(&text, " ddof=", spec.ddof);
  absl::StrAppend(&text, spec.keepdims ? " keepdims" : "", spec.wrap ? " wrap" : "",
                  spec.last ? " last" : "", Show("initial", spec.initial));
  if (companions.second) absl::StrAppend(&text, " second=", Show(companions.second->layout));
  if (companions.weights) absl::StrAppend(&text, " weights=", Show(companions.weights->layout));
  if (companions.labels) absl::StrAppend(&text, " labels=", Show(companions.labels->layout));
  if (!spec.missing) return text;
  absl::StrAppend(&text, " min_count=", spec.missing->min_count, spec.missing->nan ? " nan" : "",
                  Show("valid_min", spec.missing->valid_min),
                  Show("valid_max", spec.missing->valid_max));
  for (const Scalar& value : spec.missing->fill_values) text += Show("fill", value);
  return mask ? absl::StrCat(text, " mask=", Show(mask->layout)) : text;
}

}  // namespace tenfold::reference
