#include "client/cpp/internal/packer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/cpp/internal/derivation.h"
#include "client/cpp/internal/operations.h"
#include "tenfold/proto/graph.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::client_internal {
namespace {

// Above what a server takes, and far below what the stack does.
constexpr int kMaxSourceDepth = 1024;

absl::Status CheckDepth(int depth, const std::string& field) {
  if (depth <= kMaxSourceDepth) return absl::OkStatus();
  return InvalidField(field, absl::StrCat("it is nested more than ", kMaxSourceDepth, " deep"));
}

const Derivation* DerivationOf(const Source& source) {
  const auto* derived = std::get_if<Derived>(&source);
  return derived != nullptr ? derived->derivation.get() : nullptr;
}

template <typename Kind>
const Kind* DerivedBy(const Source& source) {
  const Derivation* derivation = DerivationOf(source);
  return derivation != nullptr ? std::get_if<Kind>(&derivation->kind) : nullptr;
}

// What lies under any views. Those are put before `views`.
const Source& Unviewed(const Source& source, std::vector<View>& views) {
  const Source* inner = &source;
  while (const auto* earlier = DerivedBy<std::vector<View>>(*inner)) {
    views.insert(views.begin(), earlier->begin(), earlier->end());
    inner = &DerivationOf(*inner)->inputs[0];
  }
  return *inner;
}

// Whether it is a node that reads others. A join of plain tensors is an operand, whose files the
// server opens side by side.
bool HasInputs(const Source& source) {
  std::vector<View> views;
  const Source& inner = Unviewed(source, views);
  const Derivation* derivation = DerivationOf(inner);
  if (DerivedBy<Derivation::Join>(inner) == nullptr) return derivation != nullptr;
  return std::ranges::any_of(derivation->inputs, [&](const Source& part) {
    return DerivationOf(Unviewed(part, views)) != nullptr;
  });
}

// Its positions count among the derivation's inputs.
v1::Expression::Node NodeOf(const Derivation& derivation) {
  v1::Expression::Node node;
  google::protobuf::RepeatedField<int>* inputs = nullptr;
  if (const auto* number = std::get_if<Scalar>(&derivation.kind)) {
    proto::EncodeScalar(*number, *node.mutable_scalar());
  } else if (const auto* function = std::get_if<Derivation::Function>(&derivation.kind)) {
    node.mutable_step()->set_function(function->name);
    if (function->dtype) node.mutable_step()->set_dtype(proto::EncodeDType(*function->dtype));
    inputs = node.mutable_step()->mutable_inputs();
  } else if (const auto* join = std::get_if<Derivation::Join>(&derivation.kind)) {
    node.mutable_join()->set_axis(join->axis);
    inputs = node.mutable_join()->mutable_inputs();
  } else if (const auto* views = std::get_if<std::vector<View>>(&derivation.kind)) {
    v1::Viewed& viewed = *node.mutable_viewed();
    for (const View& view : *views) *viewed.add_views() = proto::EncodeView(view);
  } else {
    node = std::get<v1::Expression::Node>(derivation.kind);
  }
  for (int at = 0; inputs != nullptr && at < std::ssize(derivation.inputs); ++at) inputs->Add(at);
  return node;
}

}  // namespace

absl::StatusOr<std::optional<TensorView>> LocalView(const Source& source,
                                                    const std::vector<View>& views,
                                                    const std::string& field) {
  std::vector<View> all = views;
  const auto* tensor = std::get_if<TensorView>(&Unviewed(source, all));
  if (tensor == nullptr) return std::nullopt;
  if (tensor->bytes == nullptr) return InvalidField(field, "it has no buffer");
  TENFOLD_RETURN_IF_ERROR(CheckLayout(tensor->layout, tensor->bytes->size(), field));
  TENFOLD_ASSIGN_OR_RETURN(TensorView viewed, ApplyViews(*tensor, all));
  return std::optional(std::move(viewed));
}

v1::Tensor EncodeLayout(const Payload& payload) {
  return proto::EncodeLayout(payload.layout(), payload.byte_count());
}

void EncodeFile(const ServerFile& file, v1::FileTensor& out) {
  out.set_path(file.path);
  out.set_name(file.name);
  for (const std::string& path : file.more_paths) out.add_more_paths(path);
  out.set_concat(file.concat);
  for (const std::string& dim : file.more_concat) out.add_more_concat(dim);
  out.set_overlap(static_cast<v1::FileTensor::Overlap>(file.overlap));
  if (file.decode) out.set_decode(*file.decode);
  out.set_version(file.version);
  if (!file.raw) return;
  v1::FileTensor::Raw& raw = *out.mutable_raw();
  raw.set_dtype(proto::EncodeDType(file.raw->dtype));
  proto::EncodeDims(file.raw->shape, *raw.mutable_shape());
  raw.set_byte_offset(file.raw->byte_offset);
  raw.set_big_endian(file.raw->big_endian);
}

Packer::~Packer() {
  for (const Handle& handle : stored_) Discard(call_, handle);
}

void Packer::AddLocal(TensorView tensor, v1::Tensor& out,
                      std::function<void(const std::string&)> use_handle) {
  Payload payload = Payload::Of(tensor);
  out = EncodeLayout(payload);
  locals_.push_back({std::move(tensor), std::move(payload), &out, std::move(use_handle)});
}

// A ReduceRequest and an Operand name their source in the same way.
template <typename Message>
absl::Status Packer::DescribeSource(const Source& source, const std::vector<View>& views,
                                    const std::string& field, int depth, Message& out) {
  TENFOLD_RETURN_IF_ERROR(CheckDepth(depth, field));
  TENFOLD_ASSIGN_OR_RETURN(std::optional<TensorView> local, LocalView(source, views, field));
  if (local) {
    AddLocal(*std::move(local), *out.mutable_tensor(),
             [&out](const std::string& handle) { out.set_handle(handle); });
    return absl::OkStatus();
  }
  std::vector<View> all = views;
  const Source& inner = Unviewed(source, all);
  for (const View& view : all) *out.add_views() = proto::EncodeView(view);
  if (const auto* handle = std::get_if<Handle>(&inner)) {
    out.set_handle(handle->id);
    pinned_ = true;
  } else if (const auto* file = std::get_if<ServerFile>(&inner)) {
    EncodeFile(*file, *out.mutable_file());
  } else if (const auto* join = DerivedBy<Derivation::Join>(inner);
             join != nullptr && !HasInputs(inner)) {
    v1::Concatenation& joined = *out.mutable_concatenation();
    joined.set_axis(join->axis);
    for (const Source& part : DerivationOf(inner)->inputs)
      TENFOLD_RETURN_IF_ERROR(DescribeSource(part, {}, field, depth + 1, *joined.add_parts()));
  } else if (DerivationOf(inner) != nullptr) {
    KnownNodes known;
    return AddNode(inner, field, depth + 1, known, *out.mutable_expression()).status();
  } else {
    return InvalidField(field, "it is a Derived that no function made");
  }
  return absl::OkStatus();
}

absl::StatusOr<int> Packer::AddNode(const Source& source, const std::string& field, int depth,
                                    KnownNodes& known, v1::Expression& out) {
  TENFOLD_RETURN_IF_ERROR(CheckDepth(depth, field));
  const Derivation* derivation = DerivationOf(source);
  if (const auto found = known.derived.find(derivation); found != known.derived.end())
    return found->second;
  const auto* tensor = std::get_if<TensorView>(&source);
  if (tensor != nullptr) {
    for (auto [one, end] = known.local.equal_range(tensor->bytes.get()); one != end; ++one) {
      if (one->second.first == tensor->layout) return one->second.second;
    }
  }
  if (HasInputs(source)) {
    v1::Expression::Node node = NodeOf(*derivation);
    TENFOLD_RETURN_IF_ERROR(proto::MapInputs(node, [&](int input, const std::string&) {
      return AddNode(derivation->inputs[input], field, depth + 1, known, out);
    }));
    *out.add_nodes() = std::move(node);
  } else {
    TENFOLD_RETURN_IF_ERROR(
        DescribeSource(source, {}, field, depth + 1, *out.add_nodes()->mutable_operand()));
  }
  const int position = out.nodes_size() - 1;
  if (derivation != nullptr) known.derived[derivation] = position;
  if (tensor != nullptr) known.local.insert({tensor->bytes.get(), {tensor->layout, position}});
  return position;
}

absl::Status Packer::Describe(std::span<const Source> outputs, v1::ComputeRequest::Header& out) {
  KnownNodes known;
  for (const Source& output : outputs) {
    const std::string field = absl::StrCat("outputs[", out.outputs_size(), "]");
    TENFOLD_ASSIGN_OR_RETURN(const int position,
                             AddNode(output, field, 0, known, *out.mutable_graph()));
    out.add_outputs()->set_node(position);
  }
  return absl::OkStatus();
}

absl::Status Packer::Describe(const Source& source, const std::vector<View>& views,
                              const std::string& field, v1::Operand& out) {
  return DescribeSource(source, views, field, 0, out);
}

absl::Status Packer::Describe(const Reduction& reduction, v1::ReduceRequest& out) {
  *out.mutable_spec() = proto::EncodeSpec(reduction.spec);
  out.set_sparse_labels(reduction.sparse_labels);
  for (const std::string& name : reduction.axis_names) out.mutable_spec()->add_axis_names(name);
  out.mutable_spec()->set_group_by(reduction.group_by);
  out.mutable_spec()->set_weight_by(reduction.weight_by);
  TENFOLD_RETURN_IF_ERROR(DescribeSource(reduction.source, reduction.views, "tensor", 0, out));
  if (reduction.second)
    TENFOLD_RETURN_IF_ERROR(Describe(*reduction.second, {}, "second", *out.mutable_second()));
  if (reduction.weights)
    TENFOLD_RETURN_IF_ERROR(Describe(*reduction.weights, {}, "weights", *out.mutable_weights()));
  if (reduction.labels)
    TENFOLD_RETURN_IF_ERROR(Describe(*reduction.labels, {}, "labels", *out.mutable_labels()));
  if (!reduction.mask) return absl::OkStatus();

  return Describe(*reduction.mask, {}, "mask", *out.mutable_mask_operand());
}

void Packer::Withhold(const v1::Tensor& tensor) {
  for (Local& local : locals_) {
    if (local.out == &tensor) local.out = nullptr;
  }
}

void Packer::Truncate(size_t count) {
  locals_.erase(locals_.begin() + static_cast<ptrdiff_t>(count), locals_.end());
}

int64_t Packer::PendingBytes(size_t first) const {
  int64_t bytes = 0;
  for (const Local& local : std::span(locals_).subspan(first))
    bytes += local.out != nullptr ? local.payload.byte_count() + kFramingBytes : 0;
  return bytes;
}

absl::StatusOr<int64_t> Packer::Attach(const google::protobuf::Message& request, int64_t limit) {
  auto bytes = static_cast<int64_t>(request.ByteSizeLong() + kFramingBytes * locals_.size());
  // The smallest go first, so that as few as possible need storing.
  std::ranges::sort(locals_, {}, [](const Local& local) { return local.payload.byte_count(); });
  for (const Local& local : locals_) {
    if (local.out == nullptr) continue;
    if (call_.link().shares_memory()) {
      TENFOLD_ASSIGN_OR_RETURN(*local.out, proto::EncodeTensor(local.tensor, &payloads_));
    } else if (local.payload.byte_count() <= limit - bytes) {
      bytes += local.payload.byte_count();
      TENFOLD_ASSIGN_OR_RETURN(SharedBytes lent, loan_.Lend(local.payload));
      local.out->set_data(payloads_.Add(std::move(lent)));
    } else if (request.GetDescriptor()->FindFieldByName("attachment") != nullptr) {
      // Behind a proxy, a Put and the call that follows it may reach different replicas.
      attachments_.push_back({absl::StrCat("#", attachments_.size()), local.payload});
      local.use_handle(attachments_.back().handle);
    } else {
      TENFOLD_ASSIGN_OR_RETURN(Handle handle, Put(call_, local.tensor, nullptr));
      local.use_handle(stored_.emplace_back(std::move(handle)).id);
      pinned_ = true;
    }
  }
  return bytes;
}

absl::Status Packer::CheckUnchanged() const {
  for (const Local& local : locals_) TENFOLD_RETURN_IF_ERROR(local.tensor.bytes->CheckUnchanged());
  return absl::OkStatus();
}

}  // namespace tenfold::client_internal
