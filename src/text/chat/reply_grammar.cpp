#include "text/chat/reply_grammar.h"

#include <map>
#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "text/chat/dialect.h"
#include "text/chat/markers.h"
#include "text/grammar/json_values.h"
#include "text/grammar/schema_compiler.h"

namespace quern::chat {
namespace {

using grammar::CharSet;
using grammar::Expr;
using grammar::Json;
using grammar::Notation;

constexpr int kMaxGap = 4;  // white space after the reasoning or a call

Notation notation_of(ArgumentSyntax syntax) {
  switch (syntax) {
    case ArgumentSyntax::kPython: return Notation::kPythonArguments;
    case ArgumentSyntax::kGemma: return Notation::kGemma;
    case ArgumentSyntax::kTags: return Notation::kXmlArguments;
    default: return Notation::kJson;
  }
}

class ReplyGrammar {
 public:
  // Schemas that are not strict are followed only if there is an `unenforced`.
  ReplyGrammar(const ReplyFormat& format, const PromptOptions& options, IdForm ids, const Tokenizer& tokenizer,
               Unenforced* unenforced)
      : format_(format),
        dialect_(*format.dialect),
        syntax_(dialect_.calls),
        options_(options),
        ids_(ids),
        tokenizer_(tokenizer),
        speller_(b_, plain(grammar::kGemmaQuote)) {
    if (!format.tools) return;
    if (syntax_.arguments == ArgumentSyntax::kTags) spell_tags();
    add_tools(unenforced);
    after_first_call_ = after_first_call();
  }

  Grammar whole_reply(bool may_open_reasoning) && {
    std::vector<Expr> answers;
    if (format_.tools) {
      std::vector<Expr> heads;
      heads.reserve(syntax_.heads.size());
      for (const std::string& head : syntax_.heads) heads.push_back(loosely_spaced(head, call(trim_start(head))));
      // Some models write content that is empty first.
      const Expr lead = b_.sequence({any_of(dialect_.content_starts), any_of(dialect_.content_ends)});
      answers.push_back(b_.sequence({lead, b_.choice(std::move(heads)), after_first_call_}));
    }
    if (!options_.demands_call()) {
      answers.push_back(b_.sequence(
          {any_of(dialect_.content_starts), b_.include(*options_.content_grammar), any_of(dialect_.content_ends)}));
    }
    const Expr answer = b_.rule(b_.choice(std::move(answers)));

    const std::string_view end = trim(dialect_.reasoning_end);
    const Expr reasoned = b_.sequence({b_.automaton(grammar::text_without(end)), plain(end), gap(), answer});
    Expr reply = format_.starts_in_reasoning ? reasoned : answer;
    if (may_open_reasoning) {
      const Expr start = loosely_spaced(dialect_.reasoning_start, plain(trim(dialect_.reasoning_start)));
      reply = b_.choice({answer, b_.sequence({start, reasoned})});
    }
    return finish(reply);
  }

  Grammar opened_calls() && {
    std::vector<Expr> openings;
    for (const Opener& opener : syntax_.openers) {
      for (const std::string& head : syntax_.heads) {
        if (!trim_start(head).starts_with(opener.marker)) continue;
        const std::string_view rest = trim_start(head).substr(opener.marker.size());
        if (!opener.needs_tool) {
          openings.push_back(b_.sequence({b_.text(opening_key(opener.marker)), call(rest)}));
          continue;
        }
        for (const auto& [name, arguments] : tools_)
          openings.push_back(b_.sequence({b_.text(opening_key(opener.marker, name)), filled(rest, name), arguments}));
      }
    }
    return finish(b_.sequence({b_.choice(std::move(openings)), after_first_call_}));
  }

 private:
  Grammar finish(Expr reply) {
    const Expr root = b_.rule(reply, "the parameters of the chosen tools");
    return std::move(b_).finish(root);
  }

  // A text that may hold control tokens, which no bytes can match.
  Expr plain(std::string_view text) {
    if (const auto known = plain_.find(text); known != plain_.end()) return known->second;
    std::vector<Expr> parts;
    std::string_view rest = text;
    for (const Token token : tokenizer_.encode(text, {.add_special = false})) {
      const std::string_view piece = tokenizer_.piece(token, true);
      const size_t at = rest.find(piece);
      if (!tokenizer_.piece(token).empty() || at == std::string_view::npos) continue;
      parts.insert(parts.end(), {b_.text(rest.substr(0, at)), b_.token({.id = token})});
      rest.remove_prefix(at + piece.size());
    }
    parts.push_back(b_.text(rest));
    return plain_.emplace(text, b_.sequence(std::move(parts))).first->second;
  }

  Expr hole(char kind, std::string_view name) {
    if (kind == kNameHole) return b_.text(name);
    if (kind == kNumberHole) return b_.repeat(b_.chars({'0', '9'}), {1, 4});
    const CharSet letters({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}});
    return ids_ == IdForm::kShort ? b_.repeat(b_.chars(letters), {9, 9})
                                  : b_.repeat(b_.chars(letters | CharSet::of("_-")), {1, 48});
  }

  Expr filled(std::string_view marker, std::string_view name = {}) {
    std::vector<Expr> parts;
    for (size_t at = marker.find_first_of(kHoles); at != std::string_view::npos; at = marker.find_first_of(kHoles)) {
      parts.insert(parts.end(), {plain(marker.substr(0, at)), hole(marker[at], name)});
      marker.remove_prefix(at + 1);
    }
    parts.push_back(plain(marker));
    return b_.sequence(std::move(parts));
  }

  Expr gap() { return b_.repeat(b_.chars(CharSet::of(" \n")), {.max = kMaxGap}); }

  // `rest` after the white space that the marker starts with, which may be left out.
  Expr loosely_spaced(std::string_view marker, Expr rest) {
    return b_.sequence({b_.optional(b_.text(leading_space(marker))), rest});
  }

  // One of the markers, or none.
  Expr any_of(const std::vector<std::string>& markers) {
    std::vector<Expr> options = {b_.empty()};
    for (const std::string& marker : markers) options.push_back(loosely_spaced(marker, plain(trim_start(marker))));
    return b_.choice(std::move(options));
  }

  void spell_tags() {
    const ParameterTags& tags = syntax_.tags;
    std::vector<Expr> middles;
    middles.reserve(tags.middles.size());
    for (const std::string& middle : tags.middles) middles.push_back(plain(middle));
    speller_.set_tags({.start = plain(tags.start),
                       .middle = b_.rule(b_.choice(std::move(middles))),
                       .end = loosely_spaced(tags.end, plain(trim_start(tags.end))),
                       .separator = b_.text(tags.separator),
                       .after_key = tags.middles[0][0],
                       .closer = std::string(trim(tags.end))});
  }

  void add_tools(Unenforced* unenforced) {
    static const Json none = {{"properties", Json::object()}};
    static const Json any = Json::object();
    for (size_t index = 0; index < format_.tools->size(); ++index) {
      const Json& function = (*format_.tools)[index].at("function");
      const auto& name = function.at("name").get_ref<const std::string&>();
      if (options_.tool_choice == ToolChoice::kNamed && name != options_.tool_name) continue;
      const bool strict = Field(&function)["strict"].flag_or(false);
      const Json* schema = grammar::find_member(function, "parameters");
      if (schema == nullptr || schema->is_null() || schema->empty()) schema = &none;
      if (!strict && unenforced == nullptr) schema = &any;
      const std::string path = fmt::format("tools[{}].function.parameters", index);
      // A model that began with a later argument would lose the earlier ones.
      speller_.set_member_order(strict || options_.demands_call() ? grammar::MemberOrder::kListed
                                                                  : grammar::MemberOrder::kAny);
      Expr arguments = with_field(path, [&] {
        return grammar::compile_schema(b_, speller_, *schema, notation_of(syntax_.arguments), grammar::kObject, path,
                                       strict ? nullptr : unenforced);
      });
      if (syntax_.arguments == ArgumentSyntax::kPython)
        arguments = b_.sequence({b_.text("("), arguments, b_.text(")")});
      tools_.emplace_back(name, arguments);
    }
  }

  // The end of a head that still holds the name, and the arguments of the tool that it names.
  Expr call(std::string_view head) {
    const std::string_view named = head.substr(head.find(kNameHole));
    const auto [entry, is_new] = calls_.try_emplace(named);
    if (is_new) {
      std::vector<Expr> options;
      options.reserve(tools_.size());
      for (const auto& [name, arguments] : tools_) options.push_back(b_.sequence({filled(named, name), arguments}));
      entry->second = b_.rule(b_.choice(std::move(options)));
    }
    return b_.sequence({filled(head.substr(0, head.size() - named.size())), entry->second});
  }

  // Nothing but further calls may follow one.
  Expr after_first_call() {
    const Expr tail = filled(syntax_.tail);
    const auto after_gap = [&](std::string_view marker, Expr rest) {
      return b_.sequence({b_.choice({b_.text(leading_space(marker)), gap()}), rest});
    };
    const bool parallel =
        options_.parallel_calls && options_.tool_choice != ToolChoice::kNamed && !syntax_.next.empty();
    const Expr further =
        parallel ? b_.repeat(b_.sequence({after_gap(syntax_.next, call(trim_start(syntax_.next))), tail})) : b_.empty();
    const Expr close = syntax_.close.empty() ? b_.empty() : after_gap(syntax_.close, filled(trim_start(syntax_.close)));
    return b_.rule(b_.sequence({tail, further, close, any_of(dialect_.content_ends), gap()}));
  }

  const ReplyFormat& format_;
  const Dialect& dialect_;
  const CallSyntax& syntax_;
  const PromptOptions& options_;
  IdForm ids_;
  const Tokenizer& tokenizer_;
  std::map<std::string, Expr, std::less<>> plain_;
  grammar::Builder b_;
  grammar::Speller speller_;
  std::vector<std::pair<std::string_view, Expr>> tools_;  // names and arguments
  std::map<std::string_view, Expr> calls_;
  Expr after_first_call_{};
};

}  // namespace

void add_reply_grammar(ChatPrompt& prompt, const PromptOptions& options, IdForm ids, const Tokenizer& tokenizer,
                       bool may_open_reasoning) {
  const bool whole = options.binds_reply();
  if (!whole && !prompt.format.tools) return;
  const auto build = [&](Unenforced* unenforced) {
    ReplyGrammar grammar(prompt.format, options, ids, tokenizer, unenforced);
    return whole ? std::move(grammar).whole_reply(may_open_reasoning) : std::move(grammar).opened_calls();
  };
  std::optional<Grammar>& target = whole ? prompt.grammar : prompt.rules.calls;
  try {
    target = build(&prompt.notes);
  } catch (const Error& error) {
    // Schemas that each fit may be too large together. If the fault lies elsewhere, this throws it again.
    target = build(nullptr);
    prompt.notes.push_back(fmt::format("only strict tools have their schemas enforced: {}", error.what()));
  }
}

}  // namespace quern::chat
