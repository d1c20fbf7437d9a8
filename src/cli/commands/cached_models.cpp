// `quern pull`, `quern list` and `quern rm`.
#include "hub/cached_models.h"

#include "base/error.h"
#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "hub/cache.h"
#include "runtime/pull.h"

namespace quern::cli {

void pull(Arguments arguments) {
  std::string isa;
  std::vector<std::string> names;
  hub::Request request;
  Flags flags("quern pull OWNER/REPO[:QUANT]...",
              "Downloads models from Hugging Face, each with its projector and drafter.");
  flags.operands(names);
  add_hub_flags(flags, request);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  if (names.empty()) fail("no model was named, as in 'quern pull HuggingFaceTB/SmolLM2-360M-Instruct'");
  for (const std::string& name : names) {
    request.repo = name;
    print(pull_model(request, warn).string() + "\n");
  }
}

void list(Arguments arguments) {
  std::string isa;
  Flags flags("quern list", "Shows the models that have been downloaded or converted.");
  add_general_flags(flags, isa);
  flags.parse(arguments);

  int64_t total = 0;
  for (const auto& [name, bytes, models, has_safetensors] : hub::cached_models()) {
    const char* unready = has_safetensors ? "(safetensors, not converted)" : "(unfinished download)";
    print(fmt::format("{:48} {:>10}  {}\n", name, size_text(bytes), models.empty() ? unready : joined(models)));
    total += bytes;
  }
  note(fmt::format("{} in {}", total > 0 ? size_text(total) : "No models", hub::cache_folder().string()));
}

void remove(Arguments arguments) {
  std::string isa;
  std::vector<std::string> names;
  Flags flags("quern rm NAME[:QUANT]...",
              "Removes all that 'quern list' shows under a name, or the model of one type.");
  flags.operands(names);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  if (names.empty()) fail("no model was named; 'quern list' shows the names");
  for (const std::string& name : names)
    note(fmt::format("Removed {}: {}", name, size_text(hub::remove_cached_model(name))));
}

}  // namespace quern::cli
