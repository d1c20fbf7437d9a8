#include "cli/flags/sampling_flags.h"

#include <random>
#include <utility>

#include "base/error.h"
#include "cli/console.h"
#include "cli/flags/values.h"
#include "runtime/model_sampling.h"

namespace quern::cli {

void SamplingFlags::add_to(Flags& flags, SamplingOptions& sampling, bool* seed_is_random) {
  sampling.seed = std::random_device()();
  flags.heading("Sampling");
  flags.add("-s, --seed N", "seed (default: -1, a random one)", [&sampling, seed_is_random](const std::string& text) {
    const int64_t seed = to_integer(text, -1, std::numeric_limits<int64_t>::max());
    sampling.seed = seed < 0 ? std::random_device()() : seed;
    if (seed_is_random != nullptr) *seed_is_random = seed < 0;
  });
  for (const SamplingSetting& setting : sampling_settings()) {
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
              overridden_.emplace(kSamplerOrderKey);
              sampling.order = stages_named(split(text, ';'));
            });
  flags.add("--sampler-seq, --sampling-seq LETTERS", "the same in letters (default: edskypmxt)",
            [this, &sampling](const std::string& text) {
              overridden_.emplace(kSamplerOrderKey);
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
  take_advised_sampling(model, overridden_, warn, sampling);
}

}  // namespace quern::cli
