// Flags for the form of a reply: grammars, tools and embeddings.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "cli/flags/prompt_flags.h"
#include "runtime/pooling.h"
#include "text/grammar/grammar.h"

namespace quern::cli {

struct GrammarFlags {
  TextFlags grammar;
  TextFlags schema;

  void add_to(Flags& flags);
  // Nothing if no flag was given.
  std::optional<Grammar> read() const;
};

struct ToolFlags {
  TextFlags tools;
  std::string choice = "auto";

  void add_to(Flags& flags);
  // Null if no flag was given.
  nlohmann::ordered_json read() const;
};

void add_pooling_flag(Flags& flags, std::optional<Pooling>& pooling);

}  // namespace quern::cli
