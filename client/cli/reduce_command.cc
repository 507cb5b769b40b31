#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/array_text.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/literal.h"
#include "client/cli/terminal.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/tensor_file.h"

namespace tenfold::cli {
namespace {

bool IsLiteral(const std::string& argument) {
  std::error_code ignored;
  return StartsLikeLiteral(argument) && !std::filesystem::exists(argument, ignored);
}

absl::StatusOr<TensorView> ReadLiteral(const std::string& text, std::optional<DType> dtype,
                                       const char* what) {
  const absl::StatusOr<Tensor> tensor = ParseLiteral(text, dtype);
  if (tensor.ok()) return tensor->view();
  return absl::InvalidArgumentError(
      absl::StrCat(what, " is neither a file nor a valid literal: ", tensor.status().message()));
}

absl::StatusOr<Source> ReadInput(const ReduceFlags& flags) {
  const bool literal = !flags.remote && IsLiteral(flags.input);
  if (literal && (flags.raw || !flags.tensor_name.empty())) {
    return absl::InvalidArgumentError("--raw and --name are for files, and INPUT is a literal");
  }
  if (!literal && !flags.raw && flags.input_dtype) {
    return absl::InvalidArgumentError(
        "--input-dtype is for a literal or a --raw file; --dtype sets the result's dtype");
  }
  if (flags.remote) return ServerFile{flags.input, flags.tensor_name, flags.raw};
  TENFOLD_ASSIGN_OR_RETURN(TensorView tensor,
                           literal ? ReadLiteral(flags.input, flags.input_dtype, "INPUT")
                                   : OpenTensorFile(flags.input, {flags.tensor_name, flags.raw}));
  return tensor;
}

absl::StatusOr<Result> Compute(const CommonFlags& common, const ReduceFlags& flags) {
  Reduction reduction{.spec = flags.spec, .views = flags.views};
  TENFOLD_ASSIGN_OR_RETURN(reduction.source, ReadInput(flags));
  if (flags.mask) {
    TENFOLD_ASSIGN_OR_RETURN(reduction.mask, IsLiteral(*flags.mask)
                                                 ? ReadLiteral(*flags.mask, DType::kBool, "--mask")
                                                 : OpenTensorFile(*flags.mask));
  }
  TENFOLD_ASSIGN_OR_RETURN(const Client client, common.Connect());

  ProgressBar bar(ProgressBar::Elsewhere::kNothing);
  CallOptions options = common.call_options();
  options.progress = [&](double sent, double total) {
    bar.Show(sent / total, absl::StrFormat("%3.0f%%  %.0f of %.0f MiB", 100 * sent / total,
                                           sent / 0x1p20, total / 0x1p20));
  };
  return client.Reduce(reduction, options);
}

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

std::vector<NamedTensor> OutputsOf(const Result& result) {
  std::vector<NamedTensor> outputs;
  for (const Output& output : result.outputs) {
    const std::string name(NameOf(output.op));
    outputs.push_back({name, output.values});
    if (output.indices) outputs.push_back({name + ".indices", *output.indices});
  }
  return outputs;
}

void PrintNamed(const std::string& name, const std::string& text) {
  std::cout << name << (text.find('\n') == std::string::npos ? ": " : ":\n") << text << "\n";
}

void Print(const Result& result) {
  const std::vector<NamedTensor> outputs = OutputsOf(result);
  if (outputs.size() == 1) {
    std::cout << FormatArray(outputs[0].tensor, result.missing) << "\n";
    return;
  }
  for (const auto& [name, tensor] : outputs) PrintNamed(name, FormatArray(tensor, result.missing));
}

absl::Status Save(const Result& result, const std::string& path) {
  const std::string stem = path.ends_with(".npy") ? path.substr(0, path.size() - 4) : path;
  std::vector<NamedTensor> files = OutputsOf(result);
  for (NamedTensor& file : files) {
    file.name = files.size() == 1 ? path : absl::StrCat(stem, ".", file.name, ".npy");
  }
  if (result.counts) files.push_back({stem + ".counts.npy", *result.counts});
  if (result.missing) files.push_back({stem + ".missing.npy", *result.missing});
  for (const auto& [name, tensor] : files) {
    TENFOLD_RETURN_IF_ERROR(WriteNpy(name, tensor.view()));
    if (files.size() > 1) Tell("wrote " + name);
  }

  if (result.missing) {
    const std::span<const std::byte> marks = result.missing->bytes();
    if (const int64_t count = std::ssize(marks) - std::ranges::count(marks, std::byte{0});
        count > 0) {
      Tell(
          absl::StrFormat("%d of %d groups are missing: where %s is true, the outputs hold a "
                          "placeholder and not a value",
                          count, marks.size(), files.back().name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

ExitCode RunReduce(const CommonFlags& common, const ReduceFlags& flags) {
  const absl::StatusOr<Result> result = Compute(common, flags);
  if (!result.ok()) return common.Fail(result.status());
  if (!flags.output.empty()) {
    if (const absl::Status saved = Save(*result, flags.output); !saved.ok())
      return common.Fail(saved);
  }
  if (common.json) {
    std::cout << ResultJson(*result);
  } else if (flags.output.empty()) {
    Print(*result);
  }
  return kSuccess;
}

}  // namespace tenfold::cli
