#include "server/methods/opener.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/methods/blocking.h"
#include "server/methods/job.h"
#include "server/methods/nodes.h"
#include "tenfold/core/source/join_plan.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {

absl::Status CheckCount(int count, int most, const std::string& field) {
  if (count >= 1 && count <= most) return absl::OkStatus();
  return InvalidField(field, absl::StrCat("there are ", count, "; there must be from 1 to ", most));
}

absl::Status Within(const std::string& prefix, const absl::Status& status) {
  const std::optional<std::string> field = FieldOf(status);
  return field ? FieldError(status.code(), prefix + *field, CauseOf(status)) : status;
}

absl::StatusOr<SourceSpec> DecodeFile(const v1::FileTensor& file, const std::string& field) {
  SourceSpec out{.paths = {file.path()},
                 .name = file.name(),
                 .concat = file.concat(),
                 .version = file.version()};
  out.paths.insert(out.paths.end(), file.more_paths().begin(), file.more_paths().end());
  out.more_concat.assign(file.more_concat().begin(), file.more_concat().end());
  if (!v1::FileTensor::Overlap_IsValid(file.overlap())) {
    return InvalidField(field + ".overlap",
                        absl::StrCat(static_cast<int>(file.overlap()), " is no Overlap"));
  }
  out.overlap = static_cast<Overlap>(file.overlap());
  if (file.has_decode()) out.decode = file.decode();
  if (const v1::FileTensor::Raw& raw = file.raw(); file.has_raw()) {
    TENFOLD_ASSIGN_OR_RETURN(const DType dtype,
                             proto::DecodeDType(raw.dtype(), field + ".raw.dtype"));
    out.raw = {dtype, proto::DecodeDims(raw.shape()), raw.byte_offset(), raw.big_endian()};
  }
  return out;
}

template <typename Message>
absl::StatusOr<OpenedArray> Opener::OpenSource(const Message& message, const std::string& prefix,
                                               const Reading& reading) {
  switch (message.source_case()) {
    case Message::kTensor:
      return OpenTensor(message.tensor(), prefix + "tensor");
    case Message::kHandle:
      return OpenStored(message.handle(), prefix + "handle");
    case Message::kFile:
      return OpenFile(message.file(), prefix + "file", reading.ranges);
    case Message::kExpression: {
      const int last = message.expression().nodes_size() - 1;
      TENFOLD_ASSIGN_OR_RETURN(
          std::vector<OpenedArray> opened,
          OpenGraph(message.expression(), prefix + "expression", {&last, 1}, reading.by_name));
      return std::move(opened[0]);
    }
    case Message::kConcatenation:
      return OpenConcatenation(message.concatenation(), prefix + "concatenation");
    case Message::SOURCE_NOT_SET:
      break;
  }
  return InvalidField(prefix + "tensor",
                      "there is no tensor; set tensor, handle, file, expression or concatenation");
}

template <typename Message>
absl::StatusOr<Opener::Reading> Opener::FindReading(const Message& message,
                                                    const std::string& prefix,
                                                    std::span<const NeededIndices> needed) {
  if (is_describing_ || (message.views().empty() && needed.empty()) ||
      !(survey_ || HasOpenedJoin(message))) {
    return Reading{};
  }
  const JobTotals totals = job_;
  is_describing_ = true;
  const absl::StatusOr<OpenedArray> source = OpenSource(message, prefix, {});
  is_describing_ = false;
  job_ = totals;
  TENFOLD_RETURN_IF_ERROR(source.status());
  Reading reading;
  TENFOLD_ASSIGN_OR_RETURN(reading.ranges,
                           RangesRead(*source, message.views(), needed, prefix + "views"));
  reading.by_name = ByName(*source, reading.ranges);
  return reading;
}

template <typename Message>
absl::StatusOr<OpenedArray> Opener::OpenViewed(const Message& message, const std::string& prefix,
                                               std::span<const NeededIndices> needed) {
  TENFOLD_ASSIGN_OR_RETURN(const Reading reading, FindReading(message, prefix, needed));
  absl::StatusOr<OpenedArray> opened = OpenSource(message, prefix, reading);
  if (!opened.ok() || message.views().empty()) return opened;
  return ApplyViews(*std::move(opened), message.views(), prefix);
}

template absl::StatusOr<OpenedArray> Opener::OpenViewed(const v1::Operand&, const std::string&,
                                                        std::span<const NeededIndices>);

absl::StatusOr<OpenedArray> Opener::ApplyViews(
    OpenedArray opened, const google::protobuf::RepeatedPtrField<v1::View>& views,
    const std::string& prefix) {
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<View> decoded,
                           proto::DecodeViews(views, prefix + "views"));
  const absl::StatusOr<Array> viewed = tenfold::ApplyViews(opened.array, decoded);
  if (!viewed.ok()) return Within(prefix, viewed.status());
  job_.is_slow |= viewed->is_slow();
  OpenedArray out{.array = *viewed,
                  .attrs_json = std::move(opened.attrs_json),
                  .logical_type = std::move(opened.logical_type)};
  TENFOLD_ASSIGN_OR_RETURN(const Axes axes, AxesAfter(AxesOf(opened), views, prefix + "views"));
  SetAxes(axes, out);
  return out;
}

absl::StatusOr<OpenedArray> Opener::Open(const v1::ReduceRequest& request) {
  expects_coordinates_ |= ReadsCoordinates(request.spec());
  return OpenViewed(request, "", {});
}

absl::StatusOr<OpenedArray> Opener::Open(const v1::Operand& operand, const std::string& prefix) {
  return OpenViewed(operand, prefix, {});
}

absl::StatusOr<OpenedArray> Opener::OpenTensor(const v1::Tensor& tensor, const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(TensorView view, proto::DecodeTensor(tensor, &payloads_, field));
  Hold(view.bytes->size() / SizeOf(view.layout.dtype));
  TENFOLD_ASSIGN_OR_RETURN(LogicalType type, proto::DecodeLogicalType(tensor, field));
  return OpenedArray{.array = std::move(view), .logical_type = std::move(type)};
}

absl::StatusOr<OpenedArray> Opener::OpenStored(const std::string& handle,
                                               const std::string& field) {
  return Shared("handle " + handle, [&]() -> absl::StatusOr<OpenedArray> {
    TENFOLD_ASSIGN_OR_RETURN(HeldTensor stored,
                             scope_.resources.store.Find(scope_.caller.name, handle, field));
    OpenedArray out{std::move(stored.values), std::move(stored.dims), std::move(stored.attrs_json)};
    out.logical_type = std::move(stored.logical_type);
    for (source::SharedCoordinate& coordinate : stored.coordinates) {
      out.coordinates.push_back(source::AxisOf(std::move(coordinate)));
    }
    if (stored.mask) {
      TENFOLD_ASSIGN_OR_RETURN(out.array, WithMask(out.array, *stored.mask, field));
    }
    return out;
  });
}

absl::StatusOr<OpenedArray> Opener::OpenFile(const v1::FileTensor& file, const std::string& field,
                                             std::span<const AxisRange> ranges) {
  absl::StatusOr<OpenedArray> opened = FindOrOpenFile(file, field, ranges);
  if (!opened.ok() || !survey_ || is_describing_) return opened;
  // The ranges of a join have chosen its files, and do not count within them.
  if (!file.concat().empty()) ranges = {};
  for (const auto& origin : opened->origins) {
    survey_->push_back({origin, {ranges.begin(), ranges.end()}});
  }
  const auto bytes = opened->origins.size() * sizeof(source::SnapshotPart) + ranges.size_bytes();
  TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(static_cast<int64_t>(bytes)));
  return opened;
}

std::vector<source::SnapshotPart> Opener::EndSurvey() {
  return std::exchange(survey_, std::nullopt).value_or(std::vector<source::SnapshotPart>());
}

absl::StatusOr<OpenedArray> Opener::FindOrOpenFile(const v1::FileTensor& file,
                                                   const std::string& field,
                                                   std::span<const AxisRange> ranges) {
  job_.is_slow = job_.names_a_file = true;
  const Sources& sources = scope_.caller.sources;
  const std::string key = KeyOf(file);
  const auto open_whole = [&]() -> absl::StatusOr<OpenedArray> {
    TENFOLD_RETURN_IF_ERROR(scope_.check_stop());
    TENFOLD_ASSIGN_OR_RETURN(SourceSpec spec, DecodeFile(file, field));
    spec.expects_coordinates = expects_coordinates_;
    return sources.Open(spec, field, meter(), &files_);
  };
  if (file.concat().empty() || file.version().empty()) return Shared(key, open_whole);

  // A join that was opened before has a plan, unless the engine has forgotten it.
  auto known = joins_.find(key);
  if (known == joins_.end()) {
    TENFOLD_ASSIGN_OR_RETURN(SourceSpec spec, DecodeFile(file, field));
    std::shared_ptr<const source::JoinPlan> plan = sources.FindJoin(spec);
    if (plan == nullptr) {
      TENFOLD_ASSIGN_OR_RETURN(const OpenedArray whole, Shared(key, open_whole));
      plan = whole.join;
    }
    known = joins_.emplace(key, KnownJoin{std::move(spec), std::move(plan)}).first;
  }
  const KnownJoin& join = known->second;
  if (join.plan == nullptr) return Shared(key, open_whole);
  const std::vector<size_t> cells =
      is_describing_ ? std::vector<size_t>() : join.plan->CellsFor(ranges);
  const bool is_whole = cells.size() == join.plan->cells.size();
  return Shared(is_whole ? key : absl::StrCat("files ", absl::StrJoin(cells, ","), " of ", key),
                [&] { return sources.OpenCells(join.spec, *join.plan, cells, field, meter()); });
}

std::vector<std::string> Opener::LocalPaths() const {
  std::vector<std::string> paths;
  for (const auto& [key, source] : sources_) {
    for (const auto& origin : source.opened.origins) {
      if (!origin->local_path.empty()) paths.push_back(origin->local_path);
    }
  }
  return paths;
}

MemoryMeter Opener::meter() const {
  if (scope_.resources.limits.in_process) return nullptr;  // Nobody is counting.
  return [&memory = scope_.memory](int64_t bytes) {
    if (bytes >= 0) return memory.GrowNow(bytes);
    memory.Release(-bytes);
    return absl::OkStatus();
  };
}

absl::StatusOr<OpenedArray> Opener::Shared(std::string key,
                                           absl::FunctionRef<absl::StatusOr<OpenedArray>()> open) {
  auto found = sources_.find(key);
  if (found == sources_.end()) {
    TENFOLD_ASSIGN_OR_RETURN(OpenedArray opened, open());
    TENFOLD_RETURN_IF_ERROR(ChargeDescription(opened));
    found = sources_.emplace(std::move(key), Source{std::move(opened)}).first;
  }
  // Naming a source again adds to the work, and not to what is held.
  Source& source = found->second;
  if (is_describing_) return source.opened;
  const bool is_new = std::exchange(source.counted_in_job, job_.number) != job_.number;
  Hold(is_new ? source.opened.array.source_elements() : 0);
  return source.opened;
}

absl::StatusOr<OpenedArray> Opener::OpenConcatenation(const v1::Concatenation& concatenation,
                                                      const std::string& field) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(concatenation.parts_size(), kMaxParts, field + ".parts"));
  OpenAhead(concatenation);
  std::vector<OpenedArray> parts;
  for (const v1::Operand& operand : concatenation.parts()) {
    TENFOLD_ASSIGN_OR_RETURN(OpenedArray part,
                             Open(operand, absl::StrCat(field, ".parts[", parts.size(), "].")));
    std::string().swap(part.attrs_json);  // A concatenation has none.
    parts.push_back(std::move(part));
  }
  TENFOLD_ASSIGN_OR_RETURN(OpenedArray out, Joined(parts, concatenation.axis(), field, meter()));
  // A batch's reductions share a read only if they have the very same array.
  if (job_.is_slow && !is_describing_) {
    out.array =
        concatenations_.try_emplace(concatenation.SerializeAsString(), out.array).first->second;
  }
  return out;
}

absl::Status Opener::ChargeDescription(const OpenedArray& opened) const {
  int64_t bytes = std::ssize(opened.attrs_json);
  for (const std::string& name : opened.dims) bytes += std::ssize(name);
  // What a request is charged for naming a source covers a short one.
  return bytes > kKiB ? scope_.memory.GrowNow(bytes) : absl::OkStatus();
}

void Opener::NextJob() { job_ = {.number = job_.number + 1}; }

void Opener::Hold(int64_t elements) {
  job_.held_elements = SaturatingAdd(job_.held_elements, elements);
  ++job_.reads_and_steps;
}

// A matrix product uses each element once for each row or column: up to 1,024 times by default.
// Steps on all pairs, such as those of an ensemble's members, cost more, and get a quarter of that.
CostLimits Opener::CostLimitsFor(int64_t held_elements, bool multiplies) const {
  CostLimits limits = scope_.resources.limits.cost();
  int64_t& most = limits.max_expanded_elements;
  most = std::max(most, SaturatingMultiply(held_elements, most >> (multiplies ? 20 : 22)));
  return limits;
}

absl::Status Opener::CheckWork(const Dims& shape, std::string_view field, bool multiplies) const {
  const MethodLimits& limits = scope_.resources.limits;
  TENFOLD_RETURN_IF_ERROR(tenfold::CheckWork(DType::kUint8, shape, job_.held_elements,
                                             CostLimitsFor(job_.held_elements, multiplies), field));
  // A file may hold any number of elements in no bytes, as chunks that were never written.
  if (ElementCount(shape) <= limits.max_elements) return absl::OkStatus();
  return InvalidField(field,
                      absl::StrCat("shape ", FormatShape(shape), " has ", ElementCount(shape),
                                   " elements; the limit for one call is ", limits.max_elements));
}

int64_t Opener::WorkOf(int64_t elements) const {
  if (job_.is_slow) return kSlowWork;
  return std::min(SaturatingMultiply(elements, job_.reads_and_steps), kSlowWork);
}

}  // namespace tenfold::server
