// Save, whose reply only tells what was written.
#include "absl/strings/str_cat.h"
#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/streams.h"
#include "tenfold/proto/spec.h"

namespace tenfold::client_internal {
namespace {

// All but its source.
v1::SaveRequest::Variable& AddSaveVariable(const SaveVariable& variable,
                                           v1::SaveRequest::Header& header) {
  v1::SaveRequest::Variable& out = *header.add_variables();
  out.set_name(variable.name);
  out.mutable_dims()->Assign(variable.dims.begin(), variable.dims.end());
  out.set_attrs_json(variable.attrs_json);
  proto::EncodeDims(variable.chunks, *out.mutable_chunks());
  proto::EncodeDims(variable.origin, *out.mutable_origin());
  if (variable.fill_value) proto::EncodeScalar(*variable.fill_value, *out.mutable_fill_value());
  if (variable.texts) {
    out.mutable_texts()->mutable_values()->Assign(variable.texts->begin(), variable.texts->end());
    out.mutable_texts()->add_shape(std::ssize(*variable.texts));
  }
  return out;
}

absl::Status DescribeSave(const SaveSpec& spec, Packer& packer, v1::SaveRequest::Header& header) {
  header.set_path(spec.path);
  header.set_attrs_json(spec.attrs_json);
  header.set_format(static_cast<v1::SaveRequest::Format>(spec.format));
  header.set_compression(static_cast<v1::SaveRequest::Compression>(spec.compression));
  if (spec.level) header.set_level(*spec.level);
  header.set_overwrite(spec.overwrite);
  header.set_wrap(spec.wrap);
  header.set_stage(static_cast<v1::SaveRequest::Stage>(spec.stage));
  header.set_draft(spec.draft);

  std::vector<Source> sources;
  for (const SaveVariable& variable : spec.variables) {
    if (!variable.texts) sources.push_back(variable.source);
  }
  v1::ComputeRequest::Header computed;
  TENFOLD_RETURN_IF_ERROR(packer.Describe(sources, computed));
  header.mutable_graph()->Swap(computed.mutable_graph());  // The nodes stay where they are.
  int next = 0;
  for (const SaveVariable& variable : spec.variables) {
    v1::SaveRequest::Variable& out = AddSaveVariable(variable, header);
    if (!variable.texts) out.set_node(computed.outputs(next++).node());
  }
  for (const SaveVariable& coordinate : spec.coordinates) {
    const std::string field = absl::StrCat("variables[", header.variables_size(), "].operand");
    v1::SaveRequest::Variable& out = AddSaveVariable(coordinate, header);
    out.set_is_coordinate(true);
    if (!coordinate.texts)
      TENFOLD_RETURN_IF_ERROR(
          packer.Describe(coordinate.source, {}, field, *out.mutable_operand()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Saved> SaveWithin(const Call& call, const SaveSpec& spec, int64_t limit) {
  v1::SaveRequest request;
  Packer packer(call);
  TENFOLD_RETURN_IF_ERROR(DescribeSave(spec, packer, *request.mutable_header()));
  request.mutable_header()->set_report_progress(call.options().work_progress != nullptr);
  TENFOLD_ASSIGN_OR_RETURN(const int64_t bytes, packer.Attach(request, limit));
  const Upload<v1::SaveRequest> upload{request, packer, bytes, nullptr, nullptr, limit};
  std::optional<Saved> saved;
  const auto add = [&](const proto::Parcel& parcel) {
    const auto& reply = static_cast<const v1::SaveResponse&>(*parcel.message);
    if (reply.has_progress()) {
      ReportWork(call, reply.progress());
      return absl::OkStatus();
    }
    saved = {.stored_bytes = reply.stored_bytes(), .draft = reply.draft()};
    for (const v1::SaveResponse::Variable& variable : reply.variables()) {
      saved->variables.push_back({variable.name(), proto::DecodeDims(variable.chunks())});
    }
    return absl::OkStatus();
  };
  TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
    return upload.Send(call, {"Save", packer.pinned()},
                       {v1::SaveResponse::default_instance(), add});
  }));
  TENFOLD_RETURN_IF_ERROR(packer.CheckUnchanged());
  if (!saved) return absl::DataLossError("the reply ended early");
  return *std::move(saved);
}

}  // namespace

absl::StatusOr<Saved> Save(const Call& call, const SaveSpec& spec) {
  return WithinMessageLimit(call, [&](int64_t limit) { return SaveWithin(call, spec, limit); });
}

}  // namespace tenfold::client_internal
