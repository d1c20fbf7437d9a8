#include "models/drafters/drafters.h"

#include <algorithm>

#include "base/error.h"
#include "models/drafters/target.h"

namespace quern {
namespace {

struct Architecture {
  std::string_view name;
  DraftKind kind;
  void (*add)(const models::Builder& drafter, models::Target& target);
};

constexpr Architecture kArchitectures[] = {
    {"dflash", DraftKind::kDflash, models::add_dflash},
    {"eagle3", DraftKind::kEagle3, models::add_eagle3},
    {"gemma4-assistant", DraftKind::kMtp, models::add_gemma4_assistant},
};

std::string architecture_of(const gguf::File& file) {
  return std::string(file.metadata().text("general.architecture").value_or(""));
}

const Architecture* find_architecture(const gguf::File& file) {
  const auto* found = std::ranges::find(kArchitectures, architecture_of(file), &Architecture::name);
  return found != std::end(kArchitectures) ? found : nullptr;
}

void add_family_head(const gguf::File& file, Program& program, const KeyOverrides& overrides) {
  const std::string family = architecture_of(file);
  if (family != program.family) fail("its family is {}, but the model's is {}", gguf::describe(family), program.family);
  const Shape table = {program.embedding.width, program.vocabulary(), 1, 1};
  if (const Tensor* own = file.find("token_embd.weight"); own != nullptr && own->shape != table) {
    fail("its embedding table is {}, but the model's is {}; the drafter is for another", to_string(own->shape),
         to_string(table));
  }
  const int window = program.window;
  if (!add_mtp_head(file, program, overrides)) fail("it has no MTP head (nextn tensors) that Quern can run");
  if (std::ranges::none_of(program.caches, &KvCache::windowed)) program.window = 0;
  if (window != 0 && program.window != window)
    fail("its window is {} tokens, but the model's is {}", program.window, window);
}

}  // namespace

bool has_mtp_tensors(const gguf::File& file) {
  return std::ranges::any_of(file.tensors(),
                             [](const Tensor& tensor) { return tensor.name.ends_with(".nextn.eh_proj.weight"); });
}

DraftKind draft_kind_of(const gguf::File& file) {
  if (const Architecture* architecture = find_architecture(file)) return architecture->kind;
  const bool has_first_layer =
      std::ranges::any_of(file.tensors(), [](const Tensor& tensor) { return tensor.name.starts_with("blk.0."); });
  return has_mtp_tensors(file) && !has_first_layer ? DraftKind::kMtp : DraftKind::kModel;
}

void add_drafter(const gguf::File& file, Program& program, const KeyOverrides& overrides) {
  const Architecture* architecture = find_architecture(file);
  if (architecture == nullptr) return add_family_head(file, program, overrides);
  // Gemma 4's assistant counts all of its layers as MTP layers.
  KeyOverrides own_overrides;
  own_overrides.set("nextn_predict_layers", uint32_t{0});
  const models::Keys keys(file.metadata(), own_overrides, std::string(architecture->name));
  const models::Builder drafter(file, keys, program, std::nullopt, program.vocabulary());
  models::Target target(file, program);
  architecture->add(drafter, target);
  target.finish(drafter);
}

}  // namespace quern
