// The families that Quern runs. Each is defined in a file beside this one.
#pragma once

#include "models/builder.h"

namespace quern::models {

struct Family {
  std::string_view name;  // as in general.architecture
  // Appends the whole forward pass to the builder's program.
  void (*build)(const Builder& model);
  std::optional<float> default_epsilon;  // set only if all of the family's models agree on it
  // Adds the layer of an MTP head, in place on x.
  void (*add_mtp_layer)(const Builder& layer, Value x) = nullptr;
  bool is_encoder = false;
};

// clang-format off
#define QUERN_FAMILIES(EACH) \
  EACH(kAfmoe) \
  EACH(kArcee) \
  EACH(kBailingMoe) \
  EACH(kBailingMoe2) \
  EACH(kBert) \
  EACH(kChatGlm) \
  EACH(kCohere2) \
  EACH(kCommandR) \
  EACH(kDbrx) \
  EACH(kDeepSeek) \
  EACH(kDeepSeek2) \
  EACH(kDeepSeek32) \
  EACH(kDeepSeek4) \
  EACH(kDots1) \
  EACH(kErnie45) \
  EACH(kErnie45Moe) \
  EACH(kExaone) \
  EACH(kExaone4) \
  EACH(kExaoneMoe) \
  EACH(kFalcon) \
  EACH(kGemma) \
  EACH(kGemma2) \
  EACH(kGemma3) \
  EACH(kGemma4) \
  EACH(kGemmaEmbedding) \
  EACH(kGlm4) \
  EACH(kGlm4Moe) \
  EACH(kGlm5Next) \
  EACH(kGlmDsa) \
  EACH(kGpt2) \
  EACH(kGptNeoX) \
  EACH(kGptOss) \
  EACH(kGranite) \
  EACH(kGraniteHybrid) \
  EACH(kGraniteMoe) \
  EACH(kHunyuanDense) \
  EACH(kHunyuanMoe) \
  EACH(kInkling2) \
  EACH(kInkling2Loop) \
  EACH(kInternLm2) \
  EACH(kJais2) \
  EACH(kKimiK3) \
  EACH(kKimiLinear) \
  EACH(kLaguna) \
  EACH(kLfm2) \
  EACH(kLfm2Moe) \
  EACH(kLfm3) \
  EACH(kLlama) \
  EACH(kLlama4) \
  EACH(kMaincoder) \
  EACH(kMamba2) \
  EACH(kMiniCpm) \
  EACH(kMiniMaxM2) \
  EACH(kMistral3) \
  EACH(kMistral4) \
  EACH(kModernBert) \
  EACH(kMuseGlimmer) \
  EACH(kNemotron) \
  EACH(kNemotronH) \
  EACH(kNemotronHMoe) \
  EACH(kNomicBert) \
  EACH(kOlmo) \
  EACH(kOlmo2) \
  EACH(kOlmoe) \
  EACH(kOrion) \
  EACH(kPanguEmbedded) \
  EACH(kPhi2) \
  EACH(kPhi3) \
  EACH(kQwen2) \
  EACH(kQwen2Moe) \
  EACH(kQwen2Vl) \
  EACH(kQwen3) \
  EACH(kQwen35) \
  EACH(kQwen35Moe) \
  EACH(kQwen3Moe) \
  EACH(kQwen3Next) \
  EACH(kQwen3Vl) \
  EACH(kQwen3VlMoe) \
  EACH(kQwen4Exp) \
  EACH(kSeedOss) \
  EACH(kSmolLm3) \
  EACH(kStableLm) \
  EACH(kStarCoder) \
  EACH(kStarCoder2) \
  EACH(kXverse)
// clang-format on

#define QUERN_DECLARE(family) extern const Family family;  // NOLINT(bugprone-macro-parentheses)
QUERN_FAMILIES(QUERN_DECLARE)
#undef QUERN_DECLARE

}  // namespace quern::models
