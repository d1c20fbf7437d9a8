#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "text/grammar/builder.h"

namespace quern::grammar {

// The ways in which models write JSON's values.
enum class Notation : uint8_t {
  kJson,
  kPython,           // True, False and None, and strings in either kind of quotes
  kPythonArguments,  // an object as a=1, b="x"
  kGemma,            // bare keys, and raw strings between marks
  kXmlArguments,     // an object as blocks such as <parameter=a>1</parameter>
  kXmlValue,         // within such a block: a string is raw, and anything else is JSON
};

inline constexpr std::string_view kGemmaQuote = "<|\"|>";

// How kXmlArguments writes a member: `start`, the key, `middle`, the value and `end`.
struct MemberTags {
  Expr start{};
  Expr middle{};
  Expr end{};
  Expr separator{};
  char after_key = 0;  // the first byte of `middle`, which no key can hold
  std::string closer;  // the text of `end`, which no string can hold
};

// The notation of the values within an object or array.
Notation inside(Notation notation);

// Whether a key can be written without quotes.
bool is_bare_key(std::string_view key);

// Whether an object's members come as its schema lists them, or may come in any order where that can be followed.
enum class MemberOrder : uint8_t { kListed, kAny };

// Makes the grammar for each piece of a value, in any notation.
class Speller {
 public:
  // `gemma_quote` stands for kGemmaQuote, which may be a control token.
  Speller(Builder& builder, Expr gemma_quote);

  // Needed for kXmlArguments.
  void set_tags(MemberTags tags) { tags_ = std::move(tags); }

  Expr literal(const nlohmann::ordered_json& value, Notation notation);
  Expr string(const Automaton& texts, Bounds length, Notation notation);
  Expr any_number() const { return number_; }
  Expr any_integer() const { return integer_; }

  MemberOrder member_order() const { return member_order_; }
  void set_member_order(MemberOrder order) { member_order_ = order; }

  Expr key(const std::string& name, Notation notation);
  Expr key(const Automaton& names, Bounds length, Notation notation);
  Expr member(Expr key, Expr value, Notation notation);
  Expr separator(Notation notation);

  // `items` is one or more members or elements with their separators.
  Expr object(Expr items, bool may_be_empty, Notation notation);
  Expr array(Expr items, bool may_be_empty, Notation notation);

 private:
  Expr gap(Notation notation);
  Expr enclose(std::string_view brackets, Expr items, bool may_be_empty, Notation notation);
  Expr string_literal(const std::string& text, Notation notation);
  Expr escaped(const CharSet& set, char quote);
  Expr raw(const CharSet& set);
  Expr raw_text(const Automaton& texts, Bounds length);

  Builder& builder_;
  Expr gemma_quote_;
  MemberTags tags_;
  Expr space_;
  Expr line_gap_;
  Expr integer_;
  Expr number_;
  MemberOrder member_order_ = MemberOrder::kListed;
  std::map<std::pair<CharSet, char>, Expr> escaped_;
  std::map<CharSet, Expr> raw_;
};

}  // namespace quern::grammar
