#include "cli/sampling_flags.h"

#include <random>

#include "base/error.h"
#include "cli/values.h"

namespace quern::cli {

void add_sampling_flags(Flags& flags, SamplingOptions& sampling, bool* seed_is_random) {
  const auto help = [](std::string_view text, auto usual) { return fmt::format("{} (default: {})", text, usual); };
  sampling.seed = std::random_device()();
  flags.heading("Sampling");
  flags.add("-s, --seed N", "seed (default: -1, a random one)", [&sampling, seed_is_random](const std::string& text) {
    const int64_t seed = to_integer(text, -1, std::numeric_limits<int64_t>::max());
    sampling.seed = seed < 0 ? std::random_device()() : seed;
    if (seed_is_random != nullptr) *seed_is_random = seed < 0;
  });
  flags.add("--temp, --temperature X", help("0 takes the likeliest token", sampling.temperature), sampling.temperature);
  flags.add("--top-k N", help("keep the N likeliest tokens; 0 keeps all", sampling.top_k), sampling.top_k);
  flags.add("--top-p X", help("keep this much of the probability", sampling.top_p), sampling.top_p);
  flags.add("--min-p X", help("drop tokens below X times the likeliest", sampling.min_p), sampling.min_p);
  flags.add("--repeat-last-n N", help("tokens that penalties look back on; -1 for all", sampling.penalty_window),
            sampling.penalty_window, -1);
  flags.add("--repeat-penalty X", help("weaken recent tokens by this factor", sampling.repeat_penalty),
            sampling.repeat_penalty);
  flags.add("--presence-penalty X", "subtract X from a recent token's logit", sampling.presence_penalty);
  flags.add("--frequency-penalty X", "subtract X for each recent use", sampling.frequency_penalty);
  flags.add("-l, --logit-bias ID+X", "add to a token's logit: 15+1, or 15-inf to ban it",
            [&sampling](const std::string& text) {
              const size_t sign = text.find_first_of("+-");
              if (sign == std::string::npos) fail("'{}' is not a token and a signed bias, such as 15+1", text);
              sampling.logit_bias.emplace_back(to_integer(text.substr(0, sign), 0), to_real(text.substr(sign)));
            });
}

}  // namespace quern::cli
