#include "text/grammar/schema_document.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/grammar/pattern.h"

namespace quern::grammar {
namespace {

constexpr size_t kMaxSteps = 5'000'000;
constexpr size_t kMaxSharedSteps = 20'000'000;
constexpr size_t kStepsOfTooLarge = 1'500'000;
constexpr size_t kStepsOfError = 100;
constexpr size_t kMaxLines = 20;

}  // namespace

SchemaDocument::SchemaDocument(std::string name, Unenforced* unenforced, size_t& shared_steps)
    : name_(std::move(name)),
      unenforced_(unenforced),
      earlier_lines_(unenforced != nullptr ? unenforced->size() : 0),
      schemas_(2),
      shared_steps_(shared_steps) {
  nothing()->types = 0;
}

Schema& SchemaDocument::new_schema(const Schema* parent, std::string step) {
  spend(40);
  return schemas_.emplace_back(Schema{.parent = parent, .step = std::move(step)});
}

void SchemaDocument::add_choice(Schema& owner, Choice::Kind kind, std::string_view keyword,
                                std::vector<Schema*> parts) {
  owner.choices.push_back(&choices_.emplace_back(Choice{kind, &owner, keyword, std::move(parts)}));
  owner.beyond_type = true;
}

std::string SchemaDocument::path(const Schema& schema) const {
  if (schema.parent == nullptr) return schema.step;
  return schema.step.empty() ? path(*schema.parent) : path(*schema.parent) + "/" + schema.step;
}

void SchemaDocument::give_up(std::string message) {
  if (unenforced_ == nullptr) throw Error(message);
  if (std::find(unenforced_->begin() + earlier_lines_, unenforced_->end(), message) == unenforced_->end()) {
    unenforced_->push_back(std::move(message));
  }
}

void SchemaDocument::give_up(const Schema& schema, std::string_view keyword, std::string_view reason) {
  if (unenforced_ != nullptr && unenforced_->size() >= earlier_lines_ + kMaxLines) {
    give_up(fmt::format("cannot enforce further keywords at {}", name_));
    return;
  }
  const std::string place = path(schema);
  give_up(keyword.empty() ? fmt::format("the schema at {} {}", place, reason)
                          : fmt::format("cannot enforce '{}' at {}: {}", keyword, place, reason));
  spend(place.size() / 8);
}

bool SchemaDocument::attempt(const Schema& schema, std::string_view keyword, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const TooLarge& error) {
    give_up(schema, keyword, error.what());
    spend(kStepsOfTooLarge);
  } catch (const Error& error) {
    spend(kStepsOfError);  // throws again if it was the budget that ran out, which is no one keyword's fault
    give_up(schema, keyword, error.what());
  }
  return false;
}

bool SchemaDocument::loosen(Choice& choice) {
  if (choice.kind == Choice::Kind::kAny) return false;
  if (choice.kind != Choice::Kind::kOne) choice.parts = {anything()};
  choice.kind = Choice::Kind::kAny;
  choice.contested = false;
  indexes_.erase(&choice);
  return true;
}

void SchemaDocument::relax(Choice& choice, std::string_view reason) {
  give_up(*choice.owner, choice.keyword, reason);
  loosen(choice);
}

bool SchemaDocument::relax_all(std::string_view reason) {
  bool any = false;
  for (Choice& choice : choices_) any |= loosen(choice);
  if (!any) return false;
  give_up(fmt::format("cannot enforce 'not', 'if', 'contains' or dependencies, and 'oneOf' is taken as 'anyOf': {}",
                      reason));
  steps_ = 0;
  return true;
}

void SchemaDocument::spend(size_t steps) {
  steps_ += steps;
  shared_steps_ += steps;
  if (steps_ > kMaxSteps) fail("the schema at {} takes more than {} steps to work out", name_, kMaxSteps);
  if (shared_steps_ > kMaxSharedSteps) {
    fail("the schema at {} and those before it take more than {} steps to work out", name_, kMaxSharedSteps);
  }
}

Automaton SchemaDocument::paid_for(Automaton texts) {
  spend(texts.work / 4 + 3 * texts.edge_count);
  return texts;
}

std::string SchemaDocument::key_of(const Json& value) {
  std::string key = canonical(value);
  spend(2 + key.size() / 8);
  return key;
}

void SchemaDocument::add(AllOf& schemas, const Schema& schema) {
  spend(1 + schemas.size() / 8);
  if (std::ranges::count(schemas, &schema) > 0) return;
  // A bare reference adds nothing, and without it all uses of a definition share one rule.
  if (schema.typed || schema.types != kAnyType || schema.beyond_type) schemas.push_back(&schema);
  if (schema.target != nullptr) add(schemas, *schema.target);
  for (const Schema* part : schema.all_of) add(schemas, *part);
}

AllOf SchemaDocument::flatten(const Schema& schema) {
  AllOf schemas;
  add(schemas, schema);
  return schemas;
}

SchemaDocument::OptionIndex SchemaDocument::index_of(const Choice& choice) {
  OptionIndex index;
  for (const Schema* option : choice.parts) {
    const Schema* listing = first_with(flatten(*option), &Schema::values);
    if (listing == nullptr) {
      index.others.push_back(option);
      continue;
    }
    spend(4 * listing->canonical_values.size());
    for (const std::string& key : listing->canonical_values) index.by_value[key].push_back(option);
  }
  return index;
}

AllOf SchemaDocument::options_for(const Choice& choice, const Json& value) {
  auto found = indexes_.find(&choice);
  if (found == indexes_.end()) found = indexes_.emplace(&choice, index_of(choice)).first;
  const OptionIndex& index = found->second;
  const auto listing = index.by_value.find(key_of(value));
  AllOf candidates = listing != index.by_value.end() ? listing->second : AllOf();
  candidates.insert(candidates.end(), index.others.begin(), index.others.end());
  spend(candidates.size() / 32);
  return candidates;
}

int SchemaDocument::wording_of(const Schema& schema) {
  if (const auto known = wordings_.find(&schema); known != wordings_.end()) return known->second;
  const int fresh = std::ssize(wording_numbers_);
  return wordings_[&schema] = wording_numbers_.try_emplace(key_of(*schema.source), fresh).first->second;
}

bool SchemaDocument::are_alike(const Schema& a, const Schema& b) {
  if (&a == &b) return true;
  if (a.source == nullptr || b.source == nullptr || a.types != b.types) return false;
  return a.property_order == b.property_order && wording_of(a) == wording_of(b);
}

const Automaton* SchemaDocument::pattern(const std::string& source, const Schema& schema, std::string_view keyword) {
  auto found = patterns_.find(source);
  if (found == patterns_.end()) {
    spend(source.size());
    attempt(schema, keyword, [&] { found = patterns_.emplace(source, paid_for(pattern_automaton(source))).first; });
  }
  return found != patterns_.end() ? &found->second : nullptr;
}

}  // namespace quern::grammar
