// Walks a pickle's graph from its root, and names what it finds. A container that is held in many
// places is walked for each, so the steps and the bytes of names are limited.
#include "tenfold/core/format/torch.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/torch_tensor.h"

namespace tenfold::format {
namespace {

class TorchWalk {
 public:
  TorchWalk(const Pickle& pickle, int64_t pickle_bytes,
            absl::FunctionRef<absl::Status(int64_t)> take)
      : pickle_(pickle),
        take_(take),
        most_steps_(std::min<int64_t>((256 << 10) + 16 * pickle_bytes, 8 << 20)),
        marks_(pickle.nodes.size()) {}

  absl::StatusOr<TorchContents> Run() && {
    TENFOLD_RETURN_IF_ERROR(Visit(pickle_.root, {}));
    contents_.attrs_json = DumpJson(attrs_);
    std::ranges::stable_sort(contents_.skipped, {}, &SkippedObject::name);
    return std::move(contents_);
  }

 private:
  using Kind = PickleNode::Kind;

  static constexpr int kMaxDepth = 256;
  static constexpr size_t kMaxNameBytes = 1 << 10;
  static constexpr int64_t kMaxListedBytes = 96 << 20;
  static constexpr int64_t kBytesPerListed = 600;
  // What does not fit is left out of the attributes.
  static constexpr size_t kMaxAttributeItems = 1 << 10;
  static constexpr size_t kMaxAttributeTextBytes = 64 << 10;
  static constexpr int64_t kAttributeBytes = 1 << 20;

  enum class Mark : uint8_t { kNone, kOnPath, kHoldsNoTensor };

  struct Context {
    int depth = 0;
    // Inside an object that is skipped, only tensors are of interest.
    bool is_in_object = false;
    bool is_state = false;  // This is an object's dict of attributes.
  };

  static absl::Status OverLimit(std::string_view what, int64_t limit) {
    return absl::InvalidArgumentError(absl::StrCat("the pickle has over ", limit, " ",
                                                   std::string(what), ", which is the limit"));
  }

  static bool IsPlain(const PickleNode& node) { return node.kind <= Kind::kText; }

  static std::string AsUtf8(std::string_view text) {
    const bool is_ascii = std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; });
    return is_ascii ? std::string(text) : ValidUtf8(text);
  }

  absl::Status Visit(uint32_t index, Context context) {
    if (++steps_ > most_steps_) return OverLimit("values", most_steps_);
    const PickleNode& node = pickle_.nodes[index];
    if (IsPlain(node)) return context.is_in_object ? absl::OkStatus() : AddAttribute(node);
    Mark& mark = marks_[index];
    if (mark == Mark::kOnPath || (mark == Mark::kHoldsNoTensor && context.is_in_object)) {
      return absl::OkStatus();
    }
    if (++context.depth > kMaxDepth) return OverLimit("levels of nesting", kMaxDepth);
    const size_t tensors_before = contents_.tensors.size();
    mark = Mark::kOnPath;
    TENFOLD_RETURN_IF_ERROR(VisitInside(node, context));
    mark = contents_.tensors.size() == tensors_before ? Mark::kHoldsNoTensor : Mark::kNone;
    return absl::OkStatus();
  }

  absl::Status VisitInside(const PickleNode& node, Context context) {
    switch (node.kind) {
      case Kind::kDict:
        return VisitDict(node, context);
      case Kind::kList:
      case Kind::kTuple:
        return VisitList(node, context);
      case Kind::kObject:
        return VisitObject(node, context);
      case Kind::kGlobal:
        return Skip(GlobalName(pickle_, node), context);
      case Kind::kPersistentId:
        return Skip("torch.Storage", context);
      default:
        return Skip(node.text, context);
    }
  }

  absl::Status VisitNamed(std::string_view key, uint32_t index, Context context) {
    const size_t length = name_.size();
    if (length > 0 && !key.empty()) name_ += '.';
    name_ += key.substr(0, kMaxNameBytes + 1);
    context.is_state = false;
    absl::Status status = Visit(index, context);
    name_.resize(length);
    return status;
  }

  absl::Status VisitDict(const PickleNode& dict, Context context) {
    for (size_t at = 0; at + 1 < dict.items.size(); at += 2) {
      const PickleNode& key = pickle_.Item(dict, at);
      std::string made;
      if (key.kind != Kind::kText) {
        made = IsPlain(key) ? DumpJson(JsonOfPlain(key)) : absl::StrCat("#", at / 2);
      }
      std::string_view part = key.kind == Kind::kText ? key.text : made;
      // This gives a whole module's tensors the names that its state_dict has.
      if (context.is_state && (part == "_modules" || part == "_parameters" || part == "_buffers")) {
        part = "";
      }
      TENFOLD_RETURN_IF_ERROR(VisitNamed(part, dict.items[at + 1], context));
    }
    return absl::OkStatus();
  }

  absl::Status VisitList(const PickleNode& list, Context context) {
    steps_ += std::ssize(list.items);
    const bool is_long = list.items.size() > kMaxAttributeItems;
    if (std::ranges::all_of(list.items, [&](uint32_t at) { return IsPlain(pickle_.nodes[at]); })) {
      if (is_long) return Skip("list", context);
      return context.is_in_object ? absl::OkStatus() : AddAttribute(list);
    }
    steps_ -= std::ssize(list.items);
    // A history of NumPy's scalars, one for each step, is skipped as one thing.
    Context inside = context;
    inside.is_in_object |= is_long;
    const size_t tensors_before = contents_.tensors.size();
    for (size_t at = 0; at < list.items.size(); ++at) {
      TENFOLD_RETURN_IF_ERROR(VisitNamed(absl::StrCat(at), list.items[at], inside));
    }
    const bool is_all_read = contents_.tensors.size() - tensors_before >= list.items.size();
    return is_long && !is_all_read ? Skip("list", context) : absl::OkStatus();
  }

  absl::Status VisitObject(const PickleNode& object, Context context) {
    if (auto tensor = TensorOfObject(pickle_, object)) return AddTensor(*std::move(tensor));
    const std::string type = GlobalName(pickle_, pickle_.Item(object, PickleNode::kCallee));
    const bool is_dict = type == "collections.OrderedDict" || type == "collections.defaultdict";
    if (!is_dict) {
      TENFOLD_RETURN_IF_ERROR(Skip(type.empty() ? "object" : type, context));
      context.is_in_object = true;
    }
    const size_t tensors_before = contents_.tensors.size();
    for (const auto part : {PickleNode::kEntries, PickleNode::kAppended, PickleNode::kState}) {
      context.is_state = part == PickleNode::kState;
      // A state_dict's own state is the versions of its modules.
      if (object.items[part] == 0 || (is_dict && context.is_state)) continue;
      TENFOLD_RETURN_IF_ERROR(Visit(object.items[part], context));
    }
    // A named tuple holds its tensors as arguments. Those of other objects would repeat their
    // attributes, and that of a bound method is its owner.
    if (is_dict || contents_.tensors.size() > tensors_before || type.ends_with(".getattr")) {
      return absl::OkStatus();
    }
    context.is_state = false;
    return Visit(object.items[PickleNode::kArguments], context);
  }

  absl::Status CountListed() {
    if (contents_.tensors.size() + contents_.skipped.size() >= kMaxTorchObjects) {
      return OverLimit("tensors and objects", kMaxTorchObjects);
    }
    if (name_.size() > kMaxNameBytes) return OverLimit("bytes in a name", kMaxNameBytes);
    const int64_t bytes = kBytesPerListed + 3 * std::ssize(name_);
    listed_bytes_ += bytes;
    if (listed_bytes_ > kMaxListedBytes) {
      return OverLimit("bytes in its list of tensors", kMaxListedBytes);
    }
    return take_(bytes);
  }

  // Two paths may spell one name, as {"a.b": x, "a": {"b": y}} does.
  absl::Status AddTensor(absl::StatusOr<TorchTensor> tensor) {
    TENFOLD_RETURN_IF_ERROR(CountListed());
    const std::string wanted = AsUtf8(name_);
    std::string name = wanted;
    while (contents_.tensors.contains(name))
      name = absl::StrCat(wanted, "#", ++repeats_[wanted] + 1);
    contents_.tensors.emplace(std::move(name), std::move(tensor));
    return absl::OkStatus();
  }

  absl::Status Skip(std::string_view type, Context context) {
    if (context.is_in_object) return absl::OkStatus();
    TENFOLD_RETURN_IF_ERROR(CountListed());
    contents_.skipped.push_back({AsUtf8(name_), AsUtf8(type)});
    return absl::OkStatus();
  }

  static Json JsonOfPlain(const PickleNode& node) {
    if (node.kind == Kind::kBool) return node.number != 0;
    if (node.kind == Kind::kInt) return node.number;
    if (node.kind == Kind::kFloat) return std::bit_cast<double>(node.number);
    return node.kind == Kind::kText ? Json(node.text) : Json();
  }

  // A plain value, or a list of them.
  absl::Status AddAttribute(const PickleNode& node) {
    constexpr size_t kBytesPerValue = 32;
    size_t bytes = kBytesPerValue + name_.size() + node.text.size();
    for (const uint32_t item : node.items)
      bytes += kBytesPerValue + pickle_.nodes[item].text.size();
    const auto cost = static_cast<int64_t>(bytes);
    if (bytes > kMaxAttributeTextBytes || cost > attribute_room_) return absl::OkStatus();
    attribute_room_ -= cost;
    TENFOLD_RETURN_IF_ERROR(take_(8 * cost));
    Json& value = attrs_[AsUtf8(name_)] = IsPlain(node) ? JsonOfPlain(node) : Json::array();
    for (const uint32_t item : node.items) value.push_back(JsonOfPlain(pickle_.nodes[item]));
    return absl::OkStatus();
  }

  const Pickle& pickle_;
  absl::FunctionRef<absl::Status(int64_t)> take_;
  const int64_t most_steps_;
  std::vector<Mark> marks_;
  std::string name_;  // Of what is being visited.
  TorchContents contents_;
  Json attrs_ = Json::object();
  std::map<std::string, int64_t> repeats_;
  int64_t steps_ = 0;
  int64_t listed_bytes_ = 0;
  int64_t attribute_room_ = kAttributeBytes;
};

}  // namespace

absl::StatusOr<TorchContents> DescribeTorch(std::string_view pickle,
                                            absl::FunctionRef<absl::Status(int64_t)> take) {
  TENFOLD_ASSIGN_OR_RETURN(const Pickle graph, ParsePickle(pickle, take));
  return TorchWalk(graph, std::ssize(pickle), take).Run();
}

}  // namespace tenfold::format
