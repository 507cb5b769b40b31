// Turns the tensors that a request holds, names or computes into Arrays. Every method goes through
// here, so all of them take the same sources and hold them to the same limits.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/methods/handler.h"
#include "server/methods/needed_indices.h"
#include "tenfold/core/source/opened_files.h"
#include "tenfold/core/source/snapshot.h"
#include "tenfold/core/source/source.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::server {

// The most parts in one concatenation.
inline constexpr int kMaxParts = 10'000;
// The most nodes in one expression, and in one chain of them.
inline constexpr int kMaxGraphNodes = 65'536;
inline constexpr int kMaxGraphDepth = 1'000;

// A stored tensor or a file is opened once, however many operands or jobs name it. One thread at a
// time may use it. The scope and the payloads must outlive it.
class Opener {
 public:
  Opener(CallScope& scope, const proto::Payloads& payloads) : scope_(scope), payloads_(payloads) {}

  [[nodiscard]] CallScope& scope() const { return scope_; }

  // The tensor after its views. `prefix` is that of its fields in errors: "" or "weights.".
  absl::StatusOr<OpenedArray> Open(const v1::ReduceRequest& request);
  absl::StatusOr<OpenedArray> Open(const v1::Operand& operand, const std::string& prefix);

  // The nodes of a graph at those positions, which must exist. The others are checked too.
  absl::StatusOr<std::vector<OpenedArray>> OpenGraph(const v1::Expression& graph,
                                                     const std::string& field,
                                                     std::span<const int> outputs,
                                                     std::span<const NeededIndices> needed = {});

  // From now on, what is opened will only be described. Nothing is read for it, and it may have
  // placeholders.
  void OnlyDescribe() { only_describes_ = true; }
  [[nodiscard]] bool only_describes() const { return only_describes_ || is_describing_; }

  // Says that the coordinates of the files that are opened from now on are likely to be read.
  void ExpectCoordinates() { expects_coordinates_ = true; }

  absl::StatusOr<OpenedArray> OpenTensor(const v1::Tensor& tensor, const std::string& field);
  absl::StatusOr<OpenedArray> OpenStored(const std::string& handle, const std::string& field);
  // Of a join that has a `version`, only `ranges` may be read.
  absl::StatusOr<OpenedArray> OpenFile(const v1::FileTensor& file, const std::string& field,
                                       std::span<const AxisRange> ranges = {});

  // From now on, it notes what may be read of each file that it opens. This gives those notes.
  void StartSurvey() { survey_.emplace(); }
  std::vector<source::SnapshotPart> EndSurvey();

  // What valid views make of these axes. There are none if nothing is known of any.
  absl::StatusOr<Axes> AxesAfter(Axes axes,
                                 const google::protobuf::RepeatedPtrField<v1::View>& views,
                                 const std::string& field);

  // Charges the call for what opening files takes.
  [[nodiscard]] MemoryMeter meter() const;

  // From now on, operands that name `handle` get this tensor.
  void Attach(const std::string& handle, OpenedArray tensor) {
    sources_.insert_or_assign("handle " + handle, Source{std::move(tensor)});
  }

  // Opens the remote files that these name side by side, so that their round trips overlap.
  void OpenAhead(const v1::Concatenation& concatenation);
  void OpenAhead(const v1::BatchRequest& batch);

  // The local files and Zarr arrays that have been opened.
  [[nodiscard]] std::vector<std::string> LocalPaths() const;

  // For a copy of its names and attributes that lasts as long as the call. A few bytes of a request
  // can name megabytes of them.
  [[nodiscard]] absl::Status ChargeDescription(const OpenedArray& opened) const;

  // The rest is about what has been opened since NextJob, or else since construction.
  void NextJob();
  // Counts a buffer that is not in the request, such as a stream's.
  void Hold(int64_t elements);

  // Refuses to read `shape` if that is over the limit, or far more than the sources hold. A
  // reduction that `multiplies` its input by weights or a second input may use each element often.
  [[nodiscard]] absl::Status CheckWork(const Dims& shape, std::string_view field,
                                       bool multiplies = false) const;
  [[nodiscard]] CostLimits CostLimitsFor(int64_t held_elements, bool multiplies) const;
  // Roughly what reading that many elements of each operand costs, in LaneFor's units.
  [[nodiscard]] int64_t WorkOf(int64_t elements) const;
  [[nodiscard]] bool names_a_file() const { return job_.names_a_file; }

 private:
  struct Source {
    OpenedArray opened;
    int64_t counted_in_job = -1;
  };
  struct JobTotals {
    int64_t number = 0;
    int64_t held_elements = 0;
    int64_t reads_and_steps = 0;
    bool is_slow = false;
    bool names_a_file = false;
  };
  struct KnownJoin {
    SourceSpec spec;
    std::shared_ptr<const source::JoinPlan> plan;  // Null if it is always opened whole.
  };
  // What is read of an operand's source: by axis for a file, and by name for an expression.
  struct Reading {
    std::vector<AxisRange> ranges;
    std::vector<NeededIndices> by_name;
  };

  // If it holds a join, or for a survey, this first describes the source without opening that one's
  // files.
  template <typename Message>
  absl::StatusOr<Reading> FindReading(const Message& message, const std::string& prefix,
                                      std::span<const NeededIndices> needed);
  template <typename Message>
  absl::StatusOr<OpenedArray> OpenSource(const Message& message, const std::string& prefix,
                                         const Reading& reading);
  template <typename Message>
  absl::StatusOr<OpenedArray> OpenViewed(const Message& message, const std::string& prefix,
                                         std::span<const NeededIndices> needed);
  // For each node, what is read of it.
  absl::StatusOr<std::vector<std::vector<NeededIndices>>> FindNeeds(
      const v1::Expression& graph, const std::string& field, std::span<const int> outputs,
      std::span<const NeededIndices> needed);
  absl::StatusOr<OpenedArray> ApplyViews(OpenedArray opened,
                                         const google::protobuf::RepeatedPtrField<v1::View>& views,
                                         const std::string& prefix);
  absl::StatusOr<OpenedArray> OpenConcatenation(const v1::Concatenation& concatenation,
                                                const std::string& field);
  static std::string KeyOf(const v1::FileTensor& file) {
    return "file " + file.SerializeAsString();
  }
  void OpenAhead(std::span<const v1::FileTensor* const> named);
  absl::StatusOr<OpenedArray> FindOrOpenFile(const v1::FileTensor& file, const std::string& field,
                                             std::span<const AxisRange> ranges);
  absl::StatusOr<OpenedArray> Shared(std::string key,
                                     absl::FunctionRef<absl::StatusOr<OpenedArray>()> open);
  absl::StatusOr<source::SharedCoordinate> ReadCoordinate(const v1::View::Coordinate& given,
                                                          const std::string& field);
  absl::Status SetCoordinate(const v1::View::Coordinate& given, Axes& axes,
                             const std::string& field);

  CallScope& scope_;
  const proto::Payloads& payloads_;
  std::map<std::string, Source> sources_;
  source::OpenedFiles files_;
  std::map<std::string, Array> concatenations_;  // Of files, by their messages.
  std::map<std::string, KnownJoin> joins_;
  bool is_describing_ = false;   // Whether what is being opened will not be read.
  bool only_describes_ = false;  // The same, for good, but with the files of joins checked.
  bool expects_coordinates_ = false;
  JobTotals job_;
  std::optional<std::vector<source::SnapshotPart>> survey_;
};

absl::Status CheckCount(int count, int most, const std::string& field);

// The same error, for a field inside `prefix`.
absl::Status Within(const std::string& prefix, const absl::Status& status);

absl::StatusOr<SourceSpec> DecodeFile(const v1::FileTensor& file, const std::string& field);

}  // namespace tenfold::server
