#include "convert/usage.h"

#include "base/error.h"
#include "base/json.h"
#include "convert/checkpoint_files.h"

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

uint32_t read_pooling_type(const std::filesystem::path& folder) {
  enum : uint32_t { kNone = 0, kMean = 1, kLast = 3 };
  for (const Json& module : Json::read_optional(folder / "modules.json").items()) {
    const std::string type = module["type"].text();
    if (type.ends_with(".Pooling")) {
      module["path"].require_text(std::filesystem::path(kPoolingFile).parent_path().string());
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Normalize")) {
      module["type"].reject(fmt::format("is {}, which is not supported", type));
    }
  }
  // Older files have a flag for each mode, and newer ones its name.
  uint32_t type = kNone;
  for (const auto& [key, value] : Json::read_optional(folder / kPoolingFile).members()) {
    if (!key.starts_with("pooling_mode") || value.is_off()) continue;
    const std::string mode = key == "pooling_mode" ? value.text() : key;
    const bool mean = mode == "mean" || mode == "pooling_mode_mean_tokens";
    if (type != kNone || (!mean && !mode.ends_with("lasttoken"))) {
      value.reject("is not supported; pooling must be by the mean or by the last token");
    }
    type = mean ? kMean : kLast;
  }
  return type;
}

}  // namespace quern::convert
