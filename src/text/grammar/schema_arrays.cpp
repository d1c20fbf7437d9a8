// An array is a rule for each position and set of standing rivals, until only a count is left to keep.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "text/grammar/schema_slot.h"

namespace quern::grammar {
namespace {

constexpr int kMaxWrittenOut = 64;  // positions that are told apart for the sake of a count, while a rival stands
constexpr int kMaxUnordered = 8;    // unique items in any order need a rule for each subset

class ArrayRules {
 public:
  ArrayRules(SchemaRules& rules, const Goal& goal)
      : rules_(rules), goal_(goal), count_(bounds_of(goal.schemas, &Schema::item_count)), table_(rules.builder) {
    own_prefix_ = longest_prefix_ = prefix_length(goal.schemas);
    int counted = count_.max != kUnbounded ? count_.max : count_.min;
    for (const Rival& rival : goal.rivals) {
      const Bounds count = rival_counts_.emplace_back(bounds_of(rival.schemas, &Schema::item_count));
      counted = std::max({counted, count.min, count.max != kUnbounded ? count.max + 1 : 0});
      longest_prefix_ = std::max(longest_prefix_, prefix_length(rival.schemas));
    }
    horizon_ = std::max({1, longest_prefix_, std::min(counted, kMaxWrittenOut)});
    loops_ = count_.max == kUnbounded && count_.min <= horizon_;
  }

  Expr build() {
    const Progress start = {0, all_rivals(goal_)};
    const Expr items = table_.rule_for(start);
    table_.define_all([this](const Progress& progress) { return body(progress); });
    return rules_.speller.array(items, may_end(start), goal_.notation);
  }

 private:
  struct Progress {
    int index;  // at the horizon, it stands for all later ones too if `loops_`
    Standing standing;
    auto operator<=>(const Progress&) const = default;
  };

  const Slot& slot(int index) {
    index = std::min(index, longest_prefix_);
    SchemaDocument& document = rules_.document;
    if (const auto known = slots_.find(index); known != slots_.end()) return known->second;
    const auto asked_by = [&](const Rival& rival) {
      return item_schemas(document, rival.schemas, index, Leaning::kLoosest);
    };
    return slots_
        .try_emplace(index, rules_, goal_, item_schemas(document, goal_.schemas, index, Leaning::kStrictest), asked_by)
        .first->second;
  }

  bool may_end(const Progress& progress) const {
    const bool exact = progress.index < horizon_ || !loops_;
    return count_.contains(progress.index) && std::ranges::all_of(progress.standing, [&](int rival) {
             return exact && progress.index < rival_counts_[rival].min;
           });
  }

  Expr body(const Progress& progress) {
    Builder& b = rules_.builder;
    const int index = progress.index;
    if (progress.standing.empty() && index >= std::max(own_prefix_, 1)) {
      return rules_.further(slot(index).value(), count_, index, goal_.notation);
    }
    std::vector<Expr> options;
    if (index > 0 && may_end(progress)) options.push_back(b.empty());
    if (index < count_.max && (index < horizon_ || loops_)) {
      Standing before = progress.standing;
      std::erase_if(before, [&](int rival) { return index >= rival_counts_[rival].max; });
      for (const Standing& left : slot(index).outcomes(before)) {
        const Expr item = rules_.after(index, slot(index).value(before, left), goal_.notation);
        options.push_back(b.sequence({item, table_.rule_for({std::min(index + 1, horizon_), left})}));
      }
    }
    return b.choice(std::move(options));
  }

  SchemaRules& rules_;
  const Goal& goal_;
  Bounds count_;
  std::vector<Bounds> rival_counts_;
  int own_prefix_ = 0;
  int longest_prefix_ = 0;
  int horizon_ = 1;
  bool loops_ = false;
  std::map<int, Slot> slots_;
  RuleTable<Progress> table_;
};

// Every value that an item can have, if they can be listed.
std::optional<Values> item_values(SchemaDocument& document, const Goal& array) {
  if (prefix_length(array.schemas) > 0 || !array.rivals.empty()) return std::nullopt;
  Values values;
  std::set<std::string> seen;
  const Goal item = {item_schemas(document, array.schemas, 0, Leaning::kStrictest), inside(array.notation)};
  const bool all_listed = all_plain_goals(document, item, [&](const Goal& plain) {
    const Values* listed = listed_values(plain.schemas);
    const Types types = wanted_types(plain);
    if (listed == nullptr && (types & ~(kNull | kBoolean)) != 0) return false;
    for (const Json* value : valid_values(document, plain, listed != nullptr ? *listed : constants_of(types))) {
      if (seen.insert(document.key_of(*value)).second) values.push_back(value);
    }
    return true;
  });
  return all_listed ? std::optional(values) : std::nullopt;
}

// An array in which each of `values` comes at most once: in any order if they are few, and else in their own.
Expr subset_rule(SchemaRules& rules, const Values& values, Bounds count, Notation notation) {
  struct Progress {
    int passed;  // a bit for each value that was written, or else the number of values that were written or skipped
    int written;
    auto operator<=>(const Progress&) const = default;
  };
  Builder& b = rules.builder;
  std::vector<Expr> items;
  for (const Json* value : values) items.push_back(b.rule(rules.speller.literal(*value, inside(notation))));
  const int size = std::ssize(items);
  const bool in_order = size > kMaxUnordered;
  const int counted = std::max(count.max < size ? count.max : count.min, 1);

  RuleTable<Progress> table(b);
  const Expr first = table.rule_for({0, 0});
  table.define_all([&](const Progress& progress) {
    std::vector<Expr> options;
    const auto add = [&](int item, int passed) {
      const Expr rest = table.rule_for({passed, std::min(progress.written + 1, counted)});
      options.push_back(b.sequence({rules.after(progress.written, items[item], notation), rest}));
    };
    const bool has_room = progress.written < count.max;
    for (int item = 0; has_room && !in_order && item < size; ++item) {
      if ((progress.passed & (1 << item)) == 0) add(item, progress.passed | (1 << item));
    }
    if (has_room && in_order && progress.passed < size) {
      add(progress.passed, progress.passed + 1);
      options.push_back(table.rule_for({progress.passed + 1, progress.written}));
    } else if (progress.written >= std::max(count.min, 1)) {
      options.push_back(b.empty());
    }
    return b.choice(std::move(options));
  });
  return rules.speller.array(first, count.min == 0, notation);
}

}  // namespace

Expr array_rule(SchemaRules& rules, const Goal& goal) {
  const Bounds count = bounds_of(goal.schemas, &Schema::item_count);
  if (count.min > count.max) return rules.builder.nothing();
  if (const Schema* unique = first_with(goal.schemas, &Schema::unique_items); unique != nullptr && count.max > 1) {
    if (const auto values = item_values(rules.document, goal)) return subset_rule(rules, *values, count, goal.notation);
    rules.document.give_up(*unique, "uniqueItems", "a grammar can compare items only if one enum lists them");
  }
  return ArrayRules(rules, goal).build();
}

}  // namespace quern::grammar
