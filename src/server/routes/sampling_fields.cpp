#include "server/routes/sampling_fields.h"

#include <limits>
#include <random>

#include "base/strings.h"
#include "server/routes/reading.h"

namespace quern::server {
namespace {

constexpr size_t kMaxBiases = 1 << 18;
constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr double kHuge = 1e6;
constexpr int kMaxInt = std::numeric_limits<int>::max();

template <class Number>
struct Setting {
  const char* name;
  Number SamplingOptions::* member;
  double min;
  double max;
};

constexpr Setting<float> kReals[] = {
    {"temperature", &SamplingOptions::temperature, 0, 100},
    {"dynatemp_range", &SamplingOptions::dynatemp_range, -kHuge, kHuge},
    {"dynatemp_exponent", &SamplingOptions::dynatemp_exponent, -kHuge, kHuge},
    {"top_p", &SamplingOptions::top_p, 0, 1},
    {"min_p", &SamplingOptions::min_p, 0, 1},
    {"top_n_sigma", &SamplingOptions::top_n_sigma, -kHuge, kHuge},
    {"typical_p", &SamplingOptions::typical_p, 0, kHuge},
    {"xtc_probability", &SamplingOptions::xtc_probability, 0, 1},
    {"xtc_threshold", &SamplingOptions::xtc_threshold, 0, 1},
    {"repeat_penalty", &SamplingOptions::repeat_penalty, 0.01, 100},
    {"presence_penalty", &SamplingOptions::presence_penalty, -100, 100},
    {"frequency_penalty", &SamplingOptions::frequency_penalty, -100, 100},
    {"dry_multiplier", &SamplingOptions::dry_multiplier, -kHuge, kHuge},
    {"dry_base", &SamplingOptions::dry_base, -kHuge, kHuge},
    {"mirostat_tau", &SamplingOptions::mirostat_tau, -kHuge, kHuge},
    {"mirostat_eta", &SamplingOptions::mirostat_eta, -kHuge, kHuge},
    {"adaptive_target", &SamplingOptions::adaptive_target, -kHuge, 1},
    // The upper end is 0.99 as a float, which is how a client gets it from /props.
    {"adaptive_decay", &SamplingOptions::adaptive_decay, 0, 0.99F},
};

constexpr Setting<int> kIntegers[] = {
    {"top_k", &SamplingOptions::top_k, -1, kMaxInt},
    {"min_keep", &SamplingOptions::min_keep, 0, kMaxInt},
    {"repeat_last_n", &SamplingOptions::penalty_window, -1, kMaxInt},
    {"dry_allowed_length", &SamplingOptions::dry_allowed_length, 0, kMaxInt},
    {"dry_penalty_last_n", &SamplingOptions::dry_window, -1, kMaxInt},
    {"mirostat", &SamplingOptions::mirostat, 0, 2},
};

void add_bias(const ServerContext& server, const std::vector<Token>& tokens, const Field& bias,
              SamplingOptions& sampling) {
  const float value = bias.json() == Json(false) ? kBanned : static_cast<float>(bias.real(-kHuge, kHuge));
  if (sampling.logit_bias.size() + tokens.size() > kMaxBiases) bias.reject("is one bias too many");
  for (const Token token : tokens) {
    if (token < server.model.vocabulary()) sampling.logit_bias.emplace_back(token, value);
  }
}

// {"15": 1} or [[15, 1]]. A text stands for each of its tokens, and false bans.
void read_biases(const ServerContext& server, const Field& field, SamplingOptions& sampling) {
  const auto tokens_of = [&server](const Field& target) {
    return target.is_text() ? read_tokens(server, target, {.add_special = false})
                            : std::vector{read_token(server, target)};
  };
  if (!field || field.is_array()) {
    for (const Field& pair : field.items(kMaxBiases)) {
      const std::vector<Field> halves = pair.items(2);
      if (halves.size() != 2) pair.reject("must be a token and a bias");
      add_bias(server, tokens_of(halves[0]), halves[1], sampling);
    }
    return;
  }
  for (const auto& [key, bias] : field.object().get_ref<const Json::object_t&>()) {
    const std::optional<int64_t> id = parse_integer<int64_t>(key);
    const Json target = id ? Json(*id) : Json(key);
    const std::string path = field.path() + "." + key.substr(0, 60);
    add_bias(server, tokens_of(Field(&target, path)), Field(&bias, path), sampling);
  }
}

// Names, or a text of their letters.
std::vector<SamplerStage> read_order(const Field& field) {
  if (field.is_text()) return with_field(field.path(), [&] { return stages_lettered(field.text()); });
  Names names;
  for (const Field& name : field.items()) names.push_back(name.text());
  return with_field(field.path(), [&] { return stages_named(names); });
}

Names read_breakers(const Field& field) {
  Names breakers;
  for (const Field& breaker : field.items(kMaxDryBreakers)) {
    if (breaker.text().size() > kMaxDryBreakerBytes)
      breaker.reject(fmt::format("is longer than {} bytes", kMaxDryBreakerBytes));
    breakers.push_back(breaker.text());
  }
  return breakers;
}

}  // namespace

SamplingOptions read_sampling(const ServerContext& server, const Field& body) {
  SamplingOptions sampling = server.options.sampling;
  for (const auto& [name, member, min, max] : kReals) {
    if (const Field field = body[name]) sampling.*member = static_cast<float>(field.real(min, max));
  }
  for (const auto& [name, member, min, max] : kIntegers) {
    if (const Field field = body[name]) sampling.*member = field.integer(min, max);
  }
  // Some front ends send 0 for a base that the user has not set.
  if (sampling.dry_base < 1) sampling.dry_base = server.options.sampling.dry_base;
  // With DRY off they are not read, since front ends for other servers send them in other forms.
  if (const Field field = body["dry_sequence_breakers"]; field && sampling.dry_multiplier != 0)
    sampling.dry_breakers = read_breakers(field);
  if (const Field field = body["samplers"]) sampling.order = read_order(field);
  sampling.post_sampling_probs = body["post_sampling_probs"].flag_or(false);

  const Field seed = body["seed"];
  if (seed) sampling.seed = seed.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
  // llama-server reports "random" as -1 in 32 bits, and clients send that back.
  if (seed ? sampling.seed == ~uint64_t{0} || sampling.seed == ~uint32_t{0} : server.options.random_seed) {
    sampling.seed = std::random_device()();
  }
  read_biases(server, body["logit_bias"], sampling);
  return sampling;
}

Json settings_json(const SamplingOptions& sampling, int max_tokens) {
  Json settings = {{"seed", sampling.seed},
                   {"max_tokens", max_tokens},
                   {"n_predict", max_tokens},
                   {"dry_sequence_breakers", sampling.dry_breakers},
                   {"post_sampling_probs", sampling.post_sampling_probs},
                   {"samplers", Json::array()}};
  for (const SamplerStage stage : sampling.order) settings["samplers"].push_back(name_of(stage));
  for (const auto& setting : kReals) settings[setting.name] = sampling.*setting.member;
  for (const auto& setting : kIntegers) settings[setting.name] = sampling.*setting.member;
  return settings;
}

}  // namespace quern::server
