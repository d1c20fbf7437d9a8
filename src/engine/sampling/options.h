#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"

namespace quern {

enum class SamplerStage {
  kPenalties,
  kDry,
  kTopNSigma,
  kTopK,
  kTypical,
  kTopP,
  kMinP,
  kXtc,
  kTemperature,
  kInfill,
  kAdaptiveP,  // comes last wherever it is listed
};

// These use llama.cpp's names and letters, and fail for any other.
std::vector<SamplerStage> stages_named(const std::vector<std::string>& names);
std::vector<SamplerStage> stages_lettered(std::string_view letters);
std::string_view name_of(SamplerStage stage);

// What DRY and the infill stage need from the tokenizer. Any thread may call it.
struct TokenTexts {
  std::function<std::string_view(Token, bool show_control)> piece;
  std::function<bool(Token)> ends_generation;
  std::optional<Token> eos;
};

inline constexpr size_t kMaxDryBreakers = 64;
inline constexpr size_t kMaxDryBreakerBytes = 40;

// The defaults are llama.cpp's.
struct SamplingOptions {
  std::vector<std::pair<Token, float>> logit_bias;  // minus infinity bans a token
  int penalty_window = 64;                          // how many recent tokens are penalised; -1 for all
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int top_k = 40;  // 0 or less keeps all
  float top_p = 0.95F;
  float min_p = 0.05F;
  float temperature = 0.8F;  // 0 or less takes the most probable token
  uint64_t seed = 0;

  float dry_multiplier = 0;
  float dry_base = 1.75F;  // below 1 is off
  int dry_allowed_length = 2;
  int dry_window = 64;  // -1 for all
  std::vector<std::string> dry_breakers = {"\n", ":", "\"", "*"};
  float top_n_sigma = -1;  // 0 or less is off
  float typical_p = 1;
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;  // above 0.5 is off
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;
  float adaptive_target = -1;  // below 0 is off
  float adaptive_decay = 0.9F;
  int min_keep = 0;  // the fewest candidates that typical, top-p, min-p and XTC may leave
  // After the biases. A stage that is left out does nothing.
  std::vector<SamplerStage> order = {SamplerStage::kPenalties, SamplerStage::kDry,     SamplerStage::kTopNSigma,
                                     SamplerStage::kTopK,      SamplerStage::kTypical, SamplerStage::kTopP,
                                     SamplerStage::kMinP,      SamplerStage::kXtc,     SamplerStage::kTemperature};

  int mirostat = 0;  // version 1 or 2 replaces `order` with a fixed temperature and itself
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;

  bool post_sampling_probs = false;   // a token's logprobs are those of its draw, and not the model's own
  const TokenTexts* texts = nullptr;  // without them DRY has no breakers, and the infill stage does nothing

  // Names the option in an error if it is out of range.
  void check(int vocabulary) const;
};

}  // namespace quern
