#include "text/grammar/schema_slot.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace quern::grammar {
namespace {

constexpr size_t kMaxCombined = 4;  // of the different things that rivals ask of one value

Standing difference(const Standing& all, const Standing& removed) {
  Standing rest;
  std::ranges::set_difference(all, removed, std::back_inserter(rest));
  return rest;
}

}  // namespace

Standing all_rivals(const Goal& goal) {
  Standing all(goal.rivals.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Slot::Slot(SchemaRules& rules, const Goal& goal, AllOf own, const std::function<AllOf(const Rival&)>& asked_by)
    : rules_(&rules), own_{std::move(own), inside(goal.notation)} {
  SchemaDocument& document = rules.document;
  Standing contested;
  for (const Rival& rival : goal.rivals) {
    const AllOf& asked = asked_.emplace_back(asked_by(rival));
    effects_.push_back(implies(document, own_.schemas, asked)               ? Effect::kNever
                       : are_apart(document, own_.schemas, asked, kAnyType) ? Effect::kAlways
                                                                            : Effect::kSometimes);
    if (effects_.back() == Effect::kSometimes) contested.push_back(std::ssize(effects_) - 1);
  }
  const Values* values = listed_values(own_.schemas);
  if (values == nullptr || contested.empty()) return;
  for (const Json* value : *values) {
    Standing failed = contested;
    std::erase_if(failed, [&](int rival) { return accepts(document, asked_[rival], *value, Leaning::kLoosest); });
    failed_by_listed_.insert(std::move(failed));
  }
}

// The sets of rivals to try to fail at once. Past a few, those are none, each alone and all.
std::vector<Standing> Slot::ways_to_fail(const Standing& contested) const {
  if (!failed_by_listed_.empty()) return {failed_by_listed_.begin(), failed_by_listed_.end()};
  std::vector<Standing> groups;
  for (const int rival : contested) {
    const auto group = std::ranges::find_if(groups, [&](const Standing& others) {
      return implies(rules_->document, asked_[rival], asked_[others[0]]) &&
             implies(rules_->document, asked_[others[0]], asked_[rival]);
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(rival);
  }
  if (groups.size() > kMaxCombined) {
    groups.insert(groups.end(), {Standing(), contested});
    return groups;
  }
  std::vector<Standing> ways(1);
  for (const Standing& group : groups) {
    for (size_t i = 0, known = ways.size(); i < known; ++i) {
      Standing both;
      std::ranges::merge(ways[i], group, std::back_inserter(both));
      ways.push_back(std::move(both));
    }
  }
  return ways;
}

std::set<Standing> Slot::outcomes(const Standing& before) const {
  if (allowed_types(own_.schemas) == 0) return {};
  Standing left = before;
  std::erase_if(left, [this](int rival) { return always_fails(rival); });
  Standing contested = left;
  std::erase_if(contested, [this](int rival) { return !may_fail(rival); });
  std::set<Standing> result;
  for (const Standing& failed : ways_to_fail(contested)) {
    rules_->document.spend(4 + (before.size() + failed.size()) / 4);
    result.insert(difference(left, failed));
  }
  return result;
}

Expr Slot::value(const Standing& before, const Standing& after) const {
  Goal goal = own_;
  for (const int index : difference(before, after)) {
    Rival rival = {asked_[index]};
    rules_->document.spend(1 + goal.rivals.size() / 4);
    if (!always_fails(index) && std::ranges::count(goal.rivals, rival) == 0) goal.rivals.push_back(std::move(rival));
  }
  return rules_->rule_for(std::move(goal));
}

}  // namespace quern::grammar
