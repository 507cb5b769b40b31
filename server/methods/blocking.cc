#include "server/methods/blocking.h"

#include <algorithm>

namespace tenfold::server {
namespace {

constexpr int64_t kQuickBins = 1024;  // Planning works out each edge.
constexpr int kQuickNodes = 256;

template <typename Message>
bool IsSlowToOpen(const Message& message) {
  if (message.has_expression()) {
    const auto& nodes = message.expression().nodes();
    return nodes.size() > kQuickNodes ||
           std::ranges::any_of(nodes, [](const v1::Expression::Node& node) {
             return node.has_reduction() || node.has_take() || node.has_pad() ||
                    node.has_select() || IsSlowToOpen(node.operand());
           });
  }
  if (message.has_concatenation()) {
    return std::ranges::any_of(message.concatenation().parts(), IsSlowToOpen<v1::Operand>);
  }
  return message.has_file();
}

}  // namespace

bool MayBlock(const v1::Operand& operand) { return IsSlowToOpen(operand); }

bool MayBlock(const v1::ReduceRequest& request) {
  const v1::ReduceSpec& spec = request.spec();
  const bool finds_groups = request.has_labels() && spec.groups() == 0;
  const bool finds_range =
      spec.has_bins() && spec.bins().edges().empty() && !spec.bins().has_range();
  const bool has_many_bins = spec.bins().count() > kQuickBins;
  return finds_groups || ReadsCoordinates(spec) || has_many_bins || finds_range ||
         IsSlowToOpen(request) || MayBlock(request.mask_operand()) || MayBlock(request.second()) ||
         MayBlock(request.weights()) || MayBlock(request.labels());
}

bool MayBlock(const v1::JvpRequest& request) {
  return MayBlock(request.request()) || MayBlock(request.tangent());
}

bool MayBlock(const v1::VjpRequest& request) {
  return MayBlock(request.request()) || MayBlock(request.cotangent());
}

bool MayBlock(const v1::BatchRequest& request) {
  return std::ranges::any_of(request.items(), [](const v1::BatchRequest::Item& item) {
    return MayBlock(item.reduce()) || (item.has_jvp() && MayBlock(item.jvp())) ||
           (item.has_vjp() && MayBlock(item.vjp())) || MayBlock(item.stat());
  });
}

}  // namespace tenfold::server
