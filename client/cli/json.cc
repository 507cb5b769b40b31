#include "client/cli/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "client/cli/number_text.h"
#include "client/cli/terminal.h"
#include "client/cli/time_text.h"
#include "tenfold/core/format/json.h"

namespace tenfold::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

// JSON has no numbers for these, and null is kept for missing groups.
Json FromReal(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

Json FromElement(const Tensor& tensor, int64_t index) {
  const Scalar value = tensor.ScalarAt(index);
  if (tensor.dtype() == DType::kBool) return ToDouble(value) != 0;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  if (const auto* integer = std::get_if<uint64_t>(&value)) return *integer;
  const std::complex<double> number = AsComplex(value);
  if (!IsComplex(tensor.dtype())) return FromReal(number.real());
  return Json::array({FromReal(number.real()), FromReal(number.imag())});
}

// The nested lists for the axes from `axis` on. `outer` is the row-major index in those before it.
Json FromTensor(const Tensor& tensor, const std::optional<Tensor>& missing, size_t axis = 0,
                int64_t outer = 0) {
  if (axis == tensor.shape().size()) {
    return missing && missing->bytes()[outer] != std::byte{0} ? Json() : FromElement(tensor, outer);
  }
  // An empty tensor's other extents may be huge, and its shape is given anyway.
  const int64_t extent = tensor.bytes().empty() ? 0 : tensor.shape()[axis];
  Json list = Json::array();
  for (int64_t i = 0; i < extent; ++i) {
    list.push_back(FromTensor(tensor, missing, axis + 1, outer * extent + i));
  }
  return list;
}

// Dates become ISO 8601 and NaT becomes "NaT". A duration stays a count of its unit.
void WriteAsTimes(const LogicalType& type, Json& counts) {
  if (counts.is_array()) {
    for (Json& item : counts) WriteAsTimes(type, item);
  } else if (counts.is_number() &&
             (type.kind == LogicalType::Kind::kDatetime || counts.get<int64_t>() == kNotATime)) {
    counts = FormatTime(counts.get<int64_t>(), type);
  }
}

double Milliseconds(Seconds seconds) { return seconds.count() * 1e3; }

Json QuantilesJson(const Histogram& latency) {
  Json json;
  for (const auto& [name, fraction] : kQuantiles) {
    json[name] = latency.count() == 0 ? Json() : Json(Milliseconds(latency.Quantile(fraction)));
  }
  return json;
}

void AddTally(const LoadResult& result, const Tally& tally, Json& json) {
  json["calls"] = tally.calls;
  json["status"] = tally.status;
  json["calls_per_second"] = result.CallsPerSecond(tally);
  json["gigabytes_per_second"] = result.GigabytesPerSecond(tally);
  json["latency_ms"] = QuantilesJson(tally.latency);
}

Json FromServer(const ServerInfo& server) {
  Json json;
  json["version"] = server.version;
  json["simd_target"] = server.simd_target;
  json["threads"] = server.threads;
  json["files_enabled"] = server.files_enabled;
  json["max_message_bytes"] = server.max_message_bytes;
  json["max_metadata_bytes"] = server.max_metadata_bytes;
  json["max_result_bytes"] = server.max_result_bytes;
  json["max_expanded_elements"] = server.max_expanded_elements;
  json["max_rank"] = server.max_rank;
  json["max_inference_nodes"] = server.max_inference_nodes;
  json["memory_limit_bytes"] = server.memory_limit_bytes;
  json["store_idle_seconds"] = server.store_idle_seconds;
  return json;
}

Json FromDims(const Dims& dims) { return std::vector(dims.begin(), dims.end()); }

Json FromType(const TensorInfo& info) {
  return {{"dtype", info.type_name()}, {"shape", FromDims(info.shape)}};
}

Json FromAttribute(const format::Json& value) {
  if (value.is_number_float()) return FromReal(value.get<double>());
  if (!value.is_structured()) return value;
  Json json = value.is_array() ? Json::array() : Json::object();
  for (const auto& item : value.items())
    (value.is_array() ? json.emplace_back() : json[item.key()]) = FromAttribute(item.value());
  return json;
}

Json FromAttributes(const std::string& text) {
  return FromAttribute(format::ParseJson(text).value_or(format::Json::object()));
}

}  // namespace

std::string ContentsJson(const FileContents& contents) {
  Json json = {{"attrs", FromAttributes(contents.attrs_json)}, {"arrays", Json::array()}};
  for (const auto& [name, info] : contents.entries) {
    Json& entry = json["arrays"].emplace_back(Json{{"name", name}});
    if (!info.ok()) {
      entry["error"] = CauseOf(info.status());
      continue;
    }
    entry.update(FromType(*info));
    entry["dims"] = info->dims;
    entry["chunks"] = FromDims(info->chunks);
    entry["may_miss"] = info->may_miss;
    entry["attrs"] = FromAttributes(info->attrs_json);
    if (!info->stored_dtype.empty()) entry["stored_dtype"] = info->stored_dtype;
  }
  for (const auto& [name, type] : contents.skipped) {
    json["skipped"].push_back({{"name", name}, {"type", type}});
  }
  return Dump(json, 2);
}

std::string StatsJson(std::span<const ArrayStats> arrays) {
  Json json = Json::array();
  for (const ArrayStats& array : arrays) {
    Json& entry = json.emplace_back(Json{{"name", array.name}});
    if (!array.error.ok()) {
      entry["error"] = CauseOf(array.error);
      continue;
    }
    entry.update(FromType(*array.info));
    const auto& figures = array.figures;
    entry["min"] = figures ? FromElement(figures->min, 0) : Json();
    entry["max"] = figures ? FromElement(figures->max, 0) : Json();
    entry["mean"] = figures ? FromElement(figures->mean, 0) : Json();
    entry["std"] = figures ? FromElement(figures->deviation, 0) : Json();
    entry["nan"] = array.nan;
    entry["inf"] = array.infinite;
    entry["zero"] = array.zero;
    if (IsComplex(array.info->dtype)) entry["inf"] = entry["zero"] = nullptr;
    entry["missing"] = array.missing;
    Json& histogram = entry["histogram"];
    if (!array.histogram) continue;
    histogram["counts"] = FromTensor(array.histogram->values, std::nullopt);
    histogram["edges"] = FromTensor(array.histogram->edges.value_or(Tensor()), std::nullopt);
  }
  return Dump(json, -1);
}

std::string DiffJson(std::span<const ArrayDiff> diffs) {
  Json json = Json::array();
  for (const ArrayDiff& diff : diffs) {
    Json& entry = json.emplace_back(Json{{"name", diff.name}, {"verdict", diff.Verdict()}});
    if (!diff.error.ok()) entry["error"] = CauseOf(diff.error);
    if (!diff.error.ok() || !diff.a || !diff.b) continue;
    entry["a"] = FromType(*diff.a);
    entry["b"] = FromType(*diff.b);
    if (diff.a->shape == diff.b->shape) entry["differing"] = diff.differing;
    if (const auto& figures = diff.figures) {
      entry["largest"] = FromElement(figures->largest, 0);
      entry["at"] = FromDims(figures->place);
      entry["rmse"] = FromElement(figures->rmse, 0);
      entry["cosine"] = FromElement(figures->cosine, 0);
    }
  }
  return Dump(json, -1);
}

std::string ResultJson(const Result& result, std::span<const NamedOutput> outputs,
                       const std::optional<TensorInfo>& axes) {
  Json json;
  json["shape"] = FromDims(outputs[0].output.values.shape());
  json["batch_rank"] = result.batch_rank;
  if (axes && !axes->dims.empty()) {
    json["dims"] = axes->dims;
    for (const AxisLabels& labels : axes->coordinates) {
      json["coords"][axes->dims[labels.axis]] = labels.numbers && labels.text.empty()
                                                    ? FromTensor(*labels.numbers, std::nullopt)
                                                    : Json(labels.text);
    }
  }
  for (const auto& [name, output, missing] : outputs) {
    Json& entry = json["outputs"][name];
    entry["dtype"] = std::string(NameOf(output.values.dtype()));
    entry["values"] = FromTensor(output.values, missing);
    if (const auto time = LogicalTypeNamed(output.logical_type); time && time->is_time()) {
      entry["dtype"] = output.logical_type;
      WriteAsTimes(*time, entry["values"]);
    }
    if (output.indices) entry["indices"] = FromTensor(*output.indices, missing);
    if (output.edges) entry["edges"] = FromTensor(*output.edges, std::nullopt);
  }
  if (result.counts) json["counts"] = FromTensor(*result.counts, std::nullopt);
  if (result.missing) json["missing"] = FromTensor(*result.missing, std::nullopt);
  return Dump(json, -1);
}

std::string LoadJson(const std::string& target, const LoadConfig& config,
                     const LoadResult& result) {
  Json json;
  json["server"] = target;
  json["date"] = result.date;
  json["version"] = TENFOLD_VERSION;
  json["server_version"] = result.server_version;
  json["command"] = config.command;
  json["verdict"] = result.Judge(config).word;
  json["concurrency"] = config.concurrency;
  json["rate"] = config.rate ? Json(*config.rate) : Json();
  json["seconds"] = result.elapsed.count();
  AddTally(result, result.total, json);
  json["wrong_results"] = result.wrong_results;
  json["unsent"] = result.unsent;
  json["error_rate"] = result.ErrorRate();
  json["first_errors"] = result.first_errors;
  json["failures"] = result.Failures(config);
  for (size_t i = 0; i < config.workloads.size(); ++i) {
    json["workloads"][i]["workload"] = config.workloads[i].ToString();
    AddTally(result, result.workloads[i], json["workloads"][i]);
  }
  Json& histogram = json["histogram"] = Json::array();
  for (const auto& [from, to, count] : result.total.latency.Bins(24)) {
    histogram.push_back(
        {{"from_ms", Milliseconds(from)}, {"to_ms", Milliseconds(to)}, {"calls", count}});
  }
  return Dump(json, 2);
}

std::string ServerJson(const ServerInfo& server) { return Dump(FromServer(server), 2); }

std::string ServerText(const ServerInfo& server) {
  const Json json = FromServer(server);
  std::string text;
  for (const auto& field : json.items()) {
    const Json& value = field.value();
    absl::StrAppendFormat(&text, "%-22s %s\n", field.key(),
                          value.is_string() ? Printable(value.get<std::string>()) : value.dump());
  }
  return text;
}

}  // namespace tenfold::cli
