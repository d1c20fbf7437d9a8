// Declares and reads a command's flags. The parser library stays in flags.cpp, since it is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
  void add(std::string_view spelling, std::string help, int& target, int least = std::numeric_limits<int>::min());
  // The first use replaces what `target` holds and later ones add to it. See `to_integers`.
  void add(std::string_view spelling, std::string help, std::vector<int>& target, int least);

  // A flag without a value.
  template <class T, class Value = bool>
  void set(std::string_view spelling, std::string help, T& target, Value value = true) {
    add(spelling, std::move(help), [&target, value](const std::string&) { target = value; });
  }
  void ignore(std::string_view spelling);

  // Takes one word that is not a flag.
  void operand(std::string& target) { operand_ = &target; }
  // Takes all of them.
  void operands(std::vector<std::string>& target) { operands_ = &target; }

  // For -h, prints the help and ends the process.
  void parse(Arguments arguments) const;

 private:
  struct Flag {
    std::vector<std::string> names;
    std::string spelling;
    std::string value;
    std::string heading;
    std::string help;
    Handler handler;
  };

  const Flag* find(std::string_view name) const;
  std::vector<std::string> translate(Arguments arguments) const;
  std::string help() const;

  std::string usage_;
  std::string summary_;
  std::string heading_ = "Flags";
  std::vector<Flag> flags_;
  std::string* operand_ = nullptr;
  std::vector<std::string>* operands_ = nullptr;
};

}  // namespace quern::cli
