#include "runtime/model_sampling.h"

#include "base/error.h"
#include "base/split.h"

namespace quern {
namespace {

constexpr std::string_view kPrefix = "general.sampling.";

constexpr SamplingSetting kSettings[] = {
    {"temp", "--temp, --temperature X", "0 takes the most probable token", &SamplingOptions::temperature},
    {"top_k", "--top-k N", "keep the N most probable tokens; 0 keeps all", nullptr, &SamplingOptions::top_k},
    {"top_p", "--top-p X", "keep this much of the probability", &SamplingOptions::top_p},
    {"min_p", "--min-p X", "drop tokens below X times the most probable", &SamplingOptions::min_p},
    {"", "--top-n-sigma, --top-nsigma X", "keep logits within X deviations of the best", &SamplingOptions::top_n_sigma},
    {"", "--typical, --typical-p X", "keep this much of the probability, most typical first",
     &SamplingOptions::typical_p},
    {"penalty_last_n", "--repeat-last-n N", "tokens that penalties look back on; -1 for all", nullptr,
     &SamplingOptions::penalty_window, -1},
    {"penalty_repeat", "--repeat-penalty X", "weaken recent tokens by this factor", &SamplingOptions::repeat_penalty},
    {"", "--presence-penalty X", "subtract X from a recent token's logit", &SamplingOptions::presence_penalty},
    {"", "--frequency-penalty X", "subtract X for each recent use", &SamplingOptions::frequency_penalty},
    {"", "--dry-multiplier X", "DRY: subtract X from a token that extends a repetition",
     &SamplingOptions::dry_multiplier},
    {"", "--dry-base X", "and X times more for each further token of it", &SamplingOptions::dry_base},
    {"", "--dry-allowed-length N", "shorter repetitions are free", nullptr, &SamplingOptions::dry_allowed_length, 0},
    {"", "--dry-penalty-last-n N", "tokens that DRY looks back on; -1 for all", nullptr, &SamplingOptions::dry_window,
     -1},
    {"xtc_probability", "--xtc-probability X", "XTC: the chance of dropping the top choices",
     &SamplingOptions::xtc_probability},
    {"xtc_threshold", "--xtc-threshold X", "the least probability of a top choice", &SamplingOptions::xtc_threshold},
    {"", "--dynatemp-range X", "let the entropy move the temperature this far", &SamplingOptions::dynatemp_range},
    {"", "--dynatemp-exp X", "the exponent of that entropy", &SamplingOptions::dynatemp_exponent},
    {"mirostat", "--mirostat N", "1 or 2 replaces all but the temperature", nullptr, &SamplingOptions::mirostat, 0},
    {"mirostat_tau", "--mirostat-ent X", "the surprise that Mirostat aims at, in bits", &SamplingOptions::mirostat_tau},
    {"mirostat_eta", "--mirostat-lr X", "its learning rate", &SamplingOptions::mirostat_eta},
    {"", "--adaptive-target X", "the probability that adaptive_p aims at", &SamplingOptions::adaptive_target},
    {"", "--adaptive-decay X", "the decay of its average", &SamplingOptions::adaptive_decay},
};

void take_order(const Model& model, const std::string& name, const std::function<void(std::string_view)>& warn,
                SamplingOptions& sampling) {
  const std::string_view names = *model.file().metadata().text(name);
  try {
    if (!names.empty()) sampling.order = stages_named(split(names, ';'));
  } catch (const Error& error) {
    warn(fmt::format("key {} is not used: {}", name, error.what()));
  }
}

void take_default(const Model& model, const std::string& name, const SamplingSetting& setting,
                  SamplingOptions& sampling) {
  const gguf::Metadata& metadata = model.file().metadata();
  SamplingOptions alone;
  if (setting.real != nullptr) {
    sampling.*setting.real = alone.*setting.real = static_cast<float>(*metadata.real(name));
  } else {
    sampling.*setting.integer = alone.*setting.integer = static_cast<int>(*metadata.integer(name));
  }
  try {
    const Sampler checks_range(alone, model.program().vocabulary());
  } catch (const Error& error) {
    fail("key {}: {}; {} overrides it", name, error.what(), setting.flag);
  }
}

}  // namespace

std::span<const SamplingSetting> sampling_settings() { return kSettings; }

void take_advised_sampling(const Model& model, const std::set<std::string>& overridden,
                           const std::function<void(std::string_view)>& warn, SamplingOptions& sampling) {
  for (const auto& [name, value] : model.file().metadata().entries()) {
    if (!name.starts_with(kPrefix)) continue;
    const std::string key = name.substr(kPrefix.size());
    const SamplingSetting* setting = std::ranges::find(kSettings, key, &SamplingSetting::key);
    if (key.empty() || overridden.contains(key)) continue;
    if (setting != std::end(kSettings)) {
      take_default(model, name, *setting, sampling);
    } else if (key == kSamplerOrderKey) {
      take_order(model, name, warn, sampling);
    } else if (!gguf::is_off(value)) {
      warn(fmt::format("the model's makers advise {} = {}, which Quern lacks", name, gguf::describe(value)));
    }
  }
}

}  // namespace quern
