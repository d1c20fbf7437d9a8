// Named members usually come in a fixed order. There is then a rule for each
// position in that order, number of members so far and set of standing rivals. Members with other names come last.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "text/grammar/schema_other_members.h"

namespace quern::grammar {
namespace {

using Names = std::set<std::string_view>;

Names required_names(SchemaDocument& document, const AllOf& schemas) {
  Names names;
  for (const Schema* schema : schemas) {
    document.spend(1 + 2 * schema->required.size());
    names.insert(schema->required.begin(), schema->required.end());
  }
  return names;
}

class ObjectRules {
 public:
  ObjectRules(SchemaRules& rules, Goal goal)
      : rules_(rules),
        document_(rules.document),
        goal_(std::move(goal)),
        count_(bounds_of(goal_.schemas, &Schema::member_count)),
        any_other_(rules.builder.nothing()),
        table_(rules.builder) {
    const Names required = required_names(document_, goal_.schemas);
    const bool open = list_names();
    if (count_.min <= std::ssize(required)) count_.min = 0;
    read_rivals();
    for (const std::string& name : names_) add_member(name, required.contains(name));
    if (open) add_other_members();
    plan_counting();
  }

  Expr build() {
    if (rules_.speller.member_order() == MemberOrder::kAny && rivals_.empty() && count_.min <= 1 &&
        count_.max == kUnbounded && members_.size() <= Builder::kMaxUnordered) {
      return in_any_order();
    }
    const Expr members = rule_for({0, 0, all_rivals(goal_)});
    table_.define_all([this](const Progress& progress) {
      return progress.index < std::ssize(members_) ? named_body(progress) : last_body(progress);
    });
    return rules_.speller.object(members, may_be_empty_, goal_.notation);
  }

 private:
  struct Member {
    bool required;
    Slot slot;
    std::map<Expr, Expr> rule_by_value;
  };

  struct RivalFacts {
    Names required;
    Bounds count;
    int last_chance = -1;  // the last position at which an object can fail it
  };

  struct Progress {
    int index;
    int written;  // up to `counted_`
    Standing standing;
    auto operator<=>(const Progress&) const = default;
  };

  // Returns whether there may be other names too.
  bool list_names() {
    Names seen;
    const auto add = [&](std::string_view name) {
      document_.spend(2 + name.size() / 16);
      if (seen.insert(name).second) names_.emplace_back(name);
    };
    for (const Schema* schema : goal_.schemas) std::ranges::for_each(schema->property_order, add);
    for (const Schema* schema : goal_.schemas) std::ranges::for_each(schema->required, add);
    const Values* listed = listed_values(name_schemas(document_, goal_.schemas));
    for (const Json* name : listed != nullptr ? *listed : Values()) {
      if (name->is_string()) add(name->get_ref<const std::string&>());
    }
    const bool open = listed == nullptr && (is_open(goal_.schemas) || count_.min > std::ssize(names_));

    // Other members must not have a name that a rival speaks of. A name that a rival forbids is a way to fail it.
    for (const Rival& rival : goal_.rivals) {
      for (const Schema* schema : rival.schemas) {
        document_.spend(schema->property_order.size());
        if (open) std::ranges::for_each(schema->required, add);
        for (const std::string_view name : schema->property_order) {
          if (open || schema->properties.at(name)->types == 0) add(name);
        }
      }
    }
    std::erase_if(goal_.rivals, [&](const Rival& rival) {
      return !std::ranges::includes(seen, required_names(document_, rival.schemas));
    });
    if (goal_.notation == Notation::kGemma) std::ranges::sort(names_);  // as its template shows them
    return open;
  }

  void read_rivals() {
    for (const Rival& rival : goal_.rivals) {
      rivals_.push_back({required_names(document_, rival.schemas), bounds_of(rival.schemas, &Schema::member_count)});
    }
  }

  AllOf schemas_for(const AllOf& schemas, const std::string& name, Leaning leaning) {
    const AllOf naming = name_schemas(document_, schemas);
    if (!naming.empty() && !accepts(document_, naming, name, leaning)) return {document_.nothing()};
    return property_schemas(document_, schemas, {name}, leaning);
  }

  void add_member(const std::string& name, bool required) {
    Slot slot(rules_, goal_, schemas_for(goal_.schemas, name, Leaning::kStrictest),
              [&](const Rival& rival) { return schemas_for(rival.schemas, name, Leaning::kLoosest); });
    for (int rival = 0; rival < std::ssize(rivals_); ++rival) {
      if (slot.may_fail(rival) || (!required && rivals_[rival].required.contains(name))) {
        rivals_[rival].last_chance = std::ssize(members_);
      }
    }
    members_.push_back({required, std::move(slot)});
  }

  // A name may come twice among these, so together they count as one towards a least number, and only what holds for
  // all their values can fail a rival.
  void add_other_members() {
    others_ = other_members(rules_, goal_, names_);
    std::vector<Expr> options;
    options.reserve(others_.size());
    for (const OtherMembers& kind : others_) options.push_back(kind.member);
    any_other_ = rules_.builder.choice(std::move(options));
    if (others_.empty() || count_.min <= std::ssize(members_) + 1) return;
    const auto demanding =
        std::ranges::find(goal_.schemas, count_.min, [](const Schema* one) { return one->member_count.min; });
    document_.give_up(**demanding, "minProperties",
                      "a grammar cannot tell apart two names that the schema does not list");
    count_.min = 1;
  }

  // Members are counted only as far as some bound can tell the difference.
  void plan_counting() {
    const int named = std::ssize(members_);
    counted_ = std::max({1, std::min(count_.min, named), count_.max < named ? count_.max : 0});
    for (int index = 0; index < std::ssize(rivals_); ++index) {
      RivalFacts& rival = rivals_[index];
      if (rival.count.min <= named) counted_ = std::max(counted_, rival.count.min);
      if (rival.count.max <= named) counted_ = std::max(counted_, rival.count.max + 1);
      const auto fails_it = [index](const OtherMembers& kind) { return kind.slot.always_fails(index); };
      if (rival.count != Bounds() || std::ranges::any_of(others_, fails_it)) rival.last_chance = named;
    }
  }

  bool is_hopeless(const Progress& progress) const {
    return std::ranges::any_of(progress.standing,
                               [&](int rival) { return rivals_[rival].last_chance < progress.index; });
  }

  Expr rule_for(Progress progress) {
    document_.spend(8 + progress.standing.size() / 2);
    return is_hopeless(progress) ? rules_.builder.nothing() : table_.rule_for(std::move(progress));
  }

  Expr member_rule(int index, Expr value) {
    const auto [entry, is_new] = members_[index].rule_by_value.try_emplace(value);
    if (is_new) {
      const Expr key = rules_.speller.key(names_[index], goal_.notation);
      entry->second = rules_.builder.rule(rules_.speller.member(key, value, goal_.notation));
    }
    return entry->second;
  }

  Expr in_any_order() {
    std::vector<Builder::Item> items;
    items.reserve(members_.size());
    for (const Member& member : members_)
      items.push_back({member_rule(std::ssize(items), member.slot.value()), member.required});
    const Expr members = rules_.builder.any_order(items, any_other_, rules_.speller.separator(goal_.notation));
    return rules_.speller.object(members, count_.min == 0 && std::ranges::none_of(members_, &Member::required),
                                 goal_.notation);
  }

  Expr named_body(const Progress& progress) {
    const int index = progress.index;
    const Member& member = members_[index];
    std::vector<Expr> options;
    if (!member.required) {
      Standing left = progress.standing;
      std::erase_if(left, [&](int rival) { return rivals_[rival].required.contains(names_[index]); });
      options.push_back(rule_for({index + 1, progress.written, std::move(left)}));
    }
    if (progress.written >= count_.max) return rules_.builder.choice(std::move(options));
    for (const Standing& left : member.slot.outcomes(progress.standing)) {
      const Progress next = {index + 1, std::min(progress.written + 1, counted_), left};
      if (is_hopeless(next)) continue;
      const Expr written = member_rule(index, member.slot.value(progress.standing, left));
      options.push_back(
          rules_.builder.sequence({rules_.after(progress.written, written, goal_.notation), rule_for(next)}));
    }
    return rules_.builder.choice(std::move(options));
  }

  // What follows the named members: nothing, or others of which the first fails the rivals that are left.
  Expr last_body(const Progress& progress) {
    Builder& b = rules_.builder;
    const int written = progress.written;
    std::vector<Expr> options;
    if (written >= count_.min &&
        std::ranges::none_of(progress.standing, [&](int rival) { return rivals_[rival].count.contains(written); })) {
      if (written > 0) options.push_back(b.empty());
      may_be_empty_ |= written == 0;
    }
    const int at_most = written < counted_ || count_.max < std::ssize(members_) ? written : std::ssize(members_);
    if (written + 1 < count_.min || at_most >= count_.max) return b.choice(std::move(options));
    for (const OtherMembers& kind : others_) {
      const auto is_failed = [&](int rival) {
        return kind.slot.always_fails(rival) || written >= rivals_[rival].count.max;
      };
      if (!std::ranges::all_of(progress.standing, is_failed)) continue;
      options.push_back(b.sequence({rules_.after(written, kind.member, goal_.notation), more_others(at_most + 1)}));
    }
    return b.choice(std::move(options));
  }

  Expr more_others(int given) {
    const auto [entry, is_new] = more_others_.try_emplace(count_.max == kUnbounded ? 0 : given);
    if (is_new)
      entry->second = rules_.builder.rule(rules_.further(any_other_, {.max = count_.max}, given, goal_.notation));
    return entry->second;
  }

  SchemaRules& rules_;
  SchemaDocument& document_;
  Goal goal_;
  Bounds count_;
  std::vector<std::string> names_;
  std::vector<Member> members_;  // one for each name
  std::vector<RivalFacts> rivals_;
  std::vector<OtherMembers> others_;
  Expr any_other_;
  std::map<int, Expr> more_others_;
  int counted_ = 1;
  bool may_be_empty_ = false;
  RuleTable<Progress> table_;
};

}  // namespace

Expr object_rule(SchemaRules& rules, const Goal& goal) {
  const Bounds count = bounds_of(goal.schemas, &Schema::member_count);
  return count.min > count.max ? rules.builder.nothing() : ObjectRules(rules, goal).build();
}

}  // namespace quern::grammar
