#include "server/web/query.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/source/mount.h"
#include "tenfold/core/store/url.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/proto/selector.h"
#include "tenfold/proto/spec.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::web {
namespace {

// It stands for the data root, since a browser would drop a ".".
constexpr std::string_view kDataRootInUrls = "~";
constexpr size_t kMaxOps = 32;

using Words = std::vector<std::string>;

absl::StatusOr<std::string> Decoded(std::string_view text, std::string_view field) {
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 1)) {
    if (at + 2 >= text.size() || !absl::ascii_isxdigit(text[at + 1]) ||
        !absl::ascii_isxdigit(text[at + 2])) {
      return InvalidField(
          field, Quoted(text) + " has a '%' without two hexadecimal digits; write it as %25");
    }
  }
  std::string decoded = UrlDecoded(text);
  if (decoded.find('\0') == std::string::npos && format::ValidUtf8(decoded) == decoded)
    return decoded;
  return InvalidField(field, Quoted(text) + " is not UTF-8 text");
}

// Each is taken once. Any that is left over is an error, as a mistyped one must not go unnoticed.
class Parameters {
 public:
  static absl::StatusOr<Parameters> Parse(std::string query) {
    std::ranges::replace(query, '+', ' ');
    Parameters parameters;
    for (const std::string& pair : Words(absl::StrSplit(query, '&', absl::SkipEmpty()))) {
      const size_t equals = std::min(pair.find('='), pair.size());
      TENFOLD_ASSIGN_OR_RETURN(const std::string name, Decoded(pair.substr(0, equals), "query"));
      TENFOLD_ASSIGN_OR_RETURN(std::string value,
                               Decoded(pair.substr(std::min(equals + 1, pair.size())), "query"));
      if (value.empty()) return InvalidField("query", Quoted(name) + " has no value");
      parameters.values_[name].push_back(std::move(value));
    }
    return parameters;
  }

  Words TakeEach(const char* name) {
    known_.emplace_back(name);
    auto found = values_.extract(name);
    return found.empty() ? Words() : std::move(found.mapped());
  }

  // Its values may also have commas between them.
  Words TakeList(const char* name) {
    const Words given = TakeEach(name);
    return given.empty() ? given : Words(absl::StrSplit(absl::StrJoin(given, ","), ','));
  }

  // Empty if it is absent.
  absl::StatusOr<std::string> TakeOne(const char* name) {
    const Words given = TakeEach(name);
    if (given.size() > 1) return InvalidField(name, "it is given more than once");
    return given.empty() ? "" : given[0];
  }

  // Its position among the choices, or -1 if it is absent.
  absl::StatusOr<int> TakeChoice(const char* name, const Words& choices) {
    TENFOLD_ASSIGN_OR_RETURN(const std::string value, TakeOne(name));
    const auto found = std::ranges::find(choices, value);
    if (found != choices.end()) return static_cast<int>(found - choices.begin());
    if (value.empty()) return -1;
    return InvalidField(name, Quoted(value) + " is not one of " + absl::StrJoin(choices, ", "));
  }

  [[nodiscard]] absl::Status CheckNoneLeft() const {
    if (values_.empty()) return absl::OkStatus();
    return InvalidField("query", Quoted(values_.begin()->first) +
                                     " is not a parameter here; those are " +
                                     absl::StrJoin(known_, ", "));
  }

 private:
  std::map<std::string, Words> values_;
  Words known_;
};

// From "MOUNT/path" to "MOUNT:path".
absl::StatusOr<std::string> ApiPathOf(std::string_view in_url) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string path, Decoded(in_url, "path"));
  const std::string mount = path.substr(0, path.find('/'));
  const std::string inside = path.substr(std::min(mount.size() + 1, path.size()));
  if (mount == kDataRootInUrls) {
    // Alone, a name with a colon could pass for one in a mount.
    return inside.empty() ? "." : inside.find(':') == std::string::npos ? inside : "./" + inside;
  }
  if (source::IsMountName(mount)) return mount + ":" + inside;
  return InvalidField("path", "it must start with a mount's name, or with ~ for the data root");
}

absl::Status TakeFile(std::string_view path, Parameters& parameters, v1::FileTensor& file) {
  TENFOLD_ASSIGN_OR_RETURN(*file.mutable_path(), ApiPathOf(path));
  for (const std::string& dim : parameters.TakeList("concat")) {
    *(file.concat().empty() ? file.mutable_concat() : file.add_more_concat()) = dim;
  }
  TENFOLD_ASSIGN_OR_RETURN(const int overlap,
                           parameters.TakeChoice("overlap", {"first", "last", "all"}));
  file.set_overlap(static_cast<v1::FileTensor::Overlap>(overlap + 1));
  TENFOLD_ASSIGN_OR_RETURN(const int decode, parameters.TakeChoice("decode", {"false", "true"}));
  if (decode >= 0) file.set_decode(decode == 1);
  return absl::OkStatus();
}

// The graph of an array and its selection, which is the last node.
absl::Status TakeArray(std::string_view path, Parameters& parameters, v1::Expression& graph,
                       Query& query) {
  v1::FileTensor& file = *graph.add_nodes()->mutable_operand()->mutable_file();
  TENFOLD_RETURN_IF_ERROR(TakeFile(path, parameters, file));
  TENFOLD_ASSIGN_OR_RETURN(*file.mutable_name(), parameters.TakeOne("name"));
  for (const std::string& text : parameters.TakeEach("sel")) {
    const absl::StatusOr<Selector> selector = ParseSelector(text);
    if (!selector.ok()) return InvalidField("sel", CauseOf(selector.status()));
    if (std::holds_alternative<std::string>(selector->labels))
      query.point_axes.push_back(selector->axis);
    if (graph.nodes_size() == 1) graph.add_nodes();
    *graph.mutable_nodes(1)->mutable_select()->add_selectors() = proto::EncodeSelector(*selector);
  }
  return absl::OkStatus();
}

// All but the op.
absl::StatusOr<v1::ReduceSpec> TakeSpec(Parameters& parameters) {
  v1::ReduceSpec spec;
  for (const std::string& axis : parameters.TakeList("axis")) {
    if (int64_t number = 0; absl::SimpleAtoi(axis, &number)) {
      spec.mutable_axes()->add_values(number);
    } else {
      spec.add_axis_names(axis);
    }
  }
  TENFOLD_ASSIGN_OR_RETURN(*spec.mutable_group_by(), parameters.TakeOne("by"));
  TENFOLD_ASSIGN_OR_RETURN(*spec.mutable_weight_by(), parameters.TakeOne("weights"));
  TENFOLD_ASSIGN_OR_RETURN(const int skips_nan,
                           parameters.TakeChoice("skip_nan", {"false", "true"}));
  if (skips_nan == 1) spec.mutable_missing()->set_nan(true);
  TENFOLD_ASSIGN_OR_RETURN(const std::string min_count, parameters.TakeOne("min_count"));
  if (int64_t count = 0; absl::SimpleAtoi(min_count, &count)) {
    spec.mutable_missing()->set_min_count(count);
  } else if (!min_count.empty()) {
    return InvalidField("min_count", Quoted(min_count) + " is not an integer");
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::string ddof, parameters.TakeOne("ddof"));
  if (double number = 0; absl::SimpleAtod(ddof, &number)) {
    spec.set_ddof(number);
  } else if (!ddof.empty()) {
    return InvalidField("ddof", Quoted(ddof) + " is not a number");
  }
  return spec;
}

std::optional<std::vector<int64_t>> NumbersOfReduced(const v1::ReduceSpec& spec) {
  std::vector<int64_t> numbers(spec.axes().values().begin(), spec.axes().values().end());
  for (const std::string& name : spec.axis_names()) {
    if (!name.starts_with("dim_") || !absl::SimpleAtoi(name.substr(4), &numbers.emplace_back()))
      return std::nullopt;
  }
  return spec.group_by().empty() ? std::optional(numbers) : std::nullopt;
}

// Whether it takes one input and no options of its own, and gives one value for each group.
bool IsPlain(Op op) {
  const OpFamily family = FamilyOf(op);
  return !HasTrait(op, kPair) && op != Op::kQuantile && family != OpFamily::kExtremeWithIndex &&
         family != OpFamily::kHistogram && family != OpFamily::kTop;
}

absl::StatusOr<Op> SetOp(const std::string& name, v1::ReduceSpec& spec) {
  std::optional<Op> op = OpNamed(name);
  if (const std::optional<double> q = PercentileNamed(name)) {
    op = Op::kQuantile;
    spec.mutable_quantiles()->add_q(*q);
  } else if (!op || !IsPlain(*op)) {
    Words names;
    for (const Op other : AllOps()) {
      if (IsPlain(other)) names.emplace_back(NameOf(other));
    }
    return InvalidField(
        "op", Quoted(name) + " is not one of " + absl::StrJoin(names, ", ") + ", or p0 to p100");
  }
  spec.add_ops(proto::EncodeOp(*op));
  return *op;
}

// Adds a node and an output for each op.
absl::Status TakeReductions(Parameters& parameters, v1::ComputeRequest::Header& header,
                            Query& query) {
  query.names = parameters.TakeList("op");
  if (query.names.empty() || query.names.size() > kMaxOps) {
    return InvalidField(
        "op", absl::StrCat("give from 1 to ", kMaxOps, ", as in op=mean or op=min,p50,max"));
  }
  TENFOLD_ASSIGN_OR_RETURN(const v1::ReduceSpec spec, TakeSpec(parameters));
  query.reduced_axes = NumbersOfReduced(spec);
  v1::Expression& graph = *header.mutable_graph();
  const int input = graph.nodes_size() - 1;
  for (const std::string& name : query.names) {
    if (std::ranges::count(query.names, name) > 1)
      return InvalidField("op", Quoted(name) + " is given twice");
    header.add_outputs()->set_node(graph.nodes_size());
    v1::Reduction& reduction = *graph.add_nodes()->mutable_reduction();
    reduction.set_input(input);
    *reduction.mutable_spec() = spec;
    TENFOLD_ASSIGN_OR_RETURN(const Op op, SetOp(name, *reduction.mutable_spec()));
    query.op = query.names.size() == 1 ? NameOf(op) : "multiple";
  }
  return absl::OkStatus();
}

template <typename Request>
Request& Ask(std::string_view method, Query& query) {
  query.method = method;
  query.request = std::make_unique<Request>();
  return static_cast<Request&>(*query.request);
}

absl::Status TakeComputation(bool reduces, std::string_view path, Parameters& parameters,
                             Query& query) {
  v1::ComputeRequest::Header& header = *Ask<v1::ComputeRequest>("Compute", query).mutable_header();
  header.set_with_coordinates(true);
  TENFOLD_RETURN_IF_ERROR(TakeArray(path, parameters, *header.mutable_graph(), query));
  if (reduces) {
    TENFOLD_RETURN_IF_ERROR(TakeReductions(parameters, header, query));
  } else {
    query.names = {"values"};
    header.add_outputs()->set_node(header.graph().nodes_size() - 1);
  }
  TENFOLD_ASSIGN_OR_RETURN(const int format,
                           parameters.TakeChoice("format", {"json", "csv", "npy"}));
  query.format = static_cast<Format>(std::max(format, 0));
  if (query.format != Format::kNpy) return absl::OkStatus();
  header.set_with_coordinates(false);
  return query.names.size() == 1 ? absl::OkStatus()
                                 : InvalidField("format", "a .npy file holds the result of one op");
}

absl::Status TakeRequest(std::string_view verb, std::string_view path, Parameters& parameters,
                         Query& query) {
  if (verb == "reduce" || verb == "read")
    return TakeComputation(verb == "reduce", path, parameters, query);
  if (verb == "list")
    return TakeFile(path, parameters, *Ask<v1::ListRequest>("List", query).mutable_file());
  if (verb == "stat") {
    auto& stat = Ask<v1::StatRequest>("Stat", query);
    stat.set_with_coordinates(true);
    return TakeArray(path, parameters, *stat.mutable_operand()->mutable_expression(), query);
  }
  if (verb == "browse") {
    auto& browse = Ask<v1::BrowseRequest>("Browse", query);
    TENFOLD_ASSIGN_OR_RETURN(*browse.mutable_path(),
                             path.empty() ? std::string() : ApiPathOf(path));
    TENFOLD_ASSIGN_OR_RETURN(*browse.mutable_after(), parameters.TakeOne("after"));
    return absl::OkStatus();
  }
  return FieldError(
      absl::StatusCode::kNotFound, "path",
      "it must start with /v1/ and then browse, list, stat, read or reduce; see /openapi.json");
}

}  // namespace

absl::StatusOr<Query> ParseUrl(std::string_view url) {
  if (url.size() > kMaxUrlBytes) {
    return InvalidField("url",
                        absl::StrCat("it has ", url.size(), " bytes; the limit is ", kMaxUrlBytes));
  }
  std::string_view path = url.substr(0, url.find('?'));
  TENFOLD_ASSIGN_OR_RETURN(
      Parameters parameters,
      Parameters::Parse(std::string(url.substr(std::min(path.size() + 1, url.size())))));
  constexpr std::string_view kPrefix = "/v1/";
  path = path.starts_with(kPrefix) ? path.substr(kPrefix.size()) : "";
  const std::string_view verb = path.substr(0, path.find('/'));
  Query query;
  TENFOLD_RETURN_IF_ERROR(
      TakeRequest(verb, path.substr(std::min(verb.size() + 1, path.size())), parameters, query));
  TENFOLD_RETURN_IF_ERROR(parameters.CheckNoneLeft());
  return query;
}

absl::Status InUrlTerms(const absl::Status& error) {
  // The first that is part of the field's name counts.
  constexpr auto kParameters =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"file.name", "name"},
                                                                    {"concat", "concat"},
                                                                    {"overlap", "overlap"},
                                                                    {"decode", "decode"},
                                                                    {"select", "sel"},
                                                                    {"group", "by"},
                                                                    {"weight", "weights"},
                                                                    {"spec.ax", "axis"},
                                                                    {"min_count", "min_count"},
                                                                    {"ddof", "ddof"},
                                                                    {"format", "format"},
                                                                    {"spec", "op"},
                                                                    {"reduction.input", "name"},
                                                                    {"file", "path"},
                                                                    {"path", "path"},
                                                                    {"", "query"}});
  const std::optional<std::string> field = FieldOf(error);
  if (!field || RetryDelayOf(error)) return error;
  if (CauseOf(error).starts_with("it holds text")) {
    return InvalidField("name",
                        "it holds text, and read and reduce take only numbers and times; stat "
                        "gives a coordinate's text, and gRPC's Read gives any");
  }
  const auto matches = [&](const auto& entry) {
    return field->find(entry.first) != std::string::npos;
  };
  return FieldError(error.code(), std::ranges::find_if(kParameters, matches)->second,
                    CauseOf(error));
}

std::string UrlPathOf(std::string_view path) {
  const std::string mount(path.substr(0, path.find(':')));
  if (mount.size() < path.size() && source::IsMountName(mount)) {
    return mount + "/" + UrlEncoded(path.substr(mount.size() + 1), "/");
  }
  if (path == "." || path.starts_with("./")) path.remove_prefix(std::min<size_t>(2, path.size()));
  return std::string(kDataRootInUrls) + "/" + UrlEncoded(path, "/");
}

}  // namespace tenfold::web
