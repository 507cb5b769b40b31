#include "client/cli/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "client/cli/inspect/report_text.h"
#include "client/cli/number_text.h"
#include "client/cli/terminal.h"
#include "tenfold/core/axes/time_text.h"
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

Json FromScalar(const Scalar& value, bool is_bool = false) {
  if (is_bool) return ToDouble(value) != 0;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  if (const auto* integer = std::get_if<uint64_t>(&value)) return *integer;
  if (const auto* real = std::get_if<double>(&value)) return FromReal(*real);
  const std::complex<double> number = AsComplex(value);
  return Json::array({FromReal(number.real()), FromReal(number.imag())});
}

Json FromElement(const Tensor& tensor, int64_t index) {
  return FromScalar(tensor.ScalarAt(index), tensor.dtype() == DType::kBool);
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
    counts = axes::FormatTime(counts.get<int64_t>(), type);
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

void AddType(const ArrayType& type, Json& json) {
  json["dtype"] = NameOf(type.dtype);
  json["stored_dtype"] = type.stored_dtype;
  json["shape"] = FromDims(type.shape);
}

// An object copies all its members whenever it grows, so it is given room for a whole row.
Json RowNamed(const std::string& name) {
  Json row = Json::object();
  row.get_ref<Json::object_t&>().reserve(20);
  row["name"] = name;
  return row;
}

template <typename Number>
Json FromOptional(const std::optional<Number>& value) {
  return value ? FromScalar(*value) : Json();
}

Json FromRow(const ArrayStats& array) {
  Json entry = RowNamed(array.name);
  entry["rank"] = array.rank;
  entry["finding"] =
      array.finding != ArrayStats::Finding::kNone ? Json(NameOf(array.finding)) : Json();
  if (!array.was_read()) {
    entry["error"] = array.error;
    return entry;
  }
  AddType(*array.type, entry);
  const auto& figures = array.figures;
  const bool is_bool = array.type->dtype == DType::kBool;
  entry["min"] = figures ? FromScalar(figures->min, is_bool) : Json();
  entry["max"] = figures ? FromScalar(figures->max, is_bool) : Json();
  entry["mean"] = figures ? FromScalar(figures->mean) : Json();
  entry["std"] = figures ? FromReal(figures->deviation) : Json();
  entry["peak"] = figures ? FromOptional(figures->peak) : Json();
  entry["outlier"] = figures ? FromOptional(figures->outlier) : Json();
  entry["nan"] = array.nan;
  entry["inf"] = FromOptional(array.infinite);
  entry["zero"] = FromOptional(array.zero);
  entry["missing"] = array.missing;
  Json& histogram = entry["histogram"];
  if (const auto& bins = array.histogram) {
    histogram = {{"counts", bins->counts},
                 {"edges", bins->edges},
                 {"wide_first", bins->wide_first},
                 {"wide_last", bins->wide_last}};
  }
  return entry;
}

Json FromRow(const ArrayDiff& diff) {
  Json entry = RowNamed(diff.name);
  entry["verdict"] = NameOf(diff.verdict);
  if (!diff.name_a.empty()) entry["name_a"] = diff.name_a;
  if (!diff.name_b.empty()) entry["name_b"] = diff.name_b;
  if (!diff.error.empty()) entry["error"] = diff.error;
  if (!diff.error.empty() || !diff.a || !diff.b) return entry;
  AddType(*diff.a, entry["a"]);
  AddType(*diff.b, entry["b"]);
  if (diff.was_compared()) entry["differing"] = diff.differing;
  if (const auto& figures = diff.figures) {
    entry["largest"] = FromScalar(figures->largest);
    entry["at"] = FromDims(figures->at);
    entry["rmse"] = FromReal(figures->rmse);
    entry["relative"] = FromReal(figures->relative);
    entry["cosine"] = FromReal(figures->cosine);
  }
  return entry;
}

// One row is a tree at a time, since a tree takes many times its text.
template <typename Row>
std::string DumpRows(std::span<const Row> rows) {
  std::string text = "[";
  for (const Row& row : rows) {
    text += Dump(FromRow(row), -1);
    text.back() = ',';
  }
  if (!rows.empty()) text.pop_back();
  return text + "]\n";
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

std::string StatsJson(std::span<const ArrayStats> arrays) { return DumpRows(arrays); }

std::string DiffJson(std::span<const ArrayDiff> diffs) { return DumpRows(diffs); }

std::string SummaryJson(const StatsSummary& summary) {
  return Dump({{"arrays", summary.arrays},
               {"elements", summary.elements},
               {"nonfinite", summary.nonfinite},
               {"outliers", summary.outliers},
               {"unread", summary.unread},
               {"damaged", summary.damaged},
               {"outlier_threshold", FromReal(summary.outlier_threshold)},
               {"suspects", summary.suspects}},
              -1);
}

std::string SummaryJson(const DiffSummary& summary) {
  return Dump({{"arrays", summary.arrays},
               {"same", summary.same},
               {"close", summary.close},
               {"differs", summary.differs},
               {"shape", summary.shape},
               {"only_a", summary.only_a},
               {"only_b", summary.only_b},
               {"errors", summary.errors},
               {"elements", summary.elements},
               {"differing", summary.differing},
               {"worst", summary.worst},
               {"worst_relative", FromReal(summary.worst_relative)}},
              -1);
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
