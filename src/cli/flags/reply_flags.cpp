#include "cli/flags/reply_flags.h"

#include <nlohmann/json.hpp>

#include "base/json_parse.h"
#include "cli/flags/values.h"
#include "text/chat/messages.h"
#include "text/grammar/json_schema.h"

namespace quern::cli {
namespace {

constexpr Escapes kAsWritten = {.asked = false};  // JSON and GBNF have escapes of their own

}  // namespace

void GrammarFlags::add_to(Flags& flags) {
  grammar.add_to(flags, "--grammar GBNF", "--grammar-file FILE", "a grammar for replies");
  schema.add_to(flags, "-j, --json-schema JSON", "-jf, --json-schema-file FILE", "a JSON schema for replies");
}

std::optional<Grammar> GrammarFlags::read() const {
  const std::optional<std::string> gbnf = grammar.read(kAsWritten);
  const std::optional<std::string> json = schema.read(kAsWritten);
  if (gbnf && json) fail("give a grammar or a JSON schema, not both");
  if (gbnf) return Grammar::from_gbnf(*gbnf);
  if (json) return grammar_from_schema(parse_json(*json, "the schema"));
  return std::nullopt;
}

void ToolFlags::add_to(Flags& flags) {
  tools.add_to(flags, "--tools JSON", "--tools-file FILE", "an array of OpenAI-style tools");
  flags.add("--tool-choice CHOICE", "auto (default), none, required or a tool's name", choice);
}

nlohmann::ordered_json ToolFlags::read() const {
  auto list = parse_json(tools.read(kAsWritten).value_or("null"), "tools");
  if (!list.is_null()) chat::check_tools(list);
  return list;
}

void add_pooling_flag(Flags& flags, std::optional<Pooling>& pooling) {
  flags.add("--pooling TYPE", "of embeddings: mean, cls or last (default: the model's, or mean)",
            [&pooling](const std::string& text) {
              // llama.cpp needs `rank` to use a reranker's head, which here the model's file decides.
              if (text != "rank") pooling = pooling_named(one_of(text, {"mean", "cls", "last"}));
            });
}

}  // namespace quern::cli
