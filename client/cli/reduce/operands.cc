#include "client/cli/reduce/operands.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "client/cli/literal.h"
#include "tenfold/core/axes/grouping.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/io/tensor_file.h"

namespace tenfold::cli {
namespace {

// An operand beside the input.
struct SideOperand {
  const char* flag;
  std::string ReduceFlags::* argument;
  std::optional<Source> Reduction::* source;
};

constexpr std::array<SideOperand, 4> kSides = {
    {{"--mask", &ReduceFlags::mask, &Reduction::mask},
     {"--with", &ReduceFlags::second, &Reduction::second},
     {"--weights", &ReduceFlags::weights, &Reduction::weights},
     {"--by", &ReduceFlags::labels, &Reduction::labels}}};

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool IsLiteral(const std::string& argument) {
  return StartsLikeLiteral(argument) && !Exists(argument);
}

absl::StatusOr<Source> ReadLiteral(const std::string& text, std::optional<DType> dtype,
                                   const char* what) {
  const absl::StatusOr<Tensor> tensor = ParseLiteral(text, dtype);
  if (tensor.ok()) return tensor->view();
  return absl::InvalidArgumentError(
      absl::StrCat(what, " is neither a file nor a valid literal: ", tensor.status().message()));
}

// FILE::NAME, unless a file has that whole name or the colons are those of an IPv6 address.
std::pair<std::string, std::string> PathAndName(const std::string& argument) {
  const size_t at = argument.rfind("::");
  if (at == std::string::npos || Exists(argument) || argument.find("]:", at) != std::string::npos)
    return {argument, ""};
  return {argument.substr(0, at), argument.substr(at + 2)};
}

// Whether it could be a rule, as opposed to a path, an array of INPUT, a literal or a file here.
bool MayBeRule(const ReduceFlags& flags, const SideOperand& side) {
  const std::string& argument = flags.*side.argument;
  return (side.argument == &ReduceFlags::labels || side.argument == &ReduceFlags::weights) &&
         argument.find_first_of(":/") == std::string::npos && !StartsLikeLiteral(argument) &&
         !Exists(argument);
}

// Why it is not such as "time.month" or "coslat", if it is not.
absl::Status CheckRule(const ReduceFlags& flags, const SideOperand& side) {
  const std::string& argument = flags.*side.argument;
  if (side.argument == &ReduceFlags::weights) {
    if (argument == "coslat" || (argument.starts_with("cos(") && argument.ends_with(')')))
      return absl::OkStatus();
    return absl::InvalidArgumentError("the rules are coslat and cos(AXIS)");
  }
  const size_t dot = argument.rfind('.');
  if (dot != std::string::npos) return axes::CheckGroupingRule(argument.substr(dot + 1));
  return absl::InvalidArgumentError("a rule starts with its axis, as in time.month");
}

// A mistyped rule has been taken for a file's name. Only the engine knows whether it has that file.
absl::Status CheckNoRuleIsMistyped(const Client& client, const CallOptions& options,
                                   const ReduceFlags& flags, const Reduction& reduction) {
  for (const SideOperand& side : kSides) {
    const std::optional<Source>& source = reduction.*side.source;
    if (!source || !MayBeRule(flags, side)) continue;
    const absl::Status file = client.Stat(*source, options).status();
    // A server with no data root refuses every bare name.
    const bool is_absent = absl::IsNotFound(file) || absl::IsPermissionDenied(file) ||
                           absl::IsFailedPrecondition(file);
    if (!is_absent) continue;
    return InvalidField(
        side.flag, absl::StrCat(Quoted(flags.*side.argument), " is neither a rule nor a file: ",
                                CauseOf(CheckRule(flags, side)), "; as a file, ", CauseOf(file)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Source> NameInput(const ReduceFlags& flags, const SharedBytes& piped) {
  TENFOLD_ASSIGN_OR_RETURN(ServerFile file, flags.input.File());
  const bool literal =
      !piped && !flags.connection.remote() && file.concat.empty() && IsLiteral(file.path);
  if (literal && (flags.raw || !flags.array_name.empty())) {
    return absl::InvalidArgumentError("--raw and --name are for files, and INPUT is a literal");
  }
  if (literal) return ReadLiteral(file.path, flags.input_dtype, "INPUT");
  if (!flags.raw && flags.input_dtype) {
    return absl::InvalidArgumentError(
        "--input-dtype is for a literal or a --raw file; --dtype sets the result's dtype");
  }
  if (piped) {
    if (!file.concat.empty())
      return absl::InvalidArgumentError("--concat cannot join standard input");
    const absl::StatusOr<TensorView> tensor = ParseTensorFile(piped, {flags.array_name, flags.raw});
    if (tensor.ok()) return *tensor;
    return absl::InvalidArgumentError(absl::StrCat("standard input: ", tensor.status().message()));
  }
  file.name = flags.array_name;
  file.raw = flags.raw;
  if (file.name.empty()) std::tie(file.path, file.name) = PathAndName(file.path);
  return file;
}

absl::StatusOr<Source> NameSide(const ReduceFlags& flags, const SideOperand& side,
                                const Source& input) {
  const std::string& argument = flags.*side.argument;
  if (IsLiteral(argument)) {
    const bool is_mask = side.argument == &ReduceFlags::mask;
    return ReadLiteral(argument, is_mask ? std::optional(DType::kBool) : std::nullopt, side.flag);
  }
  const auto [path, name] = PathAndName(argument);
  const auto* beside = std::get_if<ServerFile>(&input);
  if (path.empty() && beside == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat(side.flag, " names an array of INPUT, which is not a file"));
  }
  ServerFile file = path.empty() ? *beside : flags.input.FileAt(path);
  if (!path.empty() && (path.find_first_of("*?[") == std::string::npos || Exists(path))) {
    file = {.path = path, .decode = file.decode};
  }
  file.name = name;
  return file;
}

bool OpenPlainFile(Source& source) {
  const auto* file = std::get_if<ServerFile>(&source);
  if (file == nullptr) return true;
  if (!file->concat.empty()) return false;
  absl::StatusOr<TensorView> tensor = OpenTensorFile(file->path, {file->name, file->raw});
  if (!tensor.ok()) return false;
  source = *std::move(tensor);
  return true;
}

}  // namespace

absl::StatusOr<SharedBytes> SpoolStandardInput() {
  if (isatty(STDIN_FILENO) == 1)
    return absl::InvalidArgumentError("INPUT is -, and standard input is a terminal");
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "tenfold-input-XXXXXX";
  const Descriptor file(error ? -1 : mkstemp(path.data()));
  constexpr char kAction[] = "cannot keep standard input in the temporary directory (TMPDIR)";
  if (file.get() < 0) return FileError(error ? error.value() : errno, kAction);
  unlink(path.c_str());

  path = absl::StrCat("/proc/self/fd/", file.get());
  std::ofstream copy(path, std::ios::binary);
  std::vector<char> piece(size_t{1} << 20);
  while (copy && std::feof(stdin) == 0) {
    const size_t count = std::fread(piece.data(), 1, piece.size(), stdin);
    if (std::ferror(stdin) != 0) return FileError(errno, "cannot read standard input");
    copy.write(piece.data(), static_cast<std::streamsize>(count));
  }
  if (!copy.flush()) return FileError(errno, kAction);
  return OpenFile(path);
}

absl::StatusOr<Reduction> NameOperands(const ReduceFlags& flags, const SharedBytes& piped) {
  Reduction reduction{.spec = flags.spec, .views = flags.views, .axis_names = flags.axis_names};
  TENFOLD_ASSIGN_OR_RETURN(reduction.source, NameInput(flags, piped));
  for (const SideOperand& side : kSides) {
    if ((flags.*side.argument).empty()) continue;
    if (MayBeRule(flags, side) && CheckRule(flags, side).ok()) {
      (side.argument == &ReduceFlags::labels ? reduction.group_by : reduction.weight_by) =
          flags.*side.argument;
      continue;
    }
    TENFOLD_ASSIGN_OR_RETURN(reduction.*side.source, NameSide(flags, side, reduction.source));
  }
  return reduction;
}

bool OpenForSending(Reduction& reduction) {
  Reduction opened = reduction;
  const auto opens = [&](const SideOperand& side) {
    std::optional<Source>& source = opened.*side.source;
    return !source || OpenPlainFile(*source);
  };
  if (!OpenPlainFile(opened.source) || !std::ranges::all_of(kSides, opens)) return false;
  reduction = std::move(opened);
  return true;
}

void OpenSidesForSending(const ReduceFlags& flags, Reduction& reduction) {
  for (const SideOperand& side : kSides) {
    std::optional<Source>& source = reduction.*side.source;
    if (source && !(flags.*side.argument).starts_with("::")) OpenPlainFile(*source);
  }
}

absl::Status PlaceOperands(const Client& client, const CallOptions& options,
                           const ReduceFlags& flags, Reduction& reduction) {
  TENFOLD_RETURN_IF_ERROR(CheckNoRuleIsMistyped(client, options, flags, reduction));
  const auto selected = [&](const Source& source) {
    return flags.selectors.empty() ? source : Selected(source, flags.selectors);
  };
  const Source stored = std::exchange(reduction.source, selected(reduction.source));
  const bool shares_views = (!reduction.views.empty() || !flags.selectors.empty()) &&
                            std::holds_alternative<ServerFile>(stored);
  if (!flags.by_position && !shares_views) return absl::OkStatus();
  for (const SideOperand& side : kSides) {
    std::optional<Source>& source = reduction.*side.source;
    if (!source || !std::holds_alternative<ServerFile>(*source)) continue;
    TENFOLD_ASSIGN_OR_RETURN(const TensorInfo other, client.Stat(*source, options));
    if (flags.by_position) {
      source = Viewed(*std::move(source), {ReshapeView{other.shape}});
      continue;
    }
    TENFOLD_ASSIGN_OR_RETURN(const TensorInfo input, client.Stat(stored, options));
    if (input.dims.empty() || other.dims.empty()) continue;
    source = Viewed(selected(Elementwise("broadcast_like", {*source, stored})), reduction.views);
  }
  return absl::OkStatus();
}

std::string InputName(const ReduceFlags& flags) {
  const std::string name =
      flags.array_name.empty() ? PathAndName(flags.input.paths[0]).second : flags.array_name;
  return name.substr(name.rfind('/') + 1);
}

std::vector<std::string> InputPaths(const ReduceFlags& flags) {
  std::vector<std::string> paths = flags.input.paths;
  for (const SideOperand& side : kSides) paths.push_back(flags.*side.argument);
  for (std::string& path : paths) path = PathAndName(path).first;
  return paths;
}

}  // namespace tenfold::cli
