#include "tenfold/core/save/save.h"

#include <atomic>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/io/shown_path.h"
#include "tenfold/core/save/manifest.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::save {
namespace {

// An error of the disk or the target names the path, unless it has a field of its own.
absl::Status AtPath(const std::string& path, const absl::Status& status) {
  if (status.ok() || FieldOf(status) || absl::IsCancelled(status) ||
      absl::IsDeadlineExceeded(status))
    return status;
  return FieldError(status.code(), "path", Quoted(PathAsShown(path)) + ": " + CauseOf(status));
}

absl::StatusOr<Format> FormatOf(const Request& request) {
  if (request.format != Format::kFromPath) return request.format;
  std::string path = absl::AsciiStrToLower(request.path);
  while (path.ends_with('/')) path.pop_back();
  if (path.ends_with(".zarr")) return Format::kZarr;
  if (path.ends_with(".nc") || path.ends_with(".nc4")) return Format::kNetcdf;
  if (path.ends_with(".npy")) return Format::kNpy;
  return InvalidField("format",
                      Quoted(PathAsShown(request.path)) +
                          " ends in none of .zarr, .nc, .nc4 and .npy, so give the format");
}

absl::StatusOr<Compressing> CompressingOf(const Request& request, Format format) {
  Compression compression = request.compression;
  if (compression == Compression::kDefault) {
    compression = format == Format::kZarr     ? Compression::kBlosc
                  : format == Format::kNetcdf ? Compression::kDeflate
                                              : Compression::kNone;
  }
  if (format == Format::kNpy && compression != Compression::kNone)
    return InvalidField("compression", "a .npy file has none");
  if (format == Format::kNetcdf && compression == Compression::kBlosc) {
    return InvalidField("compression", "NetCDF is saved with deflate, zstd or none");
  }
  if (request.level && compression == Compression::kNone)
    return InvalidField("level", "nothing is compressed");
  const int level = request.level.value_or(1);
  if (const int most = compression == Compression::kZstd ? 22 : 9; level < 1 || level > most) {
    return InvalidField("level",
                        absl::StrCat(level, " is out of range; it must be from 1 to ", most));
  }
  return Compressing{compression, level};
}

// Precondition: the item is the one that the variable names.
absl::Status CheckBox(const Variable& variable, const Item& item) {
  const Encoding& encoding = item.encoding;
  const Array& array = variable.source.array;
  const std::string type =
      variable.texts ? "text" : TypeName(variable.source.logical_type, array.dtype());
  if (type != encoding.given_type) {
    return InvalidField(item.field, absl::StrCat(Quoted(item.name), " was begun as ",
                                                 encoding.given_type, ", and this is ", type));
  }
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, item.field));
  bool fits = array.shape().size() == encoding.shape.size() &&
              variable.origin.size() == encoding.shape.size();
  for (size_t axis = 0; fits && axis < encoding.shape.size(); ++axis) {
    const int64_t first = variable.origin[axis];
    const int64_t extent = array.shape()[axis];
    const int64_t last_start = encoding.shape[axis] - extent;
    fits = first >= 0 && first <= last_start && first % encoding.chunks[axis] == 0 &&
           (first == last_start || extent % encoding.chunks[axis] == 0);
  }
  if (fits) return absl::OkStatus();
  return InvalidField(
      item.field + ".origin",
      absl::StrCat("a box of ", FormatShape(array.shape()), " at ", FormatShape(variable.origin),
                   " is not whole chunks of ", Quoted(item.name), ", which has shape ",
                   FormatShape(encoding.shape), " in chunks of ", FormatShape(encoding.chunks)));
}

absl::StatusOr<std::unique_ptr<Draft>> JoinDraft(const Sources& sources, const std::string& path,
                                                 const std::string& name) {
  TENFOLD_ASSIGN_OR_RETURN(Target target, Target::Find(sources, path, /*makes_directories=*/false));
  auto draft = std::make_unique<Draft>(std::move(target));
  TENFOLD_RETURN_IF_ERROR(draft->Join(name));
  return draft;
}

}  // namespace

struct Saving::Impl {
  enum class Stage : uint8_t { kWhole, kBegin, kBoxes };

  static absl::StatusOr<Saving> Plan(Stage stage, const Sources& sources, const Request& request,
                                     const std::string& draft, const Context& context) {
    if (request.variables.empty() || std::ssize(request.variables) > kMaxVariables) {
      return InvalidField("variables", absl::StrCat("there are ", request.variables.size(),
                                                    "; give from 1 to ", kMaxVariables));
    }
    std::unique_ptr<Impl> impl(new Impl{stage, request.path, context.check_stop});
    const absl::Status planned = stage == Stage::kBoxes ? impl->PlanBoxes(sources, request, draft)
                                                        : impl->PlanNew(sources, request, context);
    TENFOLD_RETURN_IF_ERROR(AtPath(request.path, planned));
    TENFOLD_RETURN_IF_ERROR(impl->PlanOutflow(request, context));
    return Saving(std::move(impl));
  }

  absl::Status PlanNew(const Sources& sources, const Request& request, const Context& context) {
    TENFOLD_ASSIGN_OR_RETURN(format, FormatOf(request));
    if (stage == Stage::kBegin && format != Format::kZarr)
      return InvalidField("stage", "only a Zarr store is saved in stages");
    TENFOLD_ASSIGN_OR_RETURN(manifest.compressing, CompressingOf(request, format));
    manifest.overwrite = request.overwrite;
    TENFOLD_ASSIGN_OR_RETURN(contents, ContentsOf(request, format, context));
    for (const Item& item : contents.items) {
      if (item.is_deferred)
        manifest.deferred.push_back({.name = item.name, .encoding = item.encoding});
    }
    TENFOLD_ASSIGN_OR_RETURN(Target target,
                             Target::Find(sources, path, /*makes_directories=*/true));
    TENFOLD_RETURN_IF_ERROR(target.CheckIsNoInput(request.inputs));
    TENFOLD_RETURN_IF_ERROR(
        target.FindReplaced(format == Format::kZarr, request.overwrite).status());
    draft = std::make_unique<Draft>(std::move(target));
    if (format == Format::kNetcdf) {
      TENFOLD_ASSIGN_OR_RETURN(writer, NetcdfWriter(contents, manifest.compressing, *draft));
    } else {
      writer = format == Format::kNpy
                   ? NpyWriter(contents.items[0], *draft)
                   : ZarrWriter(contents, manifest.compressing, *draft, /*is_joined=*/false);
    }
    return absl::OkStatus();
  }

  absl::Status PlanBoxes(const Sources& sources, const Request& request, const std::string& name) {
    TENFOLD_ASSIGN_OR_RETURN(draft, JoinDraft(sources, path, name));
    TENFOLD_ASSIGN_OR_RETURN(manifest, ReadManifest(*draft));
    TENFOLD_RETURN_IF_ERROR(draft->target().CheckIsNoInput(request.inputs));
    for (const Variable& variable : request.variables) {
      const std::string field = absl::StrCat("variables[", contents.items.size(), "]");
      const auto begun = std::ranges::find(manifest.deferred, variable.name, &Item::name);
      if (begun == manifest.deferred.end())
        return InvalidField(field + ".name",
                            "the draft awaits no variable " + Quoted(variable.name));
      Item& item = contents.items.emplace_back(*begun);
      item.field = field;
      item.array = variable.source.array;
      TENFOLD_RETURN_IF_ERROR(CheckBox(variable, item));
    }
    writer = ZarrWriter(contents, manifest.compressing, *draft, /*is_joined=*/true);
    return absl::OkStatus();
  }

  absl::Status PlanOutflow(const Request& request, const Context& context) {
    std::vector<engine::Outlet> outlets;
    holds_fill = std::vector<std::atomic<bool>>(contents.items.size());
    for (size_t position = 0; position < contents.items.size(); ++position) {
      const Item& item = contents.items[position];
      if (item.texts || item.is_deferred) continue;
      const codec::Encoder encoder = writer->EncoderOf(position);
      const Dims origin = stage == Stage::kBoxes ? request.variables[position].origin : Dims();
      const auto take = [=, this](const engine::Piece& piece) -> absl::Status {
        graph::Box box = piece.box;
        for (size_t axis = 0; axis < origin.size(); ++axis) box.origin[axis] += origin[axis];
        TENFOLD_RETURN_IF_ERROR(AtPath(path, LookForFill(position, piece)));
        TENFOLD_ASSIGN_OR_RETURN(const codec::Bytes encoded,
                                 encoder.Encode({piece.values, piece.owner}));
        stored_bytes += std::ssize(encoded.data);
        return AtPath(path, writer->Put(position, box, encoded.data));
      };
      TENFOLD_ASSIGN_OR_RETURN(engine::Outlet outlet, EncodingOutlet(item.array, item.encoding,
                                                                     item.field, item.name, take));
      outlet.take_bytes =
          encoder.WorkingBytes(ElementCount(item.encoding.chunks) * SizeOf(item.encoding.dtype));
      if (format == Format::kNpy) outlet.padding.reset();
      outlets.push_back(std::move(outlet));
    }
    outflow.emplace(std::move(outlets), context, request.wrap);
    return absl::OkStatus();
  }

  absl::Status LookForFill(size_t position, const engine::Piece& piece) {
    const Item& item = contents.items[position];
    if (!item.encoding.is_fill_optional || holds_fill[position] ||
        !HoldsFill(item.encoding, piece.values))
      return absl::OkStatus();
    if (stage == Stage::kBoxes) TENFOLD_RETURN_IF_ERROR(NoteFill(*draft, manifest, item));
    holds_fill[position] = true;
    return absl::OkStatus();
  }

  absl::Status Write() {
    const WaitScope waits(check_stop);
    const Draft::Kind kind = stage == Stage::kBegin    ? Draft::Kind::kSharedStore
                             : format == Format::kZarr ? Draft::Kind::kStore
                                                       : Draft::Kind::kFile;
    if (stage != Stage::kBoxes) TENFOLD_RETURN_IF_ERROR(AtPath(path, draft->Create(kind)));
    TENFOLD_RETURN_IF_ERROR(AtPath(path, writer->Begin()));
    TENFOLD_RETURN_IF_ERROR(std::move(*outflow).Run());
    // xarray makes floats of integers that declare a fill, which rounds the large ones.
    for (size_t position = 0; position < contents.items.size(); ++position) {
      Encoding& encoding = contents.items[position].encoding;
      if (encoding.is_fill_optional) encoding.declares_fill = holds_fill[position];
    }
    TENFOLD_RETURN_IF_ERROR(AtPath(path, writer->End()));
    if (stage == Stage::kBegin)
      TENFOLD_RETURN_IF_ERROR(AtPath(path, WriteManifest(*draft, manifest)));
    return check_stop ? check_stop() : absl::OkStatus();
  }

  const Stage stage;
  const std::string path;
  const std::function<absl::Status()> check_stop;
  Format format = Format::kZarr;
  Manifest manifest = {};
  Contents contents = {};
  std::unique_ptr<Draft> draft = nullptr;
  std::unique_ptr<Writer> writer = nullptr;
  std::optional<engine::Outflow> outflow = std::nullopt;
  std::atomic<int64_t> stored_bytes = 0;
  std::vector<std::atomic<bool>> holds_fill = {};  // For each item whose fill is optional.
};

Saving::Saving(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Saving::Saving(Saving&&) noexcept = default;
Saving& Saving::operator=(Saving&&) noexcept = default;
Saving::~Saving() = default;

absl::StatusOr<Saving> Saving::Whole(const Sources& sources, const Request& request,
                                     const Context& context) {
  return Impl::Plan(Impl::Stage::kWhole, sources, request, "", context);
}

absl::StatusOr<Saving> Saving::Begin(const Sources& sources, const Request& request,
                                     const Context& context) {
  return Impl::Plan(Impl::Stage::kBegin, sources, request, "", context);
}

absl::StatusOr<Saving> Saving::Boxes(const Sources& sources, const Request& request,
                                     const std::string& draft, const Context& context) {
  return Impl::Plan(Impl::Stage::kBoxes, sources, request, draft, context);
}

int64_t Saving::working_bytes() const {
  return SaturatingAdd(impl_->outflow->working_bytes(), impl_->writer->held_bytes());
}

absl::Status Saving::Write() {
  absl::Status status = impl_->Write();
  if (!status.ok()) impl_->draft->Discard();
  return status;
}

absl::StatusOr<Receipt> Saving::Finish() {
  Receipt receipt = {.stored_bytes = impl_->stored_bytes};
  if (impl_->stage == Impl::Stage::kBoxes) return receipt;
  for (const Item& item : impl_->contents.items) {
    receipt.variables.push_back(
        {item.name, impl_->format == Format::kNpy ? Dims() : item.encoding.chunks});
  }
  if (impl_->stage == Impl::Stage::kBegin) {
    receipt.draft = impl_->draft->Share();
    return receipt;
  }
  const absl::Status status = impl_->draft->Commit(impl_->manifest.overwrite);
  impl_->draft->Discard();
  TENFOLD_RETURN_IF_ERROR(AtPath(impl_->path, status));
  return receipt;
}

absl::StatusOr<Receipt> Save(const Sources& sources, const Request& request,
                             const Context& context) {
  TENFOLD_ASSIGN_OR_RETURN(Saving saving, Saving::Whole(sources, request, context));
  TENFOLD_RETURN_IF_ERROR(saving.Write());
  return saving.Finish();
}

absl::Status Commit(const Sources& sources, const std::string& path, const std::string& draft) {
  const auto commit = [&]() -> absl::Status {
    TENFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Draft> joined, JoinDraft(sources, path, draft));
    TENFOLD_ASSIGN_OR_RETURN(const Manifest manifest, ReadManifest(*joined));
    // A refusal up to here leaves the draft for another try.
    for (const Item& item : manifest.deferred)
      TENFOLD_RETURN_IF_ERROR(CheckZarrChunks(*joined, item));
    TENFOLD_RETURN_IF_ERROR(
        joined->target().FindReplaced(/*is_store=*/true, manifest.overwrite).status());
    TENFOLD_RETURN_IF_ERROR(joined->Claim());
    std::vector<Item> with_fills;
    for (const Item& item : manifest.deferred) {
      TENFOLD_ASSIGN_OR_RETURN(const bool is_noted, IsFillNoted(*joined, manifest, item));
      if (is_noted && item.encoding.is_fill_optional) with_fills.push_back(item);
    }
    TENFOLD_RETURN_IF_ERROR(DeclareZarrFills(*joined, with_fills));
    return joined->Commit(manifest.overwrite);
  };
  return AtPath(path, commit());
}

absl::Status Abandon(const Sources& sources, const std::string& path, const std::string& draft) {
  const absl::StatusOr<std::unique_ptr<Draft>> joined = JoinDraft(sources, path, draft);
  const absl::Status status = joined.ok() ? (*joined)->Claim() : joined.status();
  return absl::IsNotFound(status) ? absl::OkStatus() : AtPath(path, status);
}

}  // namespace tenfold::save
