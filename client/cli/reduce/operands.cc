#include "client/cli/reduce/operands.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/literal.h"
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
  if (!path.empty() && path.find_first_of("*?[") == std::string::npos) file.concat.clear();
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

// The views that put each axis of `side` where the input has the axis of that name.
absl::StatusOr<std::vector<View>> Alignment(const TensorInfo& side, const TensorInfo& input,
                                            const char* flag) {
  Dims order;
  Dims shape;
  for (const std::string& name : input.dims) {
    const int64_t axis = std::ranges::find(side.dims, name) - side.dims.begin();
    const bool has_it = axis < std::ssize(side.dims);
    if (has_it) order.push_back(axis);
    shape.push_back(has_it ? side.shape[axis] : 1);
  }
  if (order.size() == side.dims.size())
    return std::vector<View>{TransposeView{order}, ReshapeView{shape}};
  return absl::InvalidArgumentError(
      absl::StrFormat("%s has the dimensions (%s), which are not all among INPUT's (%s)", flag,
                      absl::StrJoin(side.dims, ", "), absl::StrJoin(input.dims, ", ")));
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

absl::Status UnjoinFixedSides(const Client& client, const CallOptions& options,
                              Reduction& reduction) {
  for (const SideOperand& side : kSides) {
    std::optional<Source>& source = reduction.*side.source;
    auto* file = source ? std::get_if<ServerFile>(&*source) : nullptr;
    if (file == nullptr || file->concat.empty()) continue;
    if (FieldOf(client.Stat(*file, options).status()) != "file.concat") continue;
    ServerFile first = *file;
    first.name.clear();
    TENFOLD_ASSIGN_OR_RETURN(const FileContents contents, client.List(first, options));
    if (contents.paths.empty()) continue;
    first = {.path = contents.paths[0], .name = file->name, .decode = file->decode};
    TENFOLD_ASSIGN_OR_RETURN(const TensorInfo info, client.Stat(first, options));
    if (std::ranges::count(info.dims, file->concat) == 0) *file = std::move(first);
  }
  return absl::OkStatus();
}

absl::Status ShareViews(const Client& client, const CallOptions& options, Reduction& reduction) {
  if (reduction.views.empty() || !std::holds_alternative<ServerFile>(reduction.source))
    return absl::OkStatus();
  for (const SideOperand& side : kSides) {
    std::optional<Source>& source = reduction.*side.source;
    if (!source || !std::holds_alternative<ServerFile>(*source)) continue;
    TENFOLD_ASSIGN_OR_RETURN(const TensorInfo input, client.Stat(reduction.source, options));
    TENFOLD_ASSIGN_OR_RETURN(const TensorInfo other, client.Stat(*source, options));
    if (input.dims.empty() || other.dims.empty()) continue;
    TENFOLD_ASSIGN_OR_RETURN(std::vector<View> views, Alignment(other, input, side.flag));
    views.emplace_back(BroadcastView{input.shape});
    views.insert(views.end(), reduction.views.begin(), reduction.views.end());
    source = Viewed(*std::move(source), std::move(views));
  }
  return absl::OkStatus();
}

std::vector<std::string> InputPaths(const ReduceFlags& flags) {
  std::vector<std::string> paths = flags.input.paths;
  for (const SideOperand& side : kSides) paths.push_back(flags.*side.argument);
  for (std::string& path : paths) path = PathAndName(path).first;
  return paths;
}

}  // namespace tenfold::cli
