#include "tenfold/core/inspect/gguf_conversion.h"

#include <array>
#include <string_view>

#include "tenfold/core/format/json.h"
#include "tenfold/core/inspect/names.h"

namespace tenfold::inspect {
namespace {

// Other architectures, such as Gemma, give some of these names to other tensors.
constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kConvertedNames = {{
    {"model.embed_tokens.*", "token_embd.*"},
    {"model.norm.*", "output_norm.*"},
    {"lm_head.*", "output.*"},
    {"model.layers.*.input_layernorm.*", "blk.*.attn_norm.*"},
    {"model.layers.*.self_attn.q_proj.*", "blk.*.attn_q.*"},
    {"model.layers.*.self_attn.k_proj.*", "blk.*.attn_k.*"},
    {"model.layers.*.self_attn.v_proj.*", "blk.*.attn_v.*"},
    {"model.layers.*.self_attn.o_proj.*", "blk.*.attn_output.*"},
    {"model.layers.*.self_attn.q_norm.*", "blk.*.attn_q_norm.*"},
    {"model.layers.*.self_attn.k_norm.*", "blk.*.attn_k_norm.*"},
    {"model.layers.*.post_attention_layernorm.*", "blk.*.ffn_norm.*"},
    {"model.layers.*.mlp.gate_proj.*", "blk.*.ffn_gate.*"},
    {"model.layers.*.mlp.up_proj.*", "blk.*.ffn_up.*"},
    {"model.layers.*.mlp.down_proj.*", "blk.*.ffn_down.*"},
}};

}  // namespace

std::optional<GgufConversion> GgufConversion::Of(const std::string& attrs_json) {
  constexpr char kArchitecture[] = "general.architecture";
  if (attrs_json.find(kArchitecture) == std::string::npos) return std::nullopt;
  const format::Json attrs = format::ParseJson(attrs_json).value_or(format::Json());
  const std::string architecture = format::TextOf(format::Member(attrs, kArchitecture));
  GgufConversion conversion;
  if (architecture == "qwen2" || architecture == "qwen3") return conversion;
  if (architecture != "llama") return std::nullopt;
  const auto heads = [&](const char* key, int64_t otherwise) {
    const format::Json& count = format::Member(attrs, key);
    return count.is_number_integer() ? count.get<int64_t>() : otherwise;
  };
  conversion.query_heads_ = heads("llama.attention.head_count", 0);
  conversion.key_heads_ = heads("llama.attention.head_count_kv", conversion.query_heads_);
  return conversion;
}

std::optional<std::string> GgufConversion::NameOf(const std::string& original) {
  for (const auto& [pattern, replacement] : kConvertedNames) {
    if (auto name = Renamed(original, pattern, replacement)) return name;
  }
  return std::nullopt;
}

// Rotary embeddings turn pairs of a head's rows. Hugging Face pairs each row of the head's first
// half with one of its second half, and llama.cpp pairs neighbours, so the halves are interleaved.
absl::StatusOr<Array> GgufConversion::Convert(const Array& original,
                                              const std::string& name) const {
  const int64_t heads = name.find(".attn_q.") != std::string::npos   ? query_heads_
                        : name.find(".attn_k.") != std::string::npos ? key_heads_
                                                                     : 0;
  const Dims& shape = original.shape();
  if (heads <= 0 || shape.empty() || ElementCount(shape) == 0 || shape[0] % heads != 0 ||
      shape[0] / heads % 2 != 0) {
    return original;
  }
  const std::array<View, 3> views = {ReshapeView{{heads, 2, shape[0] / heads / 2, -1}},
                                     TransposeView{Dims{0, 2, 1, 3}}, ReshapeView{shape}};
  return ApplyViews(original, views);
}

}  // namespace tenfold::inspect
