// The methods of Python's strings, lists and dictionaries.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

template <Side side>
Value strip_method(const Call& call) {
  return call.like_self(strip(call.self.text(), call.text(0), side));
}

template <Side from>
Value split_method(const Call& call) {
  return Value::of_texts(split(call.self.text(), call.text(0), call.integer(1, -1), from));
}

template <Case wanted>
Value case_method(const Call& call) {
  return call.like_self(change_case(call.self.text(), wanted));
}

template <Side side>
Value pad_method(const Call& call) {
  return call.like_self(pad(call.self.text(), call[0].integer(), call.value(1, Value::of_string(" ")).text(), side));
}

template <bool (*test)(char32_t)>
Value every_character(const Call& call) {
  const std::string_view text = call.self.view();
  for (size_t at = 0; at < text.size(); at += character_at(text, at).size) {
    Budget::spend();
    if (!test(character_at(text, at).code)) return Value::of_bool(false);
  }
  return Value::of_bool(!text.empty());
}

// The part of the subject between the optional `start` and `end` arguments.
Value searched_part(const Call& call) {
  return call.has(1) || call.has(2) ? get_slice(call.self, call.value(1), call.value(2), {}) : call.self;
}

int64_t search_start(const Call& call) {
  return call.has_value(1) ? static_cast<int64_t>(length(get_slice(call.self, {}, call[1], {}))) : 0;
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  Budget::spend_on_copy(affix.size());
  return side == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value affix_method(const Call& call) {
  const Value part = searched_part(call);
  for (const Value& affix : call[0].is(Type::kTuple) ? call[0].items() : Items{call[0]}) {
    if (has_affix(part.view(), affix.view(), side)) return Value::of_bool(true);
  }
  return Value::of_bool(false);
}

template <Side side>
Value remove_affix(const Call& call) {
  const Text& text = call.self.text();
  const size_t cut = has_affix(text.view(), call[0].view(), side) ? call[0].view().size() : 0;
  return call.like_self(side == Side::kLeft ? text.part(cut, text.size()) : text.part(0, text.size() - cut));
}

size_t find_from(Side side, std::string_view text, std::string_view wanted) {
  return side == Side::kLeft ? find_first(text, wanted) : find_last(text, wanted);
}

template <Side from, bool required>
Value find_in_string(const Call& call) {
  const Value part = searched_part(call);
  const size_t at = find_from(from, part.view(), call[0].view());
  if (at != kNowhere) return Value::of_size(search_start(call) + count_characters(part.view().substr(0, at)));
  if (required) fail("the string does not hold '{}'", call[0].view());
  return Value::of_int(-1);
}

Value count_in_string(const Call& call) {
  const Value part = searched_part(call);
  if (call[0].view().empty()) return Value::of_size(length(part) + 1);
  return Value::of_size(split(part.text(), &call[0].text(), -1, Side::kLeft).size() - 1);
}

template <Side from>
Value partition(const Call& call) {
  const Text& text = call.self.text();
  if (call[0].view().empty()) fail("cannot split at an empty separator");
  size_t begin = find_from(from, text.view(), call[0].view());
  size_t end = begin + call[0].view().size();
  if (begin == kNowhere) begin = end = from == Side::kLeft ? text.size() : 0;
  return Value::of_texts({text.part(0, begin), text.part(begin, end), text.part(end, text.size())}, Type::kTuple);
}

Value join(const Call& call) {
  const Items items = iterate(call[0]);
  Text text;
  for (const Value& item : items) {
    if (&item != items.data()) text.append(call.self.text());
    text.append(item.text());
  }
  return Value(std::move(text));
}

Value replace_method(const Call& call) {
  const bool escape = call.self.is(Type::kMarkup) && !call[1].is(Type::kMarkup);
  const Text new_text = escape ? escape_html(call[1].text()) : call[1].text();
  return call.like_self(replace(call.self.text(), call[0].view(), new_text, call.integer(2, -1)));
}

Value zero_fill(const Call& call) {
  const Text& text = call.self.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  Text result = text.part(0, sign);
  result.append(
      pad(text.part(sign, text.size()), std::max<int64_t>(call[0].integer(), 0) - sign, Text("0"), Side::kLeft));
  return call.like_self(std::move(result));
}

constexpr Builtin kStringMethods[] = {
    {"strip", "chars", strip_method<Side::kBoth>},
    {"lstrip", "chars", strip_method<Side::kLeft>},
    {"rstrip", "chars", strip_method<Side::kRight>},
    {"split", "sep maxsplit", split_method<Side::kLeft>},
    {"rsplit", "sep maxsplit", split_method<Side::kRight>},
    {"splitlines", "keepends",
     [](const Call& call) { return Value::of_texts(split_lines(call.self.text(), call.flag(0))); }},
    {"startswith", "prefix start end", affix_method<Side::kLeft>},
    {"endswith", "suffix start end", affix_method<Side::kRight>},
    {"removeprefix", "prefix", remove_affix<Side::kLeft>},
    {"removesuffix", "suffix", remove_affix<Side::kRight>},
    {"find", "sub start end", find_in_string<Side::kLeft, false>},
    {"rfind", "sub start end", find_in_string<Side::kRight, false>},
    {"index", "sub start end", find_in_string<Side::kLeft, true>},
    {"rindex", "sub start end", find_in_string<Side::kRight, true>},
    {"count", "sub start end", count_in_string},
    {"partition", "sep", partition<Side::kLeft>},
    {"rpartition", "sep", partition<Side::kRight>},
    {"replace", "old new count", replace_method},
    {"join", "iterable", join},
    {"format", "*", [](const Call& call) { return Value(format_braces(call.self.text(), call.arguments)); }},
    {"upper", "", case_method<Case::kUpper>},
    {"lower", "", case_method<Case::kLower>},
    {"capitalize", "", case_method<Case::kCapitalized>},
    {"title", "", case_method<Case::kTitle>},
    {"ljust", "width fillchar", pad_method<Side::kRight>},
    {"rjust", "width fillchar", pad_method<Side::kLeft>},
    {"center", "width fillchar", pad_method<Side::kBoth>},
    {"zfill", "width", zero_fill},
    {"isspace", "", every_character<is_space>},
    {"isalpha", "", every_character<is_letter>},
    {"isalnum", "", every_character<is_letter_or_number>},
    {"isdigit", "", every_character<is_digit>},
    {"isdecimal", "", every_character<is_digit>},
    {"isupper", "", [](const Call& call) { return Value::of_bool(is_upper(call.self.view())); }},
    {"islower", "", [](const Call& call) { return Value::of_bool(is_lower(call.self.view())); }},
};

Value index_in_list(const Call& call) {
  const Value part = searched_part(call);
  for (size_t i = 0; i < part.items().size(); ++i) {
    if (equal(part.items()[i], call[0])) return Value::of_size(search_start(call) + i);
  }
  fail("the list does not hold the value sought");
}

Value count_in_list(const Call& call) {
  const Items& items = call.self.items();
  return Value::of_int(std::count_if(items.begin(), items.end(), [&](const Value& v) { return equal(v, call[0]); }));
}

Value copy(const Call& call) { return call.self; }

constexpr Builtin kListMethods[] = {
    {"index", "value start stop", index_in_list},
    {"count", "value", count_in_list},
    {"copy", "", copy},
};

Value get(const Call& call) {
  require_key(call[0]);
  const Value* found = find_entry(call.self.entries(), call[0]);
  return found != nullptr ? *found : call.value(1);
}

Value values(const Call& call) {
  Items items;
  for (const auto& entry : call.self.entries()) items.push_back(entry.second);
  return Value(std::move(items), Type::kValues);
}

constexpr Builtin kDictMethods[] = {
    {"get", "key default", get},
    {"items", "", [](const Call& call) { return Value(pairs_of(call.self), Type::kPairs); }},
    {"keys", "", [](const Call& call) { return Value(iterate(call.self), Type::kKeys); }},
    {"values", "", values},
    {"copy", "", copy},
};

// Transformers' sandbox hides these behind an undefined value.
bool changes_its_owner(const Value& self, std::string_view name) {
  constexpr std::string_view kOfLists[] = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"};
  constexpr std::string_view kOfDicts[] = {"clear", "pop", "popitem", "setdefault", "update"};
  return (self.is(Type::kList) && std::ranges::count(kOfLists, name) > 0) ||
         (self.is(Type::kDict) && std::ranges::count(kOfDicts, name) > 0);
}

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
  const Builtin* method = nullptr;
  if (self.is_string()) method = find_builtin(kStringMethods, name);
  if (self.is_indexed()) method = find_builtin(kListMethods, name);
  if (self.is(Type::kDict)) method = find_builtin(kDictMethods, name);
  if (method != nullptr) return bind_builtin(*method, self, "method");
  if (!changes_its_owner(self, name)) return std::nullopt;
  return Value::undefined(fmt::format("'{}' would change a {}, which templates may not do", name, self.type_name()));
}

}  // namespace quern::jinja
