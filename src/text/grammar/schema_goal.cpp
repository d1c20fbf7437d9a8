#include "text/grammar/schema_goal.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

namespace quern::grammar {
namespace {

using Kind = Choice::Kind;
using Parts = std::span<Schema* const>;

Choice* next_choice(SchemaDocument& document, const AllOf& schemas, const std::vector<const Choice*>& settled) {
  for (const Schema* schema : schemas) {
    for (Choice* choice : schema->choices) {
      document.spend(1 + settled.size() / 16);
      if (std::ranges::count(settled, choice) == 0) return choice;
    }
  }
  return nullptr;
}

Goal with_parts(SchemaDocument& document, Goal goal, Parts parts) {
  document.spend(weight_of(goal));
  for (const Schema* part : parts) document.add(goal.schemas, *part);
  return goal;
}

Rival with_parts(SchemaDocument& document, Rival rival, Parts parts) {
  document.spend(4 + rival.schemas.size() + rival.settled.size());
  for (const Schema* part : parts) document.add(rival.schemas, *part);
  return rival;
}

bool is_possible(SchemaDocument& document, const Goal& goal) {
  return possible_types(document, goal.schemas, wanted_types(goal)) != 0;
}

// Returns false if no value of the goal can fail the part.
bool add_rival(SchemaDocument& document, Goal& goal, Choice& choice, const Schema& part) {
  Rival rival = {document.flatten(part)};
  if (are_apart(document, goal.schemas, rival.schemas, goal.types)) return true;
  // {"not": {}} is a usual way to allow nothing.
  choice.contested |= choice.kind == Kind::kOne || !rival.schemas.empty();
  if (implies(document, goal.schemas, rival.schemas)) return false;
  goal.rivals.push_back(std::move(rival));
  return true;
}

std::vector<Goal> split_own(SchemaDocument& document, Goal goal, Choice& choice) {
  goal.settled.push_back(&choice);
  std::vector<Goal> goals;
  const auto add_option = [&](Parts holding, std::initializer_list<Parts> failing) {
    Goal option = with_parts(document, goal, holding);
    if (listed_values(option.schemas) == nullptr) {
      if (!is_possible(document, option)) return;
      for (const Parts parts : failing) {
        for (const Schema* part : parts) {
          if (!add_rival(document, option, choice, *part)) return;
        }
      }
    }
    goals.push_back(std::move(option));
  };
  const Parts parts = choice.parts;
  if (choice.kind == Kind::kNone) {
    add_option({}, {parts});
  } else if (choice.kind == Kind::kIf) {
    add_option(parts.first(2), {});
    add_option(parts.last(1), {parts.first(1)});
  } else {
    for (size_t i = 0; i < parts.size(); ++i) {
      const Parts others = choice.kind == Kind::kOne ? parts : parts.subspan(i, 1);
      const size_t own = choice.kind == Kind::kOne ? i : 0;
      add_option(parts.subspan(i, 1), {others.first(own), others.subspan(own + 1)});
    }
  }
  return goals;
}

// A rival with options becomes a rival for each. One that rules something out can also be failed by being that thing,
// which gives a further goal.
std::vector<Goal> split_rivals(SchemaDocument& document, Goal goal) {
  goal.types = wanted_types(goal);
  std::vector<Rival> open = std::exchange(goal.rivals, {});
  std::vector<Goal> goals;
  const auto add_goal_with = [&](Parts holding) {
    Goal other = goal;
    other.rivals.insert(other.rivals.end(), open.begin(), open.end());
    other = with_parts(document, std::move(other), holding);
    if (is_possible(document, other)) goals.push_back(std::move(other));
  };
  while (!open.empty()) {
    Rival rival = std::move(open.back());
    open.pop_back();
    if (are_apart(document, goal.schemas, rival.schemas, goal.types)) continue;
    if (implies(document, goal.schemas, rival.schemas)) return goals;
    const Choice* choice = next_choice(document, rival.schemas, rival.settled);
    if (choice == nullptr) {
      goal.rivals.push_back(std::move(rival));
      continue;
    }
    rival.settled.push_back(choice);
    const Parts parts = choice->parts;
    if (choice->kind == Kind::kNone) {
      for (size_t i = 0; i < parts.size(); ++i) add_goal_with(parts.subspan(i, 1));
      open.push_back(std::move(rival));
    } else if (choice->kind == Kind::kIf) {
      open.push_back(with_parts(document, rival, parts.first(2)));
      add_goal_with(parts.first(1));
      open.push_back(with_parts(document, rival, parts.last(1)));
    } else {
      for (size_t i = 0; i < parts.size(); ++i) open.push_back(with_parts(document, rival, parts.subspan(i, 1)));
    }
  }
  goals.push_back(std::move(goal));
  return goals;
}

}  // namespace

size_t weight_of(const Goal& goal) {
  size_t weight = 10 + goal.schemas.size() + goal.settled.size();
  for (const Rival& rival : goal.rivals) weight += 4 + rival.schemas.size() + rival.settled.size();
  return weight;
}

Types wanted_types(const Goal& goal) {
  const Types types = goal.types & allowed_types(goal.schemas);
  if (first_with(goal.schemas, &Schema::typed) != nullptr) return types;
  Types implied = 0;
  for (const Schema* schema : goal.schemas) implied |= schema->implied;
  return (types & implied) != 0 ? types & implied : types;
}

std::optional<std::vector<Goal>> split(SchemaDocument& document, const Goal& goal) {
  if (Choice* choice = next_choice(document, goal.schemas, goal.settled)) return split_own(document, goal, *choice);
  for (const Rival& rival : goal.rivals) {
    if (next_choice(document, rival.schemas, rival.settled) != nullptr) return split_rivals(document, goal);
  }
  return std::nullopt;
}

bool all_plain_goals(SchemaDocument& document, const Goal& goal, const std::function<bool(const Goal&)>& test) {
  for (std::vector<Goal> open = {goal}; !open.empty();) {
    const Goal next = std::move(open.back());
    open.pop_back();
    if (const auto goals = listed_values(next.schemas) != nullptr ? std::nullopt : split(document, next)) {
      open.insert(open.end(), goals->rbegin(), goals->rend());
    } else if (!test(next)) {
      return false;
    }
  }
  return true;
}

Goal for_types(SchemaDocument& document, const Goal& goal, Types types) {
  Goal result = {goal.schemas, goal.notation, types};
  for (const Rival& rival : goal.rivals) {
    if (!are_apart(document, goal.schemas, rival.schemas, types)) result.rivals.push_back(rival);
  }
  return result;
}

Values valid_values(SchemaDocument& document, const Goal& goal, const Values& candidates) {
  document.spend(candidates.size() / 4);
  Values valid;
  for (const Json* value : candidates) {
    const auto takes_it = [&](const Rival& rival) {
      return accepts(document, rival.schemas, *value, Leaning::kLoosest);
    };
    if ((goal.types & type_of(*value)) != 0 && accepts(document, goal.schemas, *value, Leaning::kStrictest) &&
        std::ranges::none_of(goal.rivals, takes_it)) {
      valid.push_back(value);
    }
  }
  return valid;
}

Values constants_of(Types types) {
  static const Json constants = {nullptr, true, false};
  Values values;
  for (const Json& constant : constants) {
    if ((types & type_of(constant)) != 0) values.push_back(&constant);
  }
  return values;
}

}  // namespace quern::grammar
