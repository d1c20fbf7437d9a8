#include "cli/flags/flags.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "cli/console.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

bool is_listed(std::string_view word, std::string_view bracketed) {
  const auto choices = split(bracketed.substr(1, bracketed.size() - 2), '|');
  return std::ranges::find(choices, word) != choices.end();
}

}  // namespace

void Flags::add(std::string_view spelling, std::string help, Handler handler) {
  Flag flag{.spelling = std::string(spelling), .heading = heading_, .help = std::move(help)};
  flag.handler = std::move(handler);
  for (const std::string& word : split(spelling, ' ')) {
    if (word.starts_with('-')) {
      flag.names.push_back(word.substr(0, word.find(',')));
    } else {
      flag.value = word;
    }
  }
  flags_.push_back(std::move(flag));
}

void Flags::add(std::string_view spelling, std::string help, std::string& target) {
  add(spelling, std::move(help), [&target](const std::string& text) { target = text; });
  keeps_one_value();
}

void Flags::add(std::string_view spelling, std::string help, float& target) {
  add(spelling, std::move(help), [&target](const std::string& text) { target = to_real(text); });
}

void Flags::add(std::string_view spelling, std::string help, int& target, int min) {
  add(spelling, std::move(help), [&target, min](const std::string& text) { target = to_integer(text, min); });
}

void Flags::add(std::string_view spelling, std::string help, std::vector<int>& target, int min) {
  add(spelling, std::move(help), [&target, min, given = std::make_shared<std::vector<int>>()](const std::string& text) {
    for (const int value : to_integers(text, min)) given->push_back(value);
    target = *given;
  });
}

void Flags::ignore(std::string_view spelling) {
  add(spelling, "", [](const std::string&) {});
  flags_.back().heading.clear();
}

void Flags::ignore_with_warning(std::string_view spelling, std::string reason) {
  ignore(spelling);
  flags_.back().handler = [name = flags_.back().names.front(), reason = std::move(reason)](const std::string&) {
    warn(fmt::format("{} has no effect, since {}", name, reason));
  };
}

const Flags::Flag* Flags::find(std::string_view name) const {
  for (const Flag& flag : flags_) {
    if (std::ranges::find(flag.names, name) != flag.names.end()) return &flag;
  }
  return nullptr;
}

Flags::CommandLine Flags::read(Arguments arguments) const {
  CommandLine line;
  Given& given = line.given;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string word = arguments[at];
    if (!word.starts_with('-')) {
      line.operands.push_back(word);
      if (operand_ != nullptr) given.try_emplace(find("--model"), word);  // a lone operand names the model
      continue;
    }
    const size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
    std::string name = word.substr(0, equals);
    std::ranges::replace(name, '_', '-');  // llama.cpp takes --top_k too
    if (name == "-h" || name == "--help" || name == "--usage") {
      print(help());
      exit_now(0);
    }
    const Flag* flag = find(name);
    if (flag == nullptr) fail("unknown flag {}; --help lists the flags", name);
    const bool has_next = at + 1 < arguments.size();
    std::string value;
    if (flag->value.empty()) {
      if (equals != std::string::npos) fail("{} takes no value", name);
    } else if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (flag->value.starts_with('[')) {
      if (has_next && is_listed(arguments[at + 1], flag->value)) value = arguments[++at];
    } else if (has_next) {
      value = arguments[++at];
    } else {
      fail("{} needs a value: {}", name, flag->spelling);
    }
    if (flag->one_value && given.contains(flag) && given[flag] != value)
      warn(fmt::format("{} is given more than once, and only the last counts", name));
    given[flag] = value;
    line.uses.emplace_back(flag, std::move(value));
  }
  given.erase(nullptr);
  return line;
}

// Returns whether a flag honours it.
bool Flags::apply(const Variable& variable, const Given& given) const {
  const Flag* on = find("--" + variable.flag);
  const Flag* off = find("--no-" + variable.flag);
  if (on != nullptr && !on->value.empty()) {
    if (variable.negated) return false;
    const auto is_given = [&](const std::string& name) { return given.contains(find("--" + name)); };
    if (given.contains(on) || std::ranges::any_of(variable.rivals, is_given)) {
      warn(fmt::format("{} is overridden by the command line", variable.name));
    } else {
      on->handler(variable.value);
    }
    return true;
  }
  if (variable.value.empty() && !variable.negated) return true;
  if (on == nullptr && off == nullptr) return false;
  if (variable.negated || !to_switch(variable.value)) {
    if (off != nullptr) off->handler("");
    return true;
  }
  if (on != nullptr) on->handler("");
  return on != nullptr;
}

void Flags::apply_environment(const Given& given) const {
  for (const Variable& variable : variables_for(scope_)) {
    try {
      if (apply(variable, given)) continue;
    } catch (const Error& error) {
      fail("{}: {}", variable.name, error.what());
    }
    if (!variable.harmless) fail("{} is set, but Quern cannot honour it; unset it to go on without", variable.name);
    warn(fmt::format("{} has no effect here", variable.name));
  }
}

std::string Flags::help() const {
  constexpr size_t kColumn = 38;
  std::string text = fmt::format("Usage: {}\n\n{}\n", usage_, summary_);
  std::string_view heading;
  for (const Flag& flag : flags_) {
    if (flag.heading.empty()) continue;
    if (flag.heading != heading) text += fmt::format("\n{}:\n", heading = flag.heading);
    const std::string gap = flag.spelling.size() + 4 > kColumn ? "\n" + std::string(kColumn, ' ') : "";
    text += fmt::format("  {:{}}{}{}\n", flag.spelling, kColumn - 2, gap, flag.help);
  }
  return text;
}

void Flags::apply_setting(const std::string& key, const std::string& value, const std::set<std::string>& given) const {
  const std::string name = flag_of_setting(key);
  const Flag* on = find(find("--" + name) != nullptr ? "--" + name : "-" + name);
  const Flag* off = find(name.starts_with("no-") ? "--" + name.substr(3) : "--no-" + name);
  if (on == nullptr && off == nullptr) fail("there is no such flag for a model");
  if (on != nullptr && (on->heading == "Threads" || (on->heading == "General" && name != "isa")))
    return warn(fmt::format("{} is for the whole server, so it counts only on the command line", key));
  const auto is_given = [&](const Flag* flag) { return flag != nullptr && given.contains(flag->names.front()); };
  if (is_given(on) || is_given(off)) return;
  if (on != nullptr && !on->value.empty()) return on->handler(value);
  if (const Flag* chosen = to_switch(value) ? on : off) chosen->handler("");
}

std::set<std::string> Flags::parse(Arguments arguments) const {
  const auto [uses, given, operands] = read(arguments);
  apply_environment(given);
  std::set<std::string> used;
  for (const auto& [flag, value] : uses) {
    used.insert(flag->names.front());
    try {
      flag->handler(value);
    } catch (const Error& error) {
      fail("{}: {}", flag->names.front(), error.what());
    }
  }
  if (operands_ != nullptr) {
    *operands_ = operands;
    return used;
  }
  const size_t wanted = operand_ != nullptr && operand_->empty() ? 1 : 0;
  if (operands.size() > wanted) fail("unexpected argument '{}'; usage: {}", operands[wanted], usage_);
  if (!operands.empty()) *operand_ = operands[0];
  return used;
}

}  // namespace quern::cli
