// Summarize and Compare through the C++ client. The Python tests check their figures at length.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <limits>
#include <mutex>

#include "absl/strings/str_format.h"
#include "tests/client/fixture.h"

namespace tenfold::testing {
namespace {

class Inspections : public ::testing::Test {
 protected:
  // Large enough that the threads share a tensor.
  static constexpr int64_t kElements = 700'001;

  Inspections() { std::filesystem::create_directories(root_); }
  ~Inspections() override { std::filesystem::remove_all(root_); }

  // A safetensors file with one tensor of ones, but for its last element.
  ServerFile Saved(const std::string& name, float last) const {
    std::vector<float> values(kElements, 1);
    values.back() = last;
    const std::string header =
        absl::StrFormat(R"({"%s":{"dtype":"F32","shape":[%d],"data_offsets":[0,%d]}})", name,
                        kElements, 4 * kElements);
    const uint64_t length = header.size();
    std::ofstream file(root_ / (name + ".safetensors"), std::ios::binary);
    file.write(reinterpret_cast<const char*>(&length), sizeof(length)) << header;
    file.write(reinterpret_cast<const char*>(values.data()), 4 * kElements);
    return {.path = name + ".safetensors"};
  }

  [[nodiscard]] server::Options ServerOptions() const {
    server::Options options = TestOptions();
    options.data_root = root_;
    return options;
  }

  const std::filesystem::path root_ =
      std::filesystem::path(::testing::TempDir()) / absl::StrFormat("inspections-%d", getpid());
};

TEST_F(Inspections, SummarizeFindsAnOutlier) {
  const Served served(ServerOptions());
  const StatsReport report = served.client.Summarize(Saved("w", -38), {.bins = 2}).value();
  const ArrayStats& row = report.arrays.at(0);
  EXPECT_EQ(row.finding, ArrayStats::Finding::kOutlier);
  EXPECT_EQ(row.figures.value().outlier, 38);
  EXPECT_EQ(row.histogram.value().counts, (std::vector<int64_t>{1, kElements - 1}));
  EXPECT_EQ(report.summary.suspects, std::vector<std::string>{"w"});

  const ServerFile broken = Saved("broken", std::numeric_limits<float>::quiet_NaN());
  EXPECT_EQ(served.client.Summarize(broken).value().summary.nonfinite, 1);
  EXPECT_EQ(FieldOf(served.client.Summarize(broken, {.bins = -1}).status()), "bins");
}

TEST_F(Inspections, AFileThatChangesMeanwhileFailsTheCall) {
  const ServerFile file{.path = root_ / Saved("w", 1).path};
  std::once_flag once;
  const auto overwrite = [&](int64_t /*done*/, int64_t /*elements*/) {
    std::call_once(once, [&] { std::fstream(file.path).seekp(-1, std::ios::end).put('x'); });
  };
  const Client client = Client::Connect(std::string(kEmbedded)).value();
  EXPECT_EQ(client.Summarize(file, {}, {.work_progress = overwrite}).status().code(),
            absl::StatusCode::kAborted);
}

TEST_F(Inspections, CompareMapsNamesAndFindsTheLastElement) {
  const Served served(ServerOptions());
  const DiffReport report =
      served.client.Compare(Saved("module.w", 4), Saved("w", 1), {.renames = {{"module.*", "*"}}})
          .value();
  const ArrayDiff& row = report.arrays.at(0);
  EXPECT_EQ(row.name_a, "module.w");
  EXPECT_EQ(row.differing, 1);
  EXPECT_EQ(ToDouble(row.figures.value().largest), 3);
  EXPECT_EQ(row.figures.value().at, Dims{kElements - 1});
  EXPECT_EQ(report.summary.worst, "w");
}

}  // namespace
}  // namespace tenfold::testing
