// The environment variables through which llama.cpp takes its flags.
#pragma once

#include <string>
#include <vector>

namespace quern::cli {

// What a command does, and so which variables are meant for it. Each includes those before it.
enum class VariableScope { kNothing, kModel, kReplies, kServer };

struct Variable {
  std::string name;
  std::string value;
  std::string flag;                 // that it stands for, without dashes
  bool negated = false;             // as in LLAMA_ARG_NO_UI, which turns a switch off whatever its value
  bool harmless = false;            // if no flag honours it, since it changes neither a reply nor who has access
  std::vector<std::string> rivals;  // other flags that override it
};

// The flag, without dashes, that a key of a settings file stands for: ctx-size for LLAMA_ARG_CTX_SIZE or Ctx_Size.
std::string flag_of_setting(std::string_view key);

// Those that are set, in the order in which they apply.
std::vector<Variable> variables_for(VariableScope scope);

}  // namespace quern::cli
