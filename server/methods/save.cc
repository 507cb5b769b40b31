// Save: some nodes of a graph, into a file or a store.
#include "tenfold/core/save/save.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/methods/attachments.h"
#include "server/methods/jobs.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/io/shown_path.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/storage_meter.h"
#include "tenfold/proto/spec.h"

namespace tenfold::server {
namespace {

using SaveHeader = v1::SaveRequest::Header;

constexpr int64_t kBytesPerSavedVariable = 32 * kKiB;  // Its plan, and its metadata.
// Attributes are held as trees, and then as the file has them.
constexpr int64_t kAttributeExpansion = 64;

// All but the elements of a node.
absl::StatusOr<save::Variable> DecodeSavedVariable(Opener& opener,
                                                   const v1::SaveRequest::Variable& given,
                                                   const std::string& field) {
  save::Variable variable = {.name = given.name(),
                             .dims = {given.dims().begin(), given.dims().end()},
                             .attrs_json = given.attrs_json(),
                             .chunks = proto::DecodeDims(given.chunks()),
                             .is_coordinate = given.is_coordinate(),
                             .origin = proto::DecodeDims(given.origin())};
  if (given.has_fill_value()) {
    TENFOLD_ASSIGN_OR_RETURN(variable.fill_value,
                             proto::DecodeScalar(given.fill_value(), field + ".fill_value"));
  }
  if (given.has_texts()) {
    variable.texts.emplace(given.texts().values().begin(), given.texts().values().end());
    variable.texts_shape = proto::DecodeDims(given.texts().shape());
  } else if (given.has_operand()) {
    TENFOLD_ASSIGN_OR_RETURN(variable.source, opener.Open(given.operand(), field + ".operand."));
  } else if (!given.has_node()) {
    return InvalidField(field, "it has no elements; set node, operand or texts");
  }
  return variable;
}

absl::StatusOr<std::vector<save::Variable>> OpenSavedVariables(Opener& opener,
                                                               const SaveHeader& header) {
  CallScope& scope = opener.scope();
  TENFOLD_RETURN_IF_ERROR(CheckCount(header.variables_size(), save::kMaxVariables, "variables"));
  TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(header.variables_size() * kBytesPerSavedVariable));
  const auto field_of = [](size_t position) { return absl::StrCat("variables[", position, "]"); };
  std::vector<save::Variable> variables;
  std::vector<int> nodes;
  for (const v1::SaveRequest::Variable& given : header.variables()) {
    const std::string field = field_of(variables.size());
    if (given.has_node() && (given.node() < 0 || given.node() >= header.graph().nodes_size())) {
      return InvalidField(field + ".node",
                          absl::StrCat(given.node(), " is not the position of a node"));
    }
    if (given.has_node()) nodes.push_back(given.node());
    TENFOLD_ASSIGN_OR_RETURN(variables.emplace_back(), DecodeSavedVariable(opener, given, field));
  }
  const bool defers = header.stage() == v1::SaveRequest::STAGE_BEGIN;
  // A description leaves out the labels, which the default chunks follow.
  if (defers &&
      std::ranges::any_of(header.graph().nodes(), &v1::Expression::Node::has_placeholder)) {
    opener.OnlyDescribe();
  }
  std::vector<OpenedArray> opened;
  if (!nodes.empty()) {
    TENFOLD_ASSIGN_OR_RETURN(opened, opener.OpenGraph(header.graph(), "graph", nodes));
  }
  auto next = opened.begin();
  for (int position = 0; position < header.variables_size(); ++position) {
    save::Variable& variable = variables[position];
    if (header.variables(position).has_node()) {
      variable.source = std::move(*next++);
      variable.is_deferred = defers;
    }
    const auto attribute_bytes =
        std::ssize(variable.attrs_json) + std::ssize(variable.source.attrs_json);
    TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(attribute_bytes * kAttributeExpansion));
    if (variable.is_deferred) continue;
    TENFOLD_RETURN_IF_ERROR(opener.CheckWork(variable.source.array.shape(), field_of(position)));
    scope.elements = SaturatingAdd(scope.elements, ElementCount(variable.source.array.shape()));
  }
  return variables;
}

absl::StatusOr<save::Saving> PlanSaving(Opener& opener, const SaveHeader& header) {
  StorageMeter::NoteSource(PathAsShown(header.path()));
  if (!v1::SaveRequest::Format_IsValid(header.format())) {
    return InvalidField("format", absl::StrCat(static_cast<int>(header.format()), " is no Format"));
  }
  if (!v1::SaveRequest::Compression_IsValid(header.compression())) {
    return InvalidField("compression",
                        absl::StrCat(static_cast<int>(header.compression()), " is no Compression"));
  }
  CallScope& scope = opener.scope();
  TENFOLD_RETURN_IF_ERROR(
      scope.memory.GrowNow(std::ssize(header.attrs_json()) * kAttributeExpansion));
  save::Request request = {
      .path = header.path(),
      .format = static_cast<save::Format>(header.format()),
      .attrs_json = header.attrs_json(),
      .overwrite = header.overwrite(),
      .compression = static_cast<save::Compression>(header.compression()),
      .level = header.has_level() ? std::optional(header.level()) : std::nullopt,
      .wrap = header.wrap()};
  TENFOLD_ASSIGN_OR_RETURN(request.variables, OpenSavedVariables(opener, header));
  request.inputs = opener.LocalPaths();
  scope.op = "multiple";
  const Sources& sources = scope.caller.sources;
  const Context context = scope.ContextFor(Lane::kBulk);
  if (header.stage() == v1::SaveRequest::STAGE_BEGIN)
    return save::Saving::Begin(sources, request, context);
  if (header.stage() == v1::SaveRequest::STAGE_WRITE)
    return save::Saving::Boxes(sources, request, header.draft(), context);
  return save::Saving::Whole(sources, request, context);
}

// Nothing takes its name until the caller has closed its side, so a call that fails changes
// nothing.
class SaveHandler final : public TypedHandler<v1::SaveRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    TENFOLD_RETURN_IF_ERROR(CheckHeaderPlace(attachments_.has_header(), true));
    return Step{0, Lane::kBulk, [this] { return Finish(); }};
  }

 private:
  absl::StatusOr<Step> Handle(const v1::SaveRequest& request,
                              const proto::Payloads& payloads) override {
    if (attachments_.Takes(request)) return attachments_.Receive(request, payloads);
    TENFOLD_RETURN_IF_ERROR(attachments_.EndWithHeader(request, payloads));
    const SaveHeader& header = request.header();
    const v1::SaveRequest::Stage stage = header.stage();
    if (!v1::SaveRequest::Stage_IsValid(stage))
      return InvalidField("stage", absl::StrCat(static_cast<int>(stage), " is no Stage"));
    if (stage <= v1::SaveRequest::STAGE_BEGIN && !header.draft().empty()) {
      return InvalidField("draft", "only the stages after STAGE_BEGIN take one");
    }
    if (stage == v1::SaveRequest::STAGE_COMMIT || stage == v1::SaveRequest::STAGE_ABANDON) {
      if (!header.variables().empty()) return InvalidField("variables", "this stage takes none");
      end_draft_ = [this, stage, path = header.path(), draft = header.draft()] {
        StorageMeter::NoteSource(PathAsShown(path));
        return (stage == v1::SaveRequest::STAGE_COMMIT ? save::Commit : save::Abandon)(
            scope_.caller.sources, path, draft);
      };
      return Step{};
    }
    if (header.report_progress()) ReportProgressAs<v1::SaveResponse>(scope_);
    return Step{0, Lane::kBulk, [&, this]() -> absl::StatusOr<Step> {
                  Opener opener(scope_, payloads);
                  TENFOLD_RETURN_IF_ERROR(attachments_.HandTo(opener));
                  TENFOLD_ASSIGN_OR_RETURN(saving_, PlanSaving(opener, header));
                  return Step{saving_->working_bytes(), Lane::kBulk,
                              [this] { return Done(saving_->Write()); }};
                }};
  }

  absl::StatusOr<Step> Finish() {
    v1::SaveResponse reply;
    if (end_draft_) {
      TENFOLD_RETURN_IF_ERROR(end_draft_());
      return Reply(std::move(reply));
    }
    TENFOLD_ASSIGN_OR_RETURN(const save::Receipt receipt, saving_->Finish());
    for (const auto& [name, chunks] : receipt.variables) {
      v1::SaveResponse::Variable& variable = *reply.add_variables();
      variable.set_name(name);
      proto::EncodeDims(chunks, *variable.mutable_chunks());
    }
    reply.set_stored_bytes(receipt.stored_bytes);
    reply.set_draft(receipt.draft);
    return Reply(std::move(reply));
  }

  Attachments attachments_;
  // The header leads to one of these.
  std::optional<save::Saving> saving_;
  std::function<absl::Status()> end_draft_;
};

}  // namespace

std::unique_ptr<Handler> MakeSaveHandler(CallScope& scope) {
  return std::make_unique<SaveHandler>(scope);
}

}  // namespace tenfold::server
