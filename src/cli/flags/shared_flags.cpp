#include "cli/flags/shared_flags.h"

#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "cli/console.h"
#include "cli/flags/ignored_flags.h"
#include "cli/flags/key_values.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

void add_rope_flags(Flags& flags, KeyOverrides& overrides) {
  // As in llama.cpp, 0 leaves the model's own value.
  const auto positive = [&overrides](const char* key, bool inverse = false) {
    return [&overrides, key, inverse](const std::string& text) {
      const float value = to_real(text);
      if (value < 0 || std::isinf(value)) fail("{} is not a positive number", text);
      if (value > 0) overrides.set(key, inverse ? 1 / value : value);
    };
  };
  flags.heading("RoPE (the model's own values by default)");
  flags.add("--rope-scaling TYPE", "none, linear or yarn", [&overrides](const std::string& text) {
    overrides.set("rope.scaling.type", one_of(text, {"none", "linear", "yarn"}));
  });
  flags.add("--rope-scale X", "stretch the context X times", positive("rope.scaling.factor"));
  flags.add("--rope-freq-scale X", "stretch the context 1/X times", positive("rope.scaling.factor", true));
  flags.add("--rope-freq-base X", "base of the frequencies", positive("rope.freq_base"));
  flags.add("--yarn-orig-ctx N", "the context before YaRN stretches it", [&overrides](const std::string& text) {
    const auto length = static_cast<uint32_t>(to_integer(text, 0));
    if (length > 0) overrides.set("rope.scaling.original_context_length", length);
  });
}

void add_adapter_flags(Flags& flags, std::vector<AdapterSource>& adapters) {
  flags.add("--lora PATH,...", "LoRA adapters: GGUF files or PEFT folders; may be repeated",
            [&adapters](const std::string& text) {
              for (std::string& path : to_words(text)) adapters.push_back({std::move(path)});
            });
  flags.add("--lora-scaled PATH:SCALE,...", "the same, each with its scale", [&adapters](const std::string& text) {
    for (const std::string& item : to_words(text)) {
      const size_t colon = item.rfind(':');
      if (colon == std::string::npos) fail("{} has no scale, as in adapter.gguf:0.5", item);
      adapters.push_back({item.substr(0, colon), to_real(item.substr(colon + 1))});
      if (std::isinf(adapters.back().scale)) fail("the scale of {} is not finite", item);
    }
  });
}

void add_log_flags(Flags& flags) {
  LogSettings& log = log_settings();
  flags.add("-lv, --verbosity, --log-verbosity N",
            "1 for errors, 2 warnings, 3 status lines (default), 4 every request", [&log](const std::string& text) {
              log.verbosity =
                  static_cast<Verbosity>(std::min(to_integer(text, 0), static_cast<int64_t>(Verbosity::kEveryRequest)));
            });
  flags.set("--log-disable", "no status lines", log.verbosity, Verbosity::kWarnings);
  flags.add("--log-file FILE", "add the same lines to this file, with their times", open_log_file);
  flags.set("--log-timestamps", "show the times on stderr too", log.timestamps);
  flags.ignore_with_warning("-v, --verbose, --log-verbose", "only quern serve has more to say");
  flags.set("--no-log-timestamps", "do not (default)", log.timestamps, false);
}

}  // namespace

ModelOptions LoadFlags::options() const {
  ModelOptions result = model;
  result.engine.step_tokens = batch.step_tokens();
  result.cpu.thread_config = thread_config.over({});
  result.cpu.batch_thread_config = batch_thread_config.over(result.cpu.thread_config);
  return result;
}

void add_hub_flags(Flags& flags, hub::Request& request) {
  flags.add("-hff, --hf-file FILE", "an exact GGUF file in the repository", request.file);
  flags.add("-hft, --hf-token TOKEN", "access token (default: HF_TOKEN)", request.token);
  flags.set("--offline", "use only what is already downloaded", request.offline);
}

void add_source_flags(Flags& flags, ModelSource& source) {
  flags.heading("Model");
  flags.operand(source.path);
  flags.add("-m, --model PATH", "a GGUF file, or a safetensors FOLDER[:QUANT]", source.path);
  flags.add("-hf, -hfr, --hf-repo NAME", "OWNER/REPO[:QUANT] on Hugging Face", source.hub.repo);
  add_hub_flags(flags, source.hub);
  flags.add("--override-kv KEY=TYPE:VALUE,...", "replace or add keys of the file; TYPE is int, float, bool or str",
            [&source](const std::string& text) { add_key_values(source.keys, text); });
}

void add_general_flags(Flags& flags, std::string& isa) {
  flags.heading("General");
  flags.add("--isa NAME", "the highest instruction set to use: " + joined(isa_names()),
            [&isa](const std::string& text) {
              chosen_isa(text);  // refuses an unknown name before anything is downloaded
              isa = text;
            });
  add_log_flags(flags);
}

void add_repack_flags(Flags& flags, bool& repack) {
  flags.set("-nr, --no-repack", "keep the weights mapped: less memory, less speed, the same bits", repack, false);
  flags.set("--repack", "copy the weights as far as they fit (default)", repack);
}

void add_projector_flags(Flags& flags, ProjectorOptions& projector) {
  using Search = ProjectorOptions::Search;
  const auto limit = [](int& target) {
    return [&target](const std::string& text) { target = std::max<int>(to_integer(text, -1, kMaxTileTokens), 0); };
  };
  projector.search = Search::kIfFree;
  flags.heading("Pictures");
  flags.add("-mm, --mmproj PATH", "the projector: a GGUF file or a safetensors folder (default: the model's own)",
            projector.path);
  flags.set("--mmproj-auto", "use the model's own even if that slows a GPU", projector.search, Search::kAlways);
  flags.add("--no-mmproj, --no-mmproj-auto", "take no pictures", [&projector](const std::string&) { projector = {}; });
  flags.add("--image-min-tokens N", "enlarge a picture to this many tokens", limit(projector.limits.least));
  flags.add("--image-max-tokens N", "shrink a picture to this many tokens", limit(projector.limits.most));
}

void add_load_flags(Flags& flags, LoadFlags& load) {
  const auto cache_type = [](WeightType& target) {
    return [&target](const std::string& text) { target = to_cache_type(text); };
  };
  EngineOptions& engine = load.model.engine;
  load.model.warn = warn;
  flags.read_environment(VariableScope::kModel);
  add_source_flags(flags, load.model.source);
  add_adapter_flags(flags, load.model.adapters);
  flags.heading("Engine");
  flags.add("-c, --ctx-size N",
            engine.context > 0 ? fmt::format("context in tokens (default: {})", engine.context)
                               : "context in tokens (default: the model's, as far as memory allows)",
            engine.context, 0);
  flags.add("-b, --batch-size N", "a step has at most this many tokens (default: 2048)", load.batch.logical, 1);
  flags.add("-ub, --ubatch-size N", "and at most this many (default: 512)", load.batch.physical, 1);
  flags.add("-ctk, --cache-type-k TYPE", "cached keys: f16 (default), q8_0 or q4_0", cache_type(engine.key_type));
  flags.add("-ctv, --cache-type-v TYPE", "cached values: f16 (default), q8_0 or q4_0", cache_type(engine.value_type));
  add_repack_flags(flags, engine.repack);
  add_thread_flags(flags, load.thread_config, load.batch_thread_config);
  add_device_flags(flags, load.model.device);
  add_rope_flags(flags, load.model.overrides);
  add_general_flags(flags, load.model.cpu.isa);
  add_ignored_flags(flags);
}

WeightType to_cache_type(const std::string& text) {
  const std::string name(one_of(text, {"f16", "q8_0", "q4_0"}));
  return name == "f16" ? WeightType::kF16 : name == "q8_0" ? WeightType::kQ8_0 : WeightType::kQ4_0;
}

std::string cache_type_name(WeightType type) {
  return type == WeightType::kF16 ? "f16" : type == WeightType::kQ8_0 ? "q8_0" : "q4_0";
}

}  // namespace quern::cli
