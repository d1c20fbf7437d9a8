#include "server/models/listings.h"

#include <fmt/ranges.h>

#include "server/routes/ollama.h"

namespace quern::server {
namespace {

// For a model that stays until its room is needed.
constexpr Seconds kForever = std::chrono::hours(24 * 365 * 100);

bool takes_pictures(const ModelStatus& status) {
  return status.state == ModelState::kLoaded ? status.takes_pictures : !status.model.projector.empty();
}

Names capabilities_of(const ModelStatus& status, ModelFacts facts) {
  if (takes_pictures(status)) facts.capabilities.emplace_back("vision");
  return facts.capabilities;
}

Json details_of(const ModelFacts& facts) {
  const bool billions = facts.parameters >= 1'000'000'000;
  const double size = static_cast<double>(facts.parameters) / (billions ? 1e9 : 1e6);
  return {{"parent_model", ""},
          {"format", "gguf"},
          {"family", facts.family},
          {"families", Names{facts.family}},
          {"parameter_size", fmt::format("{:.1f}{}", size, billions ? 'B' : 'M')},
          {"quantization_level", facts.type}};
}

Json ollama_entry(const ModelStatus& status, const ModelFacts& facts) {
  return {{"name", status.model.name},
          {"model", status.model.name},
          {"modified_at", rfc3339(facts.modified)},
          {"size", facts.bytes},
          {"digest", facts.digest},
          {"details", details_of(facts)},
          {"capabilities", capabilities_of(status, facts)}};
}

}  // namespace

Json status_json(const ModelStatus& status) {
  Json json = {{"value", name_of(status.state)}};
  if (!status.failure.empty()) json.update({{"failed", true}, {"error", status.failure}});
  return json;
}

Json router_entry(const ModelStatus& status, FactsCache& facts) {
  constexpr const char* kSources[] = {"cache", "models_dir", "ollama", "preset"};
  const ModelFacts known = facts.of(status.model.path);
  Names inputs = {"text"};
  if (takes_pictures(status)) inputs.emplace_back("image");
  return {{"id", status.model.name},
          {"aliases", status.model.aliases},
          {"object", "model"},
          {"created", known.modified},
          {"owned_by", "quern"},
          {"source", kSources[static_cast<int>(status.model.source)]},
          {"path", status.model.path.string()},
          {"status", status_json(status)},
          {"architecture", {{"input_modalities", inputs}, {"output_modalities", Names{"text"}}}},
          {"capabilities", capabilities_of(status, known)}};
}

Json ollama_tags(std::span<const ModelStatus> models, FactsCache& facts) {
  Json list = Json::array();
  for (const ModelStatus& status : models) list.push_back(ollama_entry(status, facts.of(status.model.path)));
  return {{"models", std::move(list)}};
}

Json ollama_running(std::span<const ModelStatus> models, FactsCache& facts) {
  Json list = Json::array();
  for (const ModelStatus& status : models) {
    if (status.state != ModelState::kLoaded) continue;
    const auto left = static_cast<std::time_t>(std::min(status.time_left.value_or(kForever), kForever).count());
    list.emplace_back(ollama_entry(status, facts.of(status.model.path)))
        .update({{"size", status.memory_limit},
                 {"size_vram", status.on_gpu ? status.memory_limit : 0},
                 {"context_length", status.context},
                 {"expires_at", rfc3339(std::time(nullptr) + left)}});
  }
  return {{"models", std::move(list)}};
}

Json ollama_show(const ModelStatus& status, FactsCache& facts, bool verbose) {
  constexpr size_t kMaxShownItems = 1024;
  const ModelFacts known = facts.of(status.model.path);
  const gguf::File file(status.model.path);
  Json keys = {{"general.parameter_count", known.parameters}};
  for (const auto& [name, value] : file.metadata().entries()) {
    keys[name] = std::visit(
        [verbose]<class Value>(const Value& held) {
          if constexpr (std::is_class_v<Value> && !std::is_same_v<Value, std::string>) {
            if (!verbose && held.size() > kMaxShownItems) return Json();
          }
          return Json(held);
        },
        value);
  }
  Names parameters;
  for (const auto& [name, value] : status.model.settings) parameters.push_back(fmt::format("{} {}", name, value));
  for (const std::string& stop : status.model.stops) parameters.push_back("stop " + to_text(stop));
  return {{"modelfile", ""},
          {"parameters", fmt::to_string(fmt::join(parameters, "\n"))},
          {"template", file.metadata().text("tokenizer.chat_template").value_or("")},
          {"system", status.model.system},
          {"details", details_of(known)},
          {"model_info", std::move(keys)},
          {"capabilities", capabilities_of(status, known)},
          {"modified_at", rfc3339(known.modified)}};
}

}  // namespace quern::server
