#include "text/chat/value_stream.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/strings.h"
#include "text/chat/markers.h"
#include "text/grammar/char_set.h"
#include "text/grammar/notation.h"
#include "text/utf8.h"

namespace quern::chat {
namespace {

using grammar::kGemmaQuote;

constexpr size_t kMaxDepth = 90;  // so that a template can still be given the call
constexpr size_t kMaxWord = 1024;
constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t'/";
constexpr std::string_view kEscapeLetters = "\"\\bfnrt'/";
constexpr size_t kEscapesInJson = 7;  // the others are read, but not written
constexpr std::string_view kReplacement = "\uFFFD";

bool is_word_byte(char byte) { return is_alphanumeric(byte) || byte == '-' || byte == '+' || byte == '.'; }

}  // namespace

void append_escaped(std::string& json, char byte) {
  if (const size_t known = kEscaped.find(byte); known < kEscapesInJson) {
    json += {'\\', kEscapeLetters[known]};
  } else if (static_cast<uint8_t>(byte) < 0x20) {
    json += fmt::format("\\u{:04x}", static_cast<int>(byte));
  } else {
    json += byte;
  }
}

bool ValueStream::push(char byte, std::string& json) {
  switch (place_) {
    case Place::kValue: return is_space(byte) || begin_value(byte, json);
    case Place::kItem: return is_space(byte) || close(byte, json) || begin_item(byte, json);
    case Place::kLink:
      if (byte != link()) return is_space(byte);
      json += ':';
      place_ = Place::kValue;
      return true;
    case Place::kAfterItem:
      if (byte != ',') return is_space(byte) || close(byte, json);
      owes_comma_ = true;
      place_ = Place::kItem;
      return true;
    case Place::kWord:
      if (!is_word_byte(byte)) return end_word(json) && push(byte, json);
      held_ += byte;
      return held_.size() <= kMaxWord;
    case Place::kBareKey:
      if (byte == link() || !is_name_byte(byte)) {
        end_string(json);
        return push(byte, json);
      }
      json += byte;
      return true;
    case Place::kString:
      if (byte == '\\') {
        place_ = Place::kEscape;
        return true;
      }
      drop_surrogate(json);
      byte == quote_ ? end_string(json) : append_escaped(json, byte);
      return true;
    case Place::kEscape: return push_escape(byte, json);
    case Place::kGemmaQuote:
      held_ += byte;
      if (held_ != kGemmaQuote) return kGemmaQuote.starts_with(held_);
      held_.clear();
      place_ = Place::kGemmaString;
      return true;
    case Place::kGemmaString: push_gemma(byte, json); return true;
    case Place::kDone: return is_space(byte);
  }
  return false;
}

bool ValueStream::begin_item(char byte, std::string& json) {
  if (std::exchange(owes_comma_, false)) json += ',';
  if (open_.back() == '[' || open_.back() == '(') return begin_value(byte, json);
  in_key_ = true;
  if (byte == link() || !is_name_byte(byte)) return begin_string(byte, json);
  json += {'"', byte};
  place_ = Place::kBareKey;
  return true;
}

bool ValueStream::begin_value(char byte, std::string& json) {
  if (byte == '{' || byte == '[' || byte == '(') {
    open_ += byte == '(' && keyword_arguments_ && open_.empty() ? '=' : byte;
    json += open_.back() == '{' || open_.back() == '=' ? '{' : '[';
    place_ = Place::kItem;
    return open_.size() <= kMaxDepth;
  }
  if (!is_word_byte(byte)) return begin_string(byte, json);
  held_ = byte;
  place_ = Place::kWord;
  return true;
}

bool ValueStream::begin_string(char byte, std::string& json) {
  if (byte == kGemmaQuote[0]) {
    held_ = byte;
    place_ = Place::kGemmaQuote;
  } else if (byte == '"' || byte == '\'') {
    quote_ = byte;
    place_ = Place::kString;
  } else {
    return false;
  }
  json += '"';
  return true;
}

bool ValueStream::close(char byte, std::string& json) {
  const char opener = open_.back();
  if (byte != (opener == '{' ? '}' : opener == '[' ? ']' : ')')) return false;
  json += opener == '{' || opener == '=' ? '}' : ']';
  open_.pop_back();
  owes_comma_ = false;
  end_value();
  return true;
}

bool ValueStream::end_word(std::string& json) {
  std::string word = std::exchange(held_, {});
  word = word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  if (!nlohmann::ordered_json::accept(word)) return false;
  json += word;
  end_value();
  return true;
}

bool ValueStream::push_escape(char byte, std::string& json) {
  held_ += byte;
  const size_t digits = held_[0] == 'x' ? 2 : held_[0] == 'u' ? 4 : held_[0] == 'U' ? 8 : 0;
  if (held_.size() <= digits) return true;
  const std::string escape = std::exchange(held_, {});
  place_ = Place::kString;
  if (digits == 0) {
    drop_surrogate(json);
    const size_t known = kEscapeLetters.find(byte);
    if (known == std::string_view::npos) append_escaped(json, '\\');  // as in Python, which is what a model means by \d
    append_escaped(json, known == std::string_view::npos ? byte : kEscaped[known]);
    return true;
  }

  std::optional<uint32_t> code = parse_integer<uint32_t>(std::string_view(escape).substr(1), 16);
  if (!code) return false;
  if (high_surrogate_ != 0 && *code >= 0xDC00 && *code <= 0xDFFF)
    code = 0x10000 + ((std::exchange(high_surrogate_, 0) - 0xD800) << 10) + (*code - 0xDC00);
  drop_surrogate(json);
  if (*code >= 0xD800 && *code < 0xDC00) {
    high_surrogate_ = *code;
  } else if ((*code >= 0xDC00 && *code <= 0xDFFF) || *code > grammar::kLastChar) {
    json += kReplacement;
  } else {
    for (const char each : encode_utf8(*code)) append_escaped(json, each);
  }
  return true;
}

void ValueStream::push_gemma(char byte, std::string& json) {
  for (held_ += byte; !kGemmaQuote.starts_with(held_); held_.erase(0, 1)) append_escaped(json, held_[0]);
  if (held_ != kGemmaQuote) return;
  held_.clear();
  end_string(json);
}

void ValueStream::end_string(std::string& json) {
  json += '"';
  if (std::exchange(in_key_, false)) {
    place_ = Place::kLink;
  } else {
    end_value();
  }
}

void ValueStream::drop_surrogate(std::string& json) {
  if (std::exchange(high_surrogate_, 0) != 0) json += kReplacement;
}

}  // namespace quern::chat
