#include "text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

std::string spell_number(const Value& value) {
  if (value.is(Type::kLargeInt)) return fmt::format("{}", value.exact().magnitude());
  if (value.is_integer()) return fmt::format("{}", value.integer());
  if (std::isnan(value.real())) return "nan";
  // fmt picks the same digits as Python, and turns to an exponent at the same sizes.
  const std::string digits = fmt::format("{}", value.real());
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

// Appends `text` between quotes. `escape` gives a character's escape sequence, or nothing if it needs none.
template <class Escape>
void append_quoted(Text& out, const Text& text, std::string_view quote, Escape escape) {
  Budget::spend_on_scan(text.size());
  out.append(quote);
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.view(), at);
    const bool plain = code >= ' ' && code <= '~' && code != '\\' && code != static_cast<char32_t>(quote[0]);
    if (const std::string escaped = plain ? std::string() : escape(code); !escaped.empty()) {
      out.append(text, copied, at);
      out.append(escaped, text.is_literal(at));
      copied = at + size;
    }
    at += size;
  }
  out.append(text, copied, text.size());
  out.append(quote);
}

// A backslash and a letter, if the character is one of `plain`.
std::optional<std::string> short_escape(char32_t code, std::u32string_view plain, std::string_view letters) {
  const size_t which = plain.find(code);
  return which == std::string::npos ? std::nullopt : std::optional(std::string{'\\', letters[which]});
}

std::string python_escape(uint32_t code) {
  if (const auto escape = short_escape(code, U"\n\r\t\\'", "nrt\\'")) return *escape;
  if (is_printable(code)) return {};
  if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(uint32_t code, bool ensure_ascii) {
  if (const auto escape = short_escape(code, U"\n\r\t\b\f\\\"", "nrtbf\\\"")) return *escape;
  if (code >= ' ' && !ensure_ascii) return {};
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

void append_repr(Text& out, const Value& value);

void append_items(Text& out, const Items& items, std::string_view open, std::string_view close) {
  out.append(open);
  for (const Value& item : items) {
    if (&item != items.data()) out.append(", ");
    append_repr(out, item);
  }
  out.append(close);
}

void append_entries(Text& out, const Entries& entries) {
  out.append("{");
  for (const auto& entry : entries) {
    if (&entry != entries.data()) out.append(", ");
    append_repr(out, entry.first);
    out.append(": ");
    append_repr(out, entry.second);
  }
  out.append("}");
}

void append_string_repr(Text& out, const Value& value) {
  const bool double_quotes =
      value.view().find('\'') != std::string::npos && value.view().find('"') == std::string::npos;
  if (value.is(Type::kMarkup)) out.append("Markup(");
  append_quoted(out, value.text(), double_quotes ? "\"" : "'", python_escape);
  if (value.is(Type::kMarkup)) out.append(")");
}

void append_repr(Text& out, const Value& value) {
  const Budget::Level level;
  switch (value.type()) {
    case Type::kUndefined: return out.append("Undefined");
    case Type::kNone: return out.append("None");
    case Type::kBool: return out.append(value.truth() ? "True" : "False");
    case Type::kInt:
    case Type::kLargeInt:
    case Type::kFloat: return out.append(spell_number(value));
    case Type::kString:
    case Type::kMarkup: return append_string_repr(out, value);
    case Type::kList: return append_items(out, value.items(), "[", "]");
    case Type::kTuple: return append_items(out, value.items(), "(", value.items().size() == 1 ? ",)" : ")");
    case Type::kKeys: return append_items(out, value.items(), "dict_keys([", "])");
    case Type::kValues: return append_items(out, value.items(), "dict_values([", "])");
    case Type::kPairs: return append_items(out, value.items(), "dict_items([", "])");
    case Type::kRange:
    case Type::kGenerator: fail("a {} cannot be printed; pass it through |list first", value.type_name());
    case Type::kDict: return append_entries(out, value.entries());
    case Type::kObject: return out.append(value.object().describe());
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value, size_t depth) {
    const Budget::Level level;
    if (value.is_string()) return write_string(value.text());
    if (value.is(Type::kList) || value.is(Type::kTuple)) return write_array(value.items(), depth);
    if (value.is(Type::kDict)) return write_object(value.entries(), depth);
    out_.append(spell_scalar(value));
  }

 private:
  static std::string spell_scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.is(Type::kBool)) return value.truth() ? "true" : "false";
    if (!value.is_number()) value.fail_expecting("something that JSON can hold");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return spell_number(value);
  }

  void write_string(const Text& text) {
    append_quoted(out_, text, "\"", [&](char32_t code) { return json_escape(code, style_.ensure_ascii); });
  }

  void start_line(size_t depth) {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append_repeated(*style_.indent, depth);
  }

  void write_array(const Items& items, size_t depth) {
    out_.append("[");
    for (const Value& item : items) {
      if (&item != items.data()) out_.append(style_.item_separator);
      start_line(depth + 1);
      write(item, depth + 1);
    }
    if (!items.empty()) start_line(depth);
    out_.append("]");
  }

  void write_object(const Entries& entries, size_t depth) {
    Items keys;
    for (const auto& entry : entries) keys.push_back(entry.first);
    const std::vector<size_t> order = style_.sort_keys ? sorted_order(keys, false) : std::vector<size_t>();
    out_.append("{");
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto& [key, value] = entries[style_.sort_keys ? order[i] : i];
      if (i > 0) out_.append(style_.item_separator);
      start_line(depth + 1);
      write_string(key.is_string() ? key.text() : Text(spell_scalar(key)));
      out_.append(style_.key_separator);
      write(value, depth + 1);
    }
    if (!entries.empty()) start_line(depth);
    out_.append("}");
  }

  Text& out_;
  const JsonStyle& style_;
};

}  // namespace

void append_str(Text& out, const Value& value) {
  if (value.is_string()) {
    out.append(value.text());
  } else if (!value.is_undefined()) {
    append_repr(out, value);
  }
}

Text str(const Value& value) {
  Text out;
  append_str(out, value);
  return out;
}

Text repr(const Value& value) {
  Text out;
  append_repr(out, value);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(out, style).write(value, 0);
  return out;
}

}  // namespace quern::jinja
