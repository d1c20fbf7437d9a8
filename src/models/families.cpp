#include "models/families.h"

#include <algorithm>

#include "base/error.h"
#include "models/families/list.h"
#include "models/unused.h"

namespace quern {
namespace {

struct Family {
  std::string_view name;  // as in general.architecture
  void (*build)(const models::Builder& model);
  std::optional<float> default_epsilon;  // set only if all of the family's models agree on it
  void (*add_mtp_head)(const models::Builder& model) = nullptr;
};

constexpr Family kFamilies[] = {
    {"gemma3", models::build_gemma3, 1e-6F},
    {"gemma4", models::build_gemma4, 1e-6F},
    {"gpt2", models::build_gpt2, 1e-5F},
    {"kimi-k3", models::build_kimi_k3, 1e-5F},
    {"kimi-linear", models::build_kimi_linear, 1e-5F},
    {"lfm2", models::build_lfm2, 1e-5F},
    {"lfm2moe", models::build_lfm2moe, 1e-5F},
    {"llama", models::build_llama, std::nullopt},
    {"qwen2", models::build_qwen2, std::nullopt},
    {"qwen3", models::build_qwen3, 1e-6F},
    {"qwen3moe", models::build_qwen3moe, 1e-6F},
    {"qwen35", models::build_qwen35, 1e-6F, models::add_qwen35_mtp_head},
    {"qwen35moe", models::build_qwen35moe, 1e-6F, models::add_qwen35moe_mtp_head},
};

const Family& find_family(const gguf::File& file) {
  const auto name = file.metadata().text("general.architecture");
  if (!name) fail("the model file lacks the key general.architecture");
  const auto* found = std::ranges::find(kFamilies, *name, &Family::name);
  if (found != std::end(kFamilies)) return *found;
  std::string known;
  for (const Family& family : kFamilies) known += fmt::format("{}{}", known.empty() ? "" : ", ", family.name);
  fail("the model family {} is not supported; these are: {}", gguf::describe(std::string(*name)), known);
}

}  // namespace

Program build_program(const gguf::File& file, const KeyOverrides& overrides, bool with_mtp_head) {
  const Family& family = find_family(file);
  if (file.tensors().empty()) fail("the model file has no tensors; it holds only a vocabulary or other keys");
  Program program;
  program.family = family.name;
  const models::Keys keys(file.metadata(), overrides, program.family);
  program.trained_context = keys.size("context_length", models::kPositions);
  const models::Builder model(file, keys, program, family.default_epsilon);
  family.build(model);
  if (with_mtp_head && family.add_mtp_head != nullptr && model.layer(model.layers()).has("nextn.eh_proj.weight")) {
    family.add_mtp_head(model);
  }
  models::refuse_unused(file, model);
  if (std::ranges::none_of(program.caches, &KvCache::windowed)) program.window = 0;
  return program;
}

}  // namespace quern
