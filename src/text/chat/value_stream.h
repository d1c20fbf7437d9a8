#pragma once

#include <cstdint>
#include <string>

namespace quern::chat {

// Rewrites one value as compact JSON while it arrives. The value may be JSON, a Python literal or in Gemma's notation.
// Numbers keep their digits, and an escape is never given in parts.
class ValueStream {
 public:
  // With `keyword_arguments`, the value is an object written as (a=1, b="x").
  explicit ValueStream(bool keyword_arguments = false) : keyword_arguments_(keyword_arguments) {}

  // Appends to `json` what the byte settles. Returns false if the text is malformed; only white space may follow the
  // value.
  bool push(char byte, std::string& json);

  // A number or a word such as `true` ends only with the byte after it.
  bool done() const { return place_ == Place::kDone; }

 private:
  enum class Place : uint8_t {
    kValue,
    kItem,  // after an opening bracket or a comma
    kLink,
    kAfterItem,
    kWord,
    kBareKey,
    kString,
    kEscape,
    kGemmaQuote,
    kGemmaString,
    kDone,
  };

  bool begin_item(char byte, std::string& json);
  bool begin_value(char byte, std::string& json);
  bool begin_string(char byte, std::string& json);
  bool close(char byte, std::string& json);
  bool end_word(std::string& json);
  bool push_escape(char byte, std::string& json);
  void push_gemma(char byte, std::string& json);
  void end_string(std::string& json);
  void end_value() { place_ = open_.empty() ? Place::kDone : Place::kAfterItem; }
  void drop_surrogate(std::string& json);
  char link() const { return open_.back() == '=' ? '=' : ':'; }

  bool keyword_arguments_;
  Place place_ = Place::kValue;
  std::string open_;  // the brackets that are open, with = for keyword arguments
  std::string held_;  // the start of a word, an escape or Gemma's quote
  uint32_t high_surrogate_ = 0;
  char quote_ = 0;
  bool in_key_ = false;
  bool owes_comma_ = false;  // it is written with the next item, since one may follow the last
};

// Appends a byte of a string as JSON spells it.
void append_escaped(std::string& json, char byte);

}  // namespace quern::chat
