#include "cli/flags/sampling_flags.h"

#include <random>

#include "base/error.h"
#include "cli/console.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

constexpr std::string_view kPrefix = "general.sampling.";

// A setting that both a flag and a model file can give. It is a float or an int.
struct Setting {
  const char* key;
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
    {"penalty_last_n", "--repeat-last-n N", "tokens that penalties look back on; -1 for all", nullptr,
     &SamplingOptions::penalty_window, -1},
    {"penalty_repeat", "--repeat-penalty X", "weaken recent tokens by this factor", &SamplingOptions::repeat_penalty},
};

// These tune samplers that other keys switch on.
constexpr std::string_view kDependentKeys[] = {"xtc_threshold", "mirostat_tau", "mirostat_eta"};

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
    flags.add(setting.flag, fmt::format("{} (default: the model's, or {})", setting.help, defaults),
              [this, &sampling, &setting](const std::string& text) {
                overridden_.insert(setting.key);
                if (setting.real != nullptr) {
                  sampling.*setting.real = to_real(text);
                } else {
                  sampling.*setting.integer = to_integer(text, setting.min);
                }
              });
  }
  flags.add("--presence-penalty X", "subtract X from a recent token's logit", sampling.presence_penalty);
  flags.add("--frequency-penalty X", "subtract X for each recent use", sampling.frequency_penalty);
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
    if (setting != std::end(kSettings)) {
      if (!overridden_.contains(key)) take_default(model, name, *setting, sampling);
    } else if (!gguf::is_off(value) && std::ranges::count(kDependentKeys, key) == 0) {
      warn(fmt::format("the model's makers advise {} = {}, which Quern lacks", name, gguf::describe(value)));
    }
  }
}

}  // namespace quern::cli
