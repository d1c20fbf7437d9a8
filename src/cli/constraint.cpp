#include "cli/constraint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/schema_document.h"
#include "text/json_size.h"

namespace quern::cli {
namespace {

nlohmann::ordered_json parse_schema(const std::string& text) {
  using Json = nlohmann::ordered_json;
  if (measure_json(text, grammar::kMaxJsonDepth).too_deep)
    fail("the schema is nested deeper than the limit of {}", grammar::kMaxJsonDepth);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    fail("the schema is not valid JSON: {}", error.what());
  }
}

}  // namespace

void ConstraintFlags::add_to(Flags& flags) {
  grammar.add_to(flags, "--grammar GBNF", "--grammar-file FILE", "a grammar for replies");
  schema.add_to(flags, "-j, --json-schema JSON", "-jf, --json-schema-file FILE", "a JSON schema for replies");
}

std::optional<Grammar> ConstraintFlags::read() const {
  constexpr Escapes kAsWritten = {.asked = false};  // both languages have escapes of their own
  const std::optional<std::string> gbnf = grammar.read(kAsWritten);
  const std::optional<std::string> json = schema.read(kAsWritten);
  if (gbnf && json) fail("give a grammar or a JSON schema, not both");
  if (gbnf) return Grammar::from_gbnf(*gbnf);
  if (json) return grammar_from_schema(parse_schema(*json));
  return std::nullopt;
}

void constrain(Request& request, const Constraint& constraint, int logit_count) {
  request.choose = [matcher = std::make_shared<GrammarMatcher>(constraint.grammar, constraint.vocabulary),
                    sampler = Sampler(request.sampling, logit_count), history = request.prompt,
                    masked = std::vector<float>()](std::span<const float> logits) mutable {
    masked.assign(logits.begin(), logits.end());
    matcher->mask(masked);
    history.push_back(sampler.sample(masked, history));
    matcher->accept(history.back());
    return history.back();
  };
}

}  // namespace quern::cli
