#include "tenfold/proto/selector.h"

namespace tenfold::proto {

v1::Selector EncodeSelector(const Selector& selector) {
  v1::Selector out;
  out.set_axis(selector.axis);
  out.set_nearest(selector.nearest);
  out.set_keep_axis(selector.keep_axis);
  if (const auto* label = std::get_if<std::string>(&selector.labels)) {
    out.set_label(*label);
  } else if (const auto* list = std::get_if<std::vector<std::string>>(&selector.labels)) {
    out.mutable_list()->mutable_labels()->Assign(list->begin(), list->end());
  } else {
    const auto& [start, stop] = std::get<Selector::Range>(selector.labels);
    v1::Selector::Range& range = *out.mutable_range();
    if (start) range.set_start(*start);
    if (stop) range.set_stop(*stop);
  }
  return out;
}

Selector DecodeSelector(const v1::Selector& message) {
  Selector out{
      .axis = message.axis(), .nearest = message.nearest(), .keep_axis = message.keep_axis()};
  if (message.has_label()) {
    out.labels = message.label();
  } else if (message.has_range()) {
    auto& range = out.labels.emplace<Selector::Range>();
    if (message.range().has_start()) range.start = message.range().start();
    if (message.range().has_stop()) range.stop = message.range().stop();
  } else {
    out.labels =
        std::vector<std::string>(message.list().labels().begin(), message.list().labels().end());
  }
  return out;
}

}  // namespace tenfold::proto
