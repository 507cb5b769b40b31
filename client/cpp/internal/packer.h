// Puts a caller's sources into one request. Describing them comes first, and leaves out the data of
// local tensors. Attaching then lends what fits in the message. The rest goes ahead of it in the
// stream, or else is stored on the server for as long as the Packer lives. For one thread.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/internal/call.h"
#include "client/cpp/internal/loan.h"
#include "tenfold/client/request.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::client_internal {

// More than the tags and lengths that surround a payload, or than a handle in its place.
inline constexpr int64_t kFramingBytes = 64;

// A local source after its views, or nothing for one that is beside the server or computed there.
absl::StatusOr<std::optional<TensorView>> LocalView(const Source& source,
                                                    const std::vector<View>& views,
                                                    const std::string& field);

v1::Tensor EncodeLayout(const Payload& payload);
void EncodeFile(const ServerFile& file, v1::FileTensor& out);

class Packer {
 public:
  // A tensor to stream ahead of the request, which names it by `handle`.
  struct Attachment {
    std::string handle;
    Payload payload;
  };

  explicit Packer(const Call& call) : call_(call) {}
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  ~Packer();

  // `out` must stay where it is until Attach. Errors name `field`.
  absl::Status Describe(const Source& source, const std::vector<View>& views,
                        const std::string& field, v1::Operand& out);
  absl::Status Describe(const Reduction& reduction, v1::ReduceRequest& out);
  absl::Status Describe(std::span<const Source> outputs, v1::ComputeRequest::Header& out);

  // The caller streams this tensor, so Attach leaves it alone.
  void Withhold(const v1::Tensor& tensor);
  // The local tensors described so far, and how to forget those after the first `count`.
  [[nodiscard]] size_t size() const { return locals_.size(); }
  void Truncate(size_t count);
  // What Attach has to place, from the local tensor `first` on.
  [[nodiscard]] int64_t PendingBytes(size_t first = 0) const;

  // Gives a bound on the size of the whole `request`, which is then at most `limit`.
  absl::StatusOr<int64_t> Attach(const google::protobuf::Message& request, int64_t limit);

  [[nodiscard]] const proto::Payloads& payloads() const { return payloads_; }
  [[nodiscard]] const std::vector<Attachment>& attachments() const { return attachments_; }
  // Whether the request names a stored tensor.
  [[nodiscard]] bool pinned() const { return pinned_; }
  // For after the call: an error if a local file changed while it was being sent.
  [[nodiscard]] absl::Status CheckUnchanged() const;

 private:
  struct Local {
    TensorView tensor;
    Payload payload;
    v1::Tensor* out;  // Null once it is withheld.
    std::function<void(const std::string&)> use_handle;
  };
  // The positions of the nodes that a graph has so far.
  struct KnownNodes {
    std::map<const Derivation*, int> derived;
    std::multimap<const ByteSource*, std::pair<Layout, int>> local;
  };

  template <typename Message>
  absl::Status DescribeSource(const Source& source, const std::vector<View>& views,
                              const std::string& field, int depth, Message& out);
  // Gives the position of the source's node.
  absl::StatusOr<int> AddNode(const Source& source, const std::string& field, int depth,
                              KnownNodes& known, v1::Expression& out);
  void AddLocal(TensorView tensor, v1::Tensor& out,
                std::function<void(const std::string&)> use_handle);

  const Call& call_;
  std::vector<Local> locals_;
  std::vector<Attachment> attachments_;
  std::vector<Handle> stored_;
  bool pinned_ = false;
  const Loan loan_;
  proto::Payloads payloads_;  // After the loan, which waits for them.
};

}  // namespace tenfold::client_internal
