// Declares and reads a command's flags. No parser library reads names such as `-hf`, with one dash and several letters.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags/environment.h"

namespace quern::cli {

using Arguments = std::span<const char* const>;

// `spelling` lists a flag's names and then its value's, as help shows them: "-ub, --ubatch-size N". A name may have one
// dash and several letters, as llama.cpp's do. Handlers run in the order of the command line, once for each use.
class Flags {
 public:
  using Handler = std::function<void(const std::string&)>;

  // `usage` is the whole first line of the help, such as "quern info [flags]".
  Flags(std::string usage, std::string summary) : usage_(std::move(usage)), summary_(std::move(summary)) {}

  // Later flags stand under this heading in the help. With an empty one they are left out of it.
  void heading(std::string text) { heading_ = std::move(text); }

  // The value is required if `spelling` names one. If it reads "[a|b]", the next word is taken only if it is listed.
  // An Error from `handler` gets the flag's name put in front.
  void add(std::string_view spelling, std::string help, Handler handler);
  void add(std::string_view spelling, std::string help, std::string& target);
  void add(std::string_view spelling, std::string help, float& target);
  void add(std::string_view spelling, std::string help, int& target, int min = std::numeric_limits<int>::min());
  // The first use replaces what `target` holds and later ones add to it. See `to_integers`.
  void add(std::string_view spelling, std::string help, std::vector<int>& target, int min);

  // A flag without a value.
  template <class T, class Value = bool>
  void set(std::string_view spelling, std::string help, T& target, Value value = true) {
    add(spelling, std::move(help), [&target, value](const std::string&) { target = value; });
  }
  // For a flag of llama.cpp's that can change no result here.
  void ignore(std::string_view spelling);
  // For one from which a user might expect more. `reason` completes "has no effect, since ...".
  void ignore_with_warning(std::string_view spelling, std::string reason);
  // The flag added last keeps one value, so giving it two gets a warning. Flags with a string for a target do already.
  void keeps_one_value() { flags_.back().one_value = true; }

  // Makes `parse` begin with llama.cpp's variables. It fails for one that matters and that no flag honours.
  void read_environment(VariableScope scope) { scope_ = std::max(scope_, scope); }

  // Takes one word that is not a flag.
  void operand(std::string& target) { operand_ = &target; }
  // Takes all of them.
  void operands(std::vector<std::string>& target) { operands_ = &target; }

  // For -h, prints the help and ends the process. Gives the first name of each flag that was used.
  std::set<std::string> parse(Arguments arguments) const;
  // Applies a line of a settings file, unless its flag is among `given`. `key` is a flag's name without dashes, or its
  // variable's.
  void apply_setting(const std::string& key, const std::string& value, const std::set<std::string>& given) const;

 private:
  struct Flag {
    std::vector<std::string> names;
    std::string spelling;
    std::string value;
    std::string heading;
    std::string help;
    Handler handler;
    bool one_value = false;
  };
  // The flags on a command line, each with its last value.
  using Given = std::map<const Flag*, std::string>;
  struct CommandLine {
    std::vector<std::pair<const Flag*, std::string>> uses;  // in order
    Given given;
    std::vector<std::string> operands;
  };

  const Flag* find(std::string_view name) const;
  CommandLine read(Arguments arguments) const;
  bool apply(const Variable& variable, const Given& given) const;
  void apply_environment(const Given& given) const;
  std::string help() const;

  std::string usage_;
  std::string summary_;
  std::string heading_ = "Flags";
  std::vector<Flag> flags_;
  VariableScope scope_ = VariableScope::kNothing;
  std::string* operand_ = nullptr;
  std::vector<std::string>* operands_ = nullptr;
};

}  // namespace quern::cli
