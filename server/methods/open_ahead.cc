// Opener::OpenAhead.
#include <optional>
#include <vector>

#include "server/methods/opener.h"
#include "tenfold/core/source/parts.h"

namespace tenfold::server {
namespace {

// Those that are no joins, which open their own files side by side.
template <typename Message>
void FindLoneFiles(const Message& operand, std::vector<const v1::FileTensor*>& files) {
  if (operand.has_file() && operand.file().concat().empty()) files.push_back(&operand.file());
  for (const v1::Operand& part : operand.concatenation().parts()) FindLoneFiles(part, files);
  for (const v1::Expression::Node& node : operand.expression().nodes()) {
    FindLoneFiles(node.operand(), files);
  }
}

}  // namespace

void Opener::OpenAhead(const v1::Concatenation& concatenation) {
  std::vector<const v1::FileTensor*> named;
  for (const v1::Operand& part : concatenation.parts()) FindLoneFiles(part, named);
  OpenAhead(named);
}

void Opener::OpenAhead(const v1::BatchRequest& batch) {
  std::vector<const v1::FileTensor*> named;
  for (const v1::BatchRequest::Item& item : batch.items()) {
    FindLoneFiles(item.reduce(), named);
    FindLoneFiles(item.stat().operand(), named);
  }
  OpenAhead(named);
}

void Opener::OpenAhead(std::span<const v1::FileTensor* const> named) {
  const Sources& sources = scope_.caller.sources;
  // One request's files nearly always lie in one place.
  if (named.size() < 2 || !sources.IsRemote(named[0]->path())) return;
  std::map<std::string, const v1::FileTensor*> unopened;
  for (const v1::FileTensor* file : named) {
    if (std::string key = KeyOf(*file); !sources_.contains(key)) unopened[std::move(key)] = file;
  }

  const std::vector<std::pair<std::string, const v1::FileTensor*>> files(unopened.begin(),
                                                                         unopened.end());
  std::vector<std::optional<OpenedArray>> opened(files.size());
  const auto open = [&](size_t index) -> absl::Status {
    TENFOLD_ASSIGN_OR_RETURN(const SourceSpec spec, DecodeFile(*files[index].second, "file"));
    TENFOLD_ASSIGN_OR_RETURN(OpenedArray array, sources.Open(spec, "file", meter(), &files_));
    TENFOLD_RETURN_IF_ERROR(ChargeDescription(array));
    opened[index] = std::move(array);
    return absl::OkStatus();
  };
  // A file that fails is opened again in its turn, which gives the error its field.
  source::ForEachPart(files.size(), /*waits=*/true, open).IgnoreError();
  for (size_t index = 0; index < files.size(); ++index) {
    if (std::optional<OpenedArray>& array = opened[index]) {
      sources_.emplace(files[index].first, Source{*std::move(array)});
    }
  }
}

}  // namespace tenfold::server
