// The functions and their arguments are those of torch/_utils.py and torch/_tensor.py.
#include "tenfold/core/format/torch_tensor.h"

#include <algorithm>
#include <array>

#include "tenfold/core/format/names.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::format {
namespace {

using PickleKind = PickleNode::Kind;
using TextPair = std::pair<std::string_view, std::string_view>;

constexpr size_t kMaxGlobalPartBytes = 128;
// A Parameter may hold a subclass of Tensor, which holds a tensor.
constexpr int kMaxTensorWrappers = 4;

// The older dtypes are told by the class of the storage.
constexpr auto kStorageClasses = std::to_array<TextPair>({
    {"torch.BoolStorage", "bool"},
    {"torch.CharStorage", "int8"},
    {"torch.ShortStorage", "int16"},
    {"torch.IntStorage", "int32"},
    {"torch.LongStorage", "int64"},
    {"torch.ByteStorage", "uint8"},
    {"torch.HalfStorage", "float16"},
    {"torch.BFloat16Storage", "bfloat16"},
    {"torch.FloatStorage", "float32"},
    {"torch.DoubleStorage", "float64"},
    {"torch.ComplexFloatStorage", "complex64"},
    {"torch.ComplexDoubleStorage", "complex128"},
});

constexpr auto kUnreadTensors = std::to_array<TextPair>({
    {"torch._utils._rebuild_qtensor", "it is quantized by PyTorch; save its dequantize()"},
    {"torch._utils._rebuild_sparse_tensor", "it is sparse; save its to_dense()"},
    {"torch._utils._rebuild_nested_tensor", "it is a nested tensor; save its unbind()"},
    {"torch.nested._internal.nested_tensor._rebuild_njt",
     "it is a nested tensor; save its unbind()"},
    {"torch._utils._rebuild_meta_tensor_no_storage", "it is on the meta device, and has no values"},
    {"torch._utils._rebuild_wrapper_subclass",
     "it is of a subclass that wraps others, such as DTensor; save a plain tensor"},
    {"torch._utils._rebuild_device_tensor_from_numpy",
     "it was saved from a device such as XLA, by way of NumPy; save its cpu()"},
});

std::string_view PairedWith(std::span<const TextPair> pairs, std::string_view first) {
  const auto found = std::ranges::find(pairs, first, &TextPair::first);
  return found == pairs.end() ? "" : found->second;
}

absl::Status DamagedTensor(std::string_view part) {
  return absl::DataLossError("the pickle gives the tensor a bad " + std::string(part));
}

std::optional<Dims> CountsOf(const Pickle& pickle, const PickleNode& tuple) {
  if (tuple.kind != PickleKind::kTuple || tuple.items.size() > kMaxRank + 1) return std::nullopt;
  Dims counts;
  for (const uint32_t item : tuple.items) {
    const PickleNode& count = pickle.nodes[item];
    if (count.kind != PickleKind::kInt || count.number < 0) return std::nullopt;
    counts.push_back(count.number);
  }
  return counts;
}

absl::Status SetTorchType(const std::string& global, StoredTensor& stored) {
  std::string_view name = PairedWith(kStorageClasses, global);
  if (name.empty() && global.starts_with("torch.")) name = std::string_view(global).substr(6);
  stored.float8 = Float8Named(name);
  const std::optional<DType> dtype = stored.float8 ? DType::kUint8 : DTypeNamed(name);
  if (!dtype) return Unsupported("the dtype " + Quoted(global));
  stored.raw.dtype = *dtype;
  return absl::OkStatus();
}

// A row-major tensor keeps no strides. That of an axis of one element means nothing.
void SetTorchStrides(Dims strides, StoredTensor& stored) {
  const Dims& shape = stored.raw.shape;
  if (ElementCount(shape) == 0) {
    stored.raw.byte_offset = 0;
    return;
  }
  const Dims row_major = Layout::RowMajor(stored.raw.dtype, shape).strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = row_major[axis];
  }
  if (strides != row_major) stored.strides = std::move(strides);
}

// The arguments are the storage, the offset, the shape, the strides, two about gradients, the dtype
// if `names_dtype`, and perhaps a dict of flags.
absl::StatusOr<TorchTensor> RebuiltTensor(const Pickle& pickle, const PickleNode& arguments,
                                          bool names_dtype) {
  // The storage is ("storage", its class, its name, its device, its size).
  const PickleNode& reference = pickle.Item(arguments, 0);
  const PickleNode& storage = pickle.Item(reference, 0);
  const PickleNode& key = pickle.Item(storage, 2);
  if (reference.kind != PickleKind::kPersistentId || pickle.Item(storage, 0).text != "storage" ||
      key.kind != PickleKind::kText || key.text.size() > kMaxGlobalPartBytes) {
    return DamagedTensor("storage");
  }
  TorchTensor tensor{std::string(key.text)};
  StoredTensor& stored = tensor.stored;
  TENFOLD_RETURN_IF_ERROR(SetTorchType(
      GlobalName(pickle, names_dtype ? pickle.Item(arguments, 6) : pickle.Item(storage, 1)),
      stored));
  const PickleNode& offset = pickle.Item(arguments, 1);
  const std::optional<Dims> shape = CountsOf(pickle, pickle.Item(arguments, 2));
  const std::optional<Dims> strides = CountsOf(pickle, pickle.Item(arguments, 3));
  if (offset.kind != PickleKind::kInt || offset.number < 0) return DamagedTensor("offset");
  if (!shape || !strides || shape->size() != strides->size()) return DamagedTensor("shape");
  TENFOLD_RETURN_IF_ERROR(CheckStoredShape(*shape));
  if (!pickle.Item(arguments, names_dtype ? 7 : 6).items.empty()) {
    return absl::UnimplementedError(
        "it is a view that is yet to be conjugated or negated; save its "
        "resolve_conj().resolve_neg()");
  }
  stored.raw.shape = *shape;
  stored.raw.byte_offset = SaturatingMultiply(offset.number, SizeOf(stored.raw.dtype));
  SetTorchStrides(*strides, stored);
  return tensor;
}

}  // namespace

std::string GlobalName(const Pickle& pickle, const PickleNode& node) {
  if (node.kind != PickleKind::kGlobal) return "";
  std::string name(pickle.Item(node, 0).text.substr(0, kMaxGlobalPartBytes));
  return name.append(".").append(pickle.Item(node, 1).text.substr(0, kMaxGlobalPartBytes));
}

std::optional<absl::StatusOr<TorchTensor>> TensorOfObject(const Pickle& pickle,
                                                          const PickleNode& object) {
  const PickleNode* callee = &pickle.Item(object, PickleNode::kCallee);
  const PickleNode* arguments = &pickle.Item(object, PickleNode::kArguments);
  for (int wrappers = 0; wrappers <= kMaxTensorWrappers; ++wrappers) {
    const std::string name = GlobalName(pickle, *callee);
    const PickleNode& first = pickle.Item(*arguments, 0);
    if (name == "torch._utils._rebuild_tensor_v2" || name == "torch._utils._rebuild_tensor" ||
        name == "torch._utils._rebuild_tensor_v3") {
      return RebuiltTensor(pickle, *arguments, /*names_dtype=*/name.ends_with('3'));
    }
    if (name == "torch._tensor._rebuild_from_type_v2" ||
        name == "torch._tensor._rebuild_from_type") {
      callee = &first;
      arguments = &pickle.Item(*arguments, 2);
    } else if (first.kind == PickleKind::kObject &&
               (name.starts_with("torch._utils._rebuild_parameter") ||
                name == "torch._utils._rebuild_device_tensor_from_cpu_tensor")) {
      callee = &pickle.Item(first, PickleNode::kCallee);
      arguments = &pickle.Item(first, PickleNode::kArguments);
    } else if (const std::string_view cause = PairedWith(kUnreadTensors, name); !cause.empty()) {
      return absl::UnimplementedError(std::string(cause));
    } else {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace tenfold::format
