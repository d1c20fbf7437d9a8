#include "convert/usage.h"

#include "base/json.h"

namespace quern::convert {

void import_sampling(const std::filesystem::path& folder, gguf::Metadata& metadata) {
  const Json settings = Json::read_optional(folder / "generation_config.json");
  const std::string prefix = "general.sampling.";
  for (const auto& [name, key] : {std::pair{"temperature", "temp"},
                                  {"top_p", "top_p"},
                                  {"min_p", "min_p"},
                                  {"repetition_penalty", "penalty_repeat"}}) {
    if (const Json value = settings[name]) metadata.set(prefix + key, value.single());
  }
  if (!settings["do_sample"].flag_or(true)) metadata.set(prefix + "temp", 0.0F);
  if (const Json top_k = settings["top_k"]) {
    metadata.set(prefix + "top_k", static_cast<int32_t>(top_k.integer() > 0 ? top_k.count() : 0));
  }
  std::vector<int32_t> suppressed;
  for (const Json& id : settings["suppress_tokens"].items()) suppressed.push_back(id.count_from_zero_or(0));
  if (!suppressed.empty()) metadata.set("tokenizer.ggml.suppress_tokens", std::move(suppressed));
}

}  // namespace quern::convert
