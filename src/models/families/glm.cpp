// ChatGLM 3 and the first GLM-4; the later GLM-4, with four norms; and GLM-4.5 to 4.7, with DeepSeek's experts.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build_chat(const Builder& model) { build_decoder(model, {.rope = kAdjacentRope, .gating = kFusedSwiGlu}); }

void build(const Builder& model) {
  // The converter reorders the heads of the models that also take images.
  constexpr std::string_view kSections = "rope.dimension_sections";
  const bool has_sections = model.keys().layer_size(kSections, 0, kHeadWidth.or_zero(), 0) > 0;
  build_decoder(
      model,
      {.norm_place = NormPlace::kBoth, .rope = has_sections ? RopeStyle() : kAdjacentRope, .gating = kFusedSwiGlu});
}

Decoder describe_moe(const Builder& layer) {
  return {.ffn_norm = "post_attention_norm",
          .qk_norm = layer.has("attn_q_norm.weight") ? QkNorm::kEachHead : QkNorm::kNone,
          .moe = kDeepSeek3Experts};
}

void build_moe(const Builder& model) { build_decoder(model, describe_moe(model.layer(0))); }
void add_mtp_layer(const Builder& layer, Value x) { add_decoder_layer(layer, describe_moe(layer), x); }

}  // namespace

const Family kChatGlm = {"chatglm", build_chat};
const Family kGlm4 = {"glm4", build};
const Family kGlm4Moe = {"glm4moe", build_moe, std::nullopt, add_mtp_layer};

}  // namespace quern::models
