#include "engine/sampling/options.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/strings.h"

namespace quern {
namespace {

constexpr size_t kMaxStages = 32;

struct StageNames {
  SamplerStage stage;
  char letter;
  std::string_view name;
  std::array<std::string_view, 2> aliases;
};

constexpr auto kStageNames = std::to_array<StageNames>({
    {SamplerStage::kPenalties, 'e', "penalties"},
    {SamplerStage::kDry, 'd', "dry"},
    {SamplerStage::kTopNSigma, 's', "top_n_sigma"},
    {SamplerStage::kTopK, 'k', "top_k"},
    {SamplerStage::kTypical, 'y', "typ_p", {"typ", "typical_p"}},
    {SamplerStage::kTopP, 'p', "top_p", {"nucleus"}},
    {SamplerStage::kMinP, 'm', "min_p"},
    {SamplerStage::kXtc, 'x', "xtc"},
    {SamplerStage::kTemperature, 't', "temperature", {"temp"}},
    {SamplerStage::kInfill, 'i', "infill"},
    {SamplerStage::kAdaptiveP, 'a', "adaptive_p"},
});

// top_k, Top-K and topk are one name.
std::string bare(std::string_view name) {
  std::string text = lower_case(name);
  std::erase_if(text, [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  return text;
}

void add_stage(std::vector<SamplerStage>& stages, std::string_view given,
               const std::function<bool(const StageNames&)>& matches) {
  if (stages.size() == kMaxStages) fail("there may be at most {} samplers", kMaxStages);
  Names known;
  for (const StageNames& names : kStageNames) {
    if (matches(names)) return stages.push_back(names.stage);
    known.push_back(fmt::format("{} ({})", names.name, names.letter));
  }
  fail("'{}' is not one of the samplers {}", given.substr(0, 60), joined(known));
}

void check_range(std::string_view name, float value, float low, float high, std::string_view wanted) {
  if (std::isnan(value) || value < low || value > high) fail("{} must be {}, not {}", name, wanted, value);
}

}  // namespace

// Tail-free sampling (tfs_z, f) has left llama.cpp, which passes over it. Front ends still list it.
std::vector<SamplerStage> stages_named(const std::vector<std::string>& names) {
  std::vector<SamplerStage> stages;
  for (const std::string& given : names) {
    const std::string wanted = bare(given);
    if (wanted.empty() || wanted == "tfsz" || wanted == "tfs") continue;
    add_stage(stages, given, [&wanted](const StageNames& each) {
      return wanted == bare(each.name) || wanted == bare(each.aliases[0]) || wanted == bare(each.aliases[1]);
    });
  }
  return stages;
}

std::vector<SamplerStage> stages_lettered(std::string_view letters) {
  std::vector<SamplerStage> stages;
  for (const char letter : letters) {
    if (letter != 'f')
      add_stage(stages, {&letter, 1}, [letter](const StageNames& each) { return each.letter == letter; });
  }
  return stages;
}

std::string_view name_of(SamplerStage stage) { return std::ranges::find(kStageNames, stage, &StageNames::stage)->name; }

void SamplingOptions::check(int vocabulary) const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (const auto& [name, value] : {std::pair{"the temperature", temperature},
                                    {"the frequency penalty", frequency_penalty},
                                    {"the presence penalty", presence_penalty},
                                    {"the DRY multiplier", dry_multiplier},
                                    {"the DRY base", dry_base},
                                    {"top-n-sigma", top_n_sigma},
                                    {"typical-p", typical_p},
                                    {"the dynamic temperature's range", dynatemp_range},
                                    {"the dynamic temperature's exponent", dynatemp_exponent},
                                    {"Mirostat's tau", mirostat_tau},
                                    {"Mirostat's eta", mirostat_eta}}) {
    check_range(name, value, -kLargest, kLargest, "a finite number");
  }
  for (const auto& [name, value] : {std::pair{"top-p", top_p},
                                    {"min-p", min_p},
                                    {"the XTC probability", xtc_probability},
                                    {"the XTC threshold", xtc_threshold}}) {
    check_range(name, value, 0, 1, "between 0 and 1");
  }
  check_range("the repeat penalty", repeat_penalty, std::numeric_limits<float>::min(), kLargest, "above 0");
  check_range("the adaptive target", adaptive_target, -kLargest, 1, "at most 1");
  check_range("the adaptive decay", adaptive_decay, 0, 0.99F, "between 0 and 0.99");
  if (penalty_window < -1) fail("the penalty window must be -1 or more, not {}", penalty_window);
  if (dry_window < -1) fail("the DRY window must be -1 or more, not {}", dry_window);
  if (dry_allowed_length < 0) fail("the length that DRY allows must be 0 or more, not {}", dry_allowed_length);
  if (mirostat < 0 || mirostat > 2) fail("Mirostat's version must be 0, 1 or 2, not {}", mirostat);
  if (dry_breakers.size() > kMaxDryBreakers) fail("DRY may have at most {} sequence breakers", kMaxDryBreakers);
  for (const std::string& breaker : dry_breakers) {
    if (breaker.size() > kMaxDryBreakerBytes) fail("a DRY sequence breaker may have {} bytes", kMaxDryBreakerBytes);
  }
  for (const auto& [token, bias] : logit_bias) {
    if (token < 0 || token >= vocabulary) fail("a logit bias names token {}, but there are {}", token, vocabulary);
    check_range("a logit bias", bias, -kInfinity, kInfinity, "a number");
  }
}

}  // namespace quern
