#include "text/chat/reply_grammar.h"

#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "text/chat/call_markers.h"
#include "text/grammar/schema_compiler.h"

namespace quern::chat {
namespace {

using grammar::CharSet;
using grammar::Expr;
using grammar::Json;
using grammar::Notation;

constexpr int kMaxGap = 4;  // white space after the reasoning

bool demands_call(const PromptOptions& options) {
  return options.tool_choice == ToolChoice::kRequired || options.tool_choice == ToolChoice::kNamed;
}

class ReplyGrammar {
 public:
  ReplyGrammar(const ReplyFormat& format, const PromptOptions& options, const TemplateTraits& traits,
               const Tokenizer& tokenizer)
      : format_(format),
        options_(options),
        traits_(traits),
        tokenizer_(tokenizer),
        speller_(b_, marker(grammar::kGemmaQuote)) {}

  Grammar build(bool may_open_reasoning) && {
    std::vector<Expr> answers;
    if (format_.tools) answers.push_back(calls());
    if (!demands_call(options_)) answers.push_back(b_.include(*options_.content_grammar));
    const Expr answer = b_.rule(b_.choice(std::move(answers)));

    const Expr reasoned =
        b_.sequence({b_.automaton(grammar::text_without(format_.reasoning_end)), marker(format_.reasoning_end),
                     b_.repeat(b_.chars(CharSet::of(" \n")), {.max = kMaxGap}), answer});
    Expr reply = format_.starts_in_reasoning ? reasoned : answer;
    if (may_open_reasoning) reply = b_.choice({answer, b_.sequence({marker(format_.reasoning_start), reasoned})});
    const Expr root = b_.rule(reply, "the parameters of the chosen tools");
    return std::move(b_).finish(root);
  }

 private:
  // A text that may begin with a control token, which no bytes can match.
  Expr marker(std::string_view text) {
    const std::string_view head = text.substr(0, text.find_first_of(">]") + 1);
    const std::optional<Token> token = tokenizer_.find(head);
    if (!token || !tokenizer_.piece(*token).empty()) return b_.text(text);
    return b_.sequence({b_.token({.id = *token}), b_.text(text.substr(head.size()))});
  }

  Expr arguments(const Json& function, size_t index, Notation notation) {
    static const Json none = {{"properties", Json::object()}};
    static const Json any = Json::object();
    const Json* schema = grammar::find_member(function, "parameters");
    if (schema == nullptr || schema->is_null() || schema->empty()) schema = &none;
    // Where calls are the model's own choice, their arguments are too.
    if (!demands_call(options_)) schema = &any;
    const std::string path = fmt::format("tools[{}].function.parameters", index);
    return with_field(path,
                      [&] { return grammar::compile_schema(b_, speller_, *schema, notation, grammar::kObject, path); });
  }

  Expr mistral_id() { return b_.repeat(b_.chars(CharSet({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}})), {9, 9}); }

  // One call, without the markers around it.
  Expr call(const std::string& name, const Json& function, size_t index) {
    const auto around = [&](const std::string& before, Notation notation, std::string_view after) {
      return b_.sequence({b_.text(before), arguments(function, index, notation), b_.text(after)});
    };
    const auto as_json = [&](std::string_view key, std::string_view after) {
      return around(fmt::format(R"({{"name": {}, "{}": )", to_text(name), key), Notation::kJson, after);
    };
    switch (format_.calls) {
      case CallSyntax::kQwenXml:
        return around(fmt::format("{}{}>\n", kFunctionStart, name), Notation::kXmlArguments, kFunctionEnd);
      case CallSyntax::kLfm2: return around(name + "(", Notation::kPythonArguments, ")");
      case CallSyntax::kGemma4: return around(std::string(kGemmaCall) + name, Notation::kGemma, "");
      case CallSyntax::kLlama3: return as_json("parameters", "}");
      case CallSyntax::kMistral: break;
      default: return as_json("arguments", "}");
    }
    if (traits_.mistral_form == MistralForm::kArray) {
      const Expr id = b_.sequence({b_.text(R"(, "id": ")"), mistral_id(), b_.text("\"")});
      return b_.sequence({as_json("arguments", ""), b_.optional(id), b_.text("}")});
    }
    const bool has_id = traits_.mistral_form == MistralForm::kIdAndArguments;
    return b_.sequence({b_.text(name), has_id ? b_.sequence({marker(kMistralId), mistral_id()}) : b_.empty(),
                        marker(kMistralArguments), arguments(function, index, Notation::kJson)});
  }

  Expr calls() {
    std::vector<Expr> options;
    for (size_t index = 0; index < format_.tools->size(); ++index) {
      const Json& function = (*format_.tools)[index].at("function");
      const auto& name = function.at("name").get_ref<const std::string&>();
      if (options_.tool_choice != ToolChoice::kNamed || name == options_.tool_name)
        options.push_back(call(name, function, index));
    }
    const Expr one = b_.rule(b_.choice(std::move(options)));
    const bool parallel = options_.parallel_calls && options_.tool_choice != ToolChoice::kNamed;
    const auto several = [&](Expr item, std::string_view separator) {
      return parallel ? b_.sequence({item, b_.repeat(b_.sequence({b_.text(separator), item}))}) : item;
    };
    const Expr start = marker(call_markers(format_.calls).start);
    const Expr end = marker(call_markers(format_.calls).end);
    const bool is_list = format_.calls == CallSyntax::kLfm2 ||
                         (format_.calls == CallSyntax::kMistral && traits_.mistral_form == MistralForm::kArray);
    if (is_list) return b_.sequence({start, b_.text("["), several(one, ", "), b_.text("]"), end});
    switch (format_.calls) {
      case CallSyntax::kLlama3: return b_.sequence({b_.optional(start), one});
      case CallSyntax::kQwenJson:
      case CallSyntax::kQwenXml: return several(b_.sequence({start, b_.text("\n"), one, b_.text("\n"), end}), "\n");
      default: return several(b_.sequence({start, one, end}), "");
    }
  }

  const ReplyFormat& format_;
  const PromptOptions& options_;
  const TemplateTraits& traits_;
  const Tokenizer& tokenizer_;
  grammar::Builder b_;
  grammar::Speller speller_;
};

}  // namespace

std::optional<Grammar> reply_grammar(const ReplyFormat& format, const PromptOptions& options,
                                     const TemplateTraits& traits, const Tokenizer& tokenizer,
                                     bool may_open_reasoning) {
  if (!demands_call(options) && !options.content_grammar) return std::nullopt;
  return ReplyGrammar(format, options, traits, tokenizer).build(may_open_reasoning);
}

}  // namespace quern::chat
