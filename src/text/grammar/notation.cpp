#include "text/grammar/notation.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/pattern.h"
#include "text/utf8.h"

namespace quern::grammar {
namespace {

using Json = nlohmann::ordered_json;

// Left free, a model that does not want to go on writes white space or digits until the context is full.
constexpr int kMaxIndent = 40;
constexpr int kMaxDigits = 20;

const Automaton& bare_keys() {
  static const Automaton keys = pattern_automaton(R"(^[\w.$-]+$)");
  return keys;
}

}  // namespace

Notation inside(Notation notation) {
  switch (notation) {
    case Notation::kPythonArguments: return Notation::kPython;
    case Notation::kXmlArguments: return Notation::kXmlValue;
    case Notation::kXmlValue: return Notation::kJson;
    default: return notation;
  }
}

bool is_bare_key(std::string_view key) { return bare_keys().matches(key); }

Speller::Speller(Builder& builder, Expr gemma_quote) : builder_(builder), gemma_quote_(gemma_quote) {
  Builder& b = builder_;
  space_ = b.optional(b.text(" "));
  const Expr indent = b.repeat(b.chars(CharSet::of(" \t")), {.max = kMaxIndent});
  line_gap_ = b.rule(b.choice({space_, b.sequence({b.text("\n"), indent})}));

  const Expr digit = b.chars({'0', '9'});
  const Expr nonzero = b.sequence({b.chars({'1', '9'}), b.repeat(digit, {.max = kMaxDigits - 1})});
  integer_ = b.rule(b.sequence({b.optional(b.text("-")), b.choice({b.text("0"), nonzero})}));
  const Expr fraction = b.sequence({b.text("."), b.repeat(digit, {1, kMaxDigits})});
  // Three digits could overflow a double.
  const Expr exponent =
      b.sequence({b.chars(CharSet::of("eE")), b.optional(b.chars(CharSet::of("+-"))), digit, b.optional(digit)});
  number_ = b.rule(b.sequence({integer_, b.optional(fraction), b.optional(exponent)}));
}

Expr Speller::escaped(const CharSet& set, char quote) {
  if (const auto known = escaped_.find({set, quote}); known != escaped_.end()) return known->second;
  Builder& b = builder_;
  const CharSet special = set & (CharSet(0, 0x1F) | CharSet::one(quote) | CharSet::of("\\"));
  if (special.empty()) return raw(set);

  std::vector<Expr> escapes;
  constexpr std::string_view kShortened = "\"\\/\b\f\n\r\t";
  std::string letters;
  for (size_t i = 0; i < kShortened.size(); ++i) {
    if (set.contains(kShortened[i])) letters += "\"\\/bfnrt"[i];
  }
  if (quote != '"' && set.contains(quote)) letters += quote;
  escapes.push_back(b.chars(CharSet::of(letters)));
  if (set == CharSet::all()) {
    static const Automaton any_code = pattern_automaton(
        R"(^u([\da-cefA-CEF][\da-fA-F]|[dD][0-7]|[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F])[\da-fA-F]{2}$)");
    escapes.push_back(b.automaton(any_code));
  } else {
    for (uint32_t code = 0; code < 0x20; ++code) {
      if (set.contains(code)) escapes.push_back(b.text(fmt::format("u{:04x}", code)));
    }
  }
  const Expr escape = b.sequence({b.text("\\"), b.choice(std::move(escapes))});
  return escaped_[{set, quote}] = b.rule(b.choice({b.chars(set & ~special), escape}));
}

// A rule for a wide set keeps its nodes from being copied to each edge that uses it.
Expr Speller::raw(const CharSet& set) {
  const auto [found, is_new] = raw_.try_emplace(set);
  if (is_new) {
    const Expr chars = builder_.chars(set);
    found->second = utf8_sequences(set).size() > 4 ? builder_.rule(chars) : chars;
  }
  return found->second;
}

Expr Speller::raw_text(const Automaton& texts, Bounds length) {
  return builder_.automaton(texts, length, [this](const CharSet& set) { return raw(set); });
}

Expr Speller::string(const Automaton& texts, Bounds length, Notation notation) {
  if (notation == Notation::kXmlValue) return raw_text(intersect(texts, text_without(tags_.closer)), length);
  if (notation == Notation::kGemma) {
    const Expr text = raw_text(intersect(texts, text_without(kGemmaQuote)), length);
    return builder_.sequence({gemma_quote_, text, gemma_quote_});
  }
  const auto within = [&](char quote) {
    const Expr text = builder_.automaton(texts, length, [&](const CharSet& set) {
      // LFM's templates leave line breaks as they are.
      const CharSet breaks = notation == Notation::kPython ? set & CharSet::of("\n\t") : CharSet();
      return breaks.empty() ? escaped(set, quote) : builder_.choice({escaped(set, quote), builder_.chars(breaks)});
    });
    return builder_.sequence({builder_.text({&quote, 1}), text, builder_.text({&quote, 1})});
  };
  return notation == Notation::kPython ? builder_.choice({within('"'), within('\'')}) : within('"');
}

Expr Speller::string_literal(const std::string& text, Notation notation) {
  if (valid_utf8_length(text) != text.size()) fail("a string in the schema is not valid UTF-8");
  if (notation == Notation::kXmlValue) {
    return text.find(tags_.closer) == std::string::npos ? builder_.text(text) : builder_.nothing();
  }
  if (notation == Notation::kGemma && text.find(kGemmaQuote) == std::string::npos) {
    return builder_.sequence({gemma_quote_, builder_.text(text), gemma_quote_});
  }
  const std::string json = Json(text).dump();
  if (notation != Notation::kPython || json.find_first_of("'\\") != std::string::npos) return builder_.text(json);
  return builder_.choice({builder_.text(json), builder_.text("'" + text + "'")});
}

Expr Speller::literal(const Json& value, Notation notation) {
  if (value.is_string()) return string_literal(value.get_ref<const std::string&>(), notation);
  if (!value.is_structured()) {
    const char* python = value.is_null() ? "None" : value.is_boolean() && value.get<bool>() ? "True" : "False";
    if (!value.is_number() && notation == Notation::kPython) return builder_.text(python);
    // Qwen's templates show booleans as Python prints them.
    if (value.is_boolean() && notation == Notation::kXmlValue) {
      return builder_.choice({builder_.text(python), builder_.text(value.dump())});
    }
    return builder_.text(value.dump());
  }
  std::vector<Expr> items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (!items.empty()) items.push_back(separator(notation));
    const Expr own = literal(*item, inside(notation));
    items.push_back(value.is_object() ? member(key(item.key(), notation), own, notation) : own);
  }
  const Expr all = items.empty() ? builder_.nothing() : builder_.sequence(std::move(items));
  return value.is_object() ? object(all, value.empty(), notation) : array(all, value.empty(), notation);
}

Expr Speller::key(const std::string& name, Notation notation) {
  if (notation == Notation::kXmlArguments) {
    if (name.empty() || name.find_first_of({tags_.after_key, '\n'}) != std::string::npos) {
      fail("the model's tool calls cannot hold a parameter named '{}'", name);
    }
    return string_literal(name, Notation::kXmlValue);
  }
  const bool bare = (notation == Notation::kGemma || notation == Notation::kPythonArguments) && is_bare_key(name);
  return bare ? builder_.text(name) : string_literal(name, notation == Notation::kPython ? notation : Notation::kJson);
}

Expr Speller::key(const Automaton& names, Bounds length, Notation notation) {
  if (notation == Notation::kGemma || notation == Notation::kPythonArguments || notation == Notation::kXmlArguments) {
    return raw_text(intersect(names, bare_keys()), length);
  }
  return string(names, length, Notation::kJson);
}

Expr Speller::member(Expr key, Expr value, Notation notation) {
  Builder& b = builder_;
  if (notation == Notation::kXmlArguments) return b.sequence({tags_.start, key, tags_.middle, value, tags_.end});
  if (notation == Notation::kPythonArguments) return b.sequence({key, b.text("="), value});
  return b.sequence({key, b.text(":"), space_, value});
}

Expr Speller::gap(Notation notation) {
  return notation == Notation::kJson || notation == Notation::kXmlValue ? line_gap_ : space_;
}

Expr Speller::separator(Notation notation) {
  return notation == Notation::kXmlArguments ? tags_.separator : builder_.sequence({builder_.text(","), gap(notation)});
}

Expr Speller::enclose(std::string_view brackets, Expr items, bool may_be_empty, Notation notation) {
  Builder& b = builder_;
  const Expr filled = b.sequence({gap(notation), items, gap(notation)});
  return b.sequence(
      {b.text(brackets.substr(0, 1)), may_be_empty ? b.choice({filled, space_}) : filled, b.text(brackets.substr(1))});
}

Expr Speller::object(Expr items, bool may_be_empty, Notation notation) {
  if (notation == Notation::kPythonArguments || notation == Notation::kXmlArguments) {
    return may_be_empty ? builder_.optional(items) : items;
  }
  return enclose("{}", items, may_be_empty, notation);
}

Expr Speller::array(Expr items, bool may_be_empty, Notation notation) {
  return enclose("[]", items, may_be_empty, notation);
}

}  // namespace quern::grammar
