#include "text/chat/template_traits.h"

#include <algorithm>

#include "text/chat/call_learner.h"
#include "text/chat/known_dialects.h"
#include "text/chat/markers.h"
#include "text/chat/openers.h"
#include "text/chat/sample_turns.h"
#include "text/chat/section_learner.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;
using namespace sample;

Probe plain() { return {.tools = false, .generation_prompt = true}; }

// Fills in the dialect's calls where the template does not teach them, and says what is left to Quern.
void find_tool_traits(const Prober& prober, const Tokenizer& tokenizer, Dialect& dialect, TemplateTraits& traits) {
  const std::string offer = prober.render("u", {.generation_prompt = true});
  const std::string history = prober.reply("uct", {.generation_prompt = true});
  traits.shows_tools = has(offer, kTool);
  traits.shows_calls = !dialect.calls.heads.empty();
  traits.shows_parallel_calls = !traits.shows_calls || has(prober.reply("uC"), kOtherValue);
  traits.shows_text_with_calls = !traits.shows_calls || has(prober.reply("uK"), kValue);
  traits.shows_results = has(history, kResult);
  if (traits.shows_calls) return;

  // Calls that cannot be read must not be taught.
  const bool is_strange = has(history, kValue);
  dialect.calls = is_strange ? commonest_calls() : guess_calls(offer, tokenizer);
  if (dialect.calls.heads == commonest_calls().heads) {
    traits.shows_tools = traits.shows_tools && !is_strange && has(offer, "<tool_call>");
    traits.shows_results = traits.shows_results && traits.shows_tools;
  }
}

Dialect learn_dialect(const Prober& prober, const Tokenizer& tokenizer, TemplateTraits& traits) {
  const SampleTurns turns(prober, tokenizer);
  Dialect dialect;
  SectionLearner sections(turns, dialect);
  traits.reasons = sections.learn_reasoning();
  if (!traits.reasons) {
    const std::string prompts = prober.render("ua", plain()) + prober.render("u", {.generation_prompt = true}) +
                                prober.render("u", {.generation_prompt = true, .thinking = false});
    traits.reasons = guess_reasoning(dialect, prompts, tokenizer);
  }
  dialect.calls = learn_calls(turns).value_or(CallSyntax());
  sections.learn_content();
  if (!dialect.calls.heads.empty()) sections.learn_between_content_and_calls();
  find_tool_traits(prober, tokenizer, dialect, traits);
  add_variants(dialect);
  find_openers(dialect, tokenizer);
  return dialect;
}

std::vector<std::string> find_efforts(const Prober& prober, const Dialect& dialect) {
  const std::string usual = prober.reply("u", plain());
  std::vector<std::string> levels;
  for (const std::string_view level : {"minimal", "low", "medium", "high", "xhigh", "max"}) {
    Probe probe = plain();
    set_effort(probe.variables, level);
    const std::string prompt = prober.reply("u", probe);
    const auto ends_with = [&prompt](const std::string& marker) { return trim_end(prompt).ends_with(trim(marker)); };
    // The level may stand between the question and the generation prompt.
    const std::string ending = usual.substr(usual.size() - std::min<size_t>(usual.size(), 16));
    if (!prompt.empty() &&
        (ends_with(ending) || ends_with(dialect.reasoning_start) || ends_with(dialect.reasoning_end)))
      levels.emplace_back(level);
  }
  return levels;
}

std::vector<Token> find_turn_markers(const Prober& prober, const Tokenizer& tokenizer) {
  const auto is_marker = [&](Token token) {
    const std::string_view text = tokenizer.piece(token, true);
    const bool in_brackets =
        text.size() > 4 && ((text[0] == '<' && text.back() == '>') || (text[0] == '[' && text.back() == ']'));
    return (tokenizer.is_control(token) || in_brackets) && !tokenizer.ends_generation(token);
  };
  const std::string text = prober.render("uaU", plain());
  std::vector<Token> markers;
  for (const auto gap : {between(text, kQuestion, kAnswer), between(text, kAnswer, kFollowUp)}) {
    const std::vector<Token> tokens = tokenizer.encode(gap, {.add_special = false});
    if (const auto first = std::ranges::find_if(tokens, is_marker); first != tokens.end()) markers.push_back(*first);
  }
  return markers;
}

}  // namespace

TemplateTraits::TemplateTraits(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const Prober prober(chat_template);
  needs = prober.needs;
  shape = prober.shape;
  shows_system = has(prober.render("su", plain()), kRules);
  shows_later_system = has(between(prober.render("suaSU", plain()), kAnswer, kFollowUp), kReminder);
  needs_alternation = prober.render("uU", plain()).empty();
  needs_user_first = prober.render("aU", plain()).empty();
  dialect = std::make_shared<const Dialect>(learn_dialect(prober, tokenizer, *this));
  efforts = find_efforts(prober, *dialect);
  turn_markers = find_turn_markers(prober, tokenizer);
}

TemplateTraits TemplateTraits::plainest() const {
  TemplateTraits plainer = *this;
  plainer.shows_later_system = plainer.shows_calls = plainer.shows_results = false;
  plainer.needs_alternation = plainer.needs_user_first = plainer.shows_parallel_calls = true;
  return plainer;
}

void set_effort(Json& variables, std::string_view level) {
  for (const char* name : {"reasoning_effort", "reasoning_strength", "thinking_effort"}) {
    if (!variables.contains(name)) variables[name] = level;
  }
}

}  // namespace quern::chat
