#include "models/families.h"

#include <algorithm>

#include "base/error.h"
#include "models/blocks/mtp.h"
#include "models/blocks/pooler.h"
#include "models/families/list.h"
#include "models/unused.h"

namespace quern {
namespace {

using models::Family;

#define QUERN_ADDRESS(family) &models::family,
constexpr const Family* kFamilies[] = {QUERN_FAMILIES(QUERN_ADDRESS)};
#undef QUERN_ADDRESS

const Family& find_family(const gguf::File& file) {
  const auto name = file.metadata().text("general.architecture");
  if (!name) fail("the model file lacks the key general.architecture");
  const auto* found = std::ranges::find(kFamilies, *name, &Family::name);
  if (found != std::end(kFamilies)) return **found;
  fail("the model family {} is not supported; docs/models.md lists the {} that are", gguf::describe(std::string(*name)),
       std::size(kFamilies));
}

bool add_any_mtp_head(const Family& family, const models::Builder& model) {
  if (family.add_mtp_layer == nullptr || !models::has_mtp_head(model)) return false;
  models::add_mtp_head(model, family.add_mtp_layer);
  return true;
}

}  // namespace

std::vector<std::string_view> family_names() {
  std::vector<std::string_view> names;
  for (const Family* family : kFamilies) names.push_back(family->name);
  return names;
}

Program build_program(const gguf::File& file, const KeyOverrides& overrides, bool with_mtp_head) {
  const Family& family = find_family(file);
  if (file.tensors().empty()) fail("the model file has no tensors; it holds only a vocabulary or other keys");
  Program program;
  program.family = family.name;
  const models::Keys keys(file.metadata(), overrides, program.family);
  program.trained_context = keys.size("context_length", models::kPositions);
  const models::Builder model(file, keys, program, family.default_epsilon);
  if (family.is_encoder) {
    if (keys.flag("attention.causal", false)) keys.reject("attention.causal", "an encoder attends in both directions");
    program.encoder_tokens = model.vocabulary();
  }
  family.build(model);
  models::add_pooler(model);
  if (with_mtp_head) add_any_mtp_head(family, model);
  models::refuse_unused(file, model);
  if (std::ranges::none_of(program.caches, &KvCache::windowed)) program.window = 0;
  return program;
}

bool add_mtp_head(const gguf::File& file, Program& program, const KeyOverrides& overrides) {
  const Family& family = find_family(file);
  const models::Keys keys(file.metadata(), overrides, std::string(family.name));
  return add_any_mtp_head(family, models::Builder(file, keys, program, family.default_epsilon));
}

}  // namespace quern
