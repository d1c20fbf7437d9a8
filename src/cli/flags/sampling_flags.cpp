#include "cli/flags/sampling_flags.h"

#include <random>
#include <utility>

#include "base/error.h"
#include "cli/console.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

constexpr std::string_view kPrefix = "general.sampling.";

// A setting that is a float or an int.
struct Setting {
  std::string_view key;  // under which a model file may give it, if any
  const char* flag;
  const char* help;
  float SamplingOptions::* real = nullptr;
  int SamplingOptions::* integer = nullptr;
  int min = std::numeric_limits<int>::min();
};

constexpr Setting kSettings[] = {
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

constexpr std::string_view kOrderKey = "sequence";

void take_order(const Model& model, const std::string& name, SamplingOptions& sampling) {
  const std::string_view names = *model.file().metadata().text(name);
  try {
    if (!names.empty()) sampling.order = stages_named(split(names, ';'));
  } catch (const Error& error) {
    warn(fmt::format("key {} is not used: {}", name, error.what()));
  }
}

void take_default(const Model& model, const std::string& name, const Setting& setting, SamplingOptions& sampling) {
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

void SamplingFlags::add_to(Flags& flags, SamplingOptions& sampling, bool* seed_is_random) {
  sampling.seed = std::random_device()();
  flags.heading("Sampling");
  flags.add("-s, --seed N", "seed (default: -1, a random one)", [&sampling, seed_is_random](const std::string& text) {
    const int64_t seed = to_integer(text, -1, std::numeric_limits<int64_t>::max());
    sampling.seed = seed < 0 ? std::random_device()() : seed;
    if (seed_is_random != nullptr) *seed_is_random = seed < 0;
  });
  for (const Setting& setting : kSettings) {
    const float defaults = setting.real != nullptr ? sampling.*setting.real : sampling.*setting.integer;
    flags.add(setting.flag,
              fmt::format("{} (default: {}{})", setting.help, setting.key.empty() ? "" : "the model's, or ", defaults),
              [this, &sampling, &setting](const std::string& text) {
                overridden_.emplace(setting.key);
                if (setting.real != nullptr) {
                  sampling.*setting.real = to_real(text);
                } else {
                  sampling.*setting.integer = to_integer(text, setting.min);
                }
              });
  }
  flags.add("--dry-sequence-breaker TEXT", R"(ends a repetition; may be repeated, or none (default: \n : " *))",
            [&sampling, first = true](const std::string& text) mutable {
              if (std::exchange(first, false) || text == "none") sampling.dry_breakers.clear();
              if (text != "none") sampling.dry_breakers.push_back(unescape(text));
            });
  flags.add("--samplers LIST",
            "their order (default: penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature)",
            [this, &sampling](const std::string& text) {
              overridden_.emplace(kOrderKey);
              sampling.order = stages_named(split(text, ';'));
            });
  flags.add("--sampler-seq, --sampling-seq LETTERS", "the same in letters (default: edskypmxt)",
            [this, &sampling](const std::string& text) {
              overridden_.emplace(kOrderKey);
              sampling.order = stages_lettered(text);
            });
  flags.add("-l, --logit-bias ID+X", "add to a token's logit: 15+1, or 15-inf to ban it",
            [&sampling](const std::string& text) {
              const size_t sign = text.find_first_of("+-");
              if (sign == std::string::npos) fail("'{}' is not a token and a signed bias, such as 15+1", text);
              sampling.logit_bias.emplace_back(to_integer(text.substr(0, sign), 0), to_real(text.substr(sign)));
            });
}

void SamplingFlags::add_model_defaults(const Model& model, SamplingOptions& sampling) const {
  for (const auto& [name, value] : model.file().metadata().entries()) {
    if (!name.starts_with(kPrefix)) continue;
    const std::string key = name.substr(kPrefix.size());
    const Setting* setting = std::ranges::find(kSettings, key, &Setting::key);
    if (key.empty() || overridden_.contains(key)) continue;
    if (setting != std::end(kSettings)) {
      take_default(model, name, *setting, sampling);
    } else if (key == kOrderKey) {
      take_order(model, name, sampling);
    } else if (!gguf::is_off(value)) {
      warn(fmt::format("the model's makers advise {} = {}, which Quern lacks", name, gguf::describe(value)));
    }
  }
}

}  // namespace quern::cli
