#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <boost/algorithm/searching/knuth_morris_pratt.hpp>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace quern::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_cased(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LT;
}

// The first offset in [begin, end) at which `skip` does not hold, or `end`.
template <class Predicate>
size_t skip_forward(std::string_view text, size_t begin, size_t end, Predicate skip) {
  while (begin < end) {
    Budget::spend();
    const Character next = character_at(text, begin);
    if (!skip(next.code)) break;
    begin += next.size;
  }
  return begin;
}

template <class Predicate>
size_t skip_backward(std::string_view text, size_t begin, size_t end, Predicate skip) {
  while (begin < end) {
    Budget::spend();
    const Character previous = character_before(text, end);
    if (!skip(previous.code)) break;
    end -= previous.size;
  }
  return end;
}

void add_part(std::vector<Text>& parts, const Text& text, size_t begin, size_t end) {
  Budget::check_room(parts.size() * sizeof(Text));
  parts.push_back(text.part(begin, end));
}

bool is_not_space(char32_t code) { return !is_space(code); }

std::vector<Text> split_at_spaces(const Text& text, int64_t count, Side from) {
  std::vector<Text> parts;
  for (size_t begin = 0, end = text.size();; --count) {
    if (from == Side::kLeft) {
      begin = skip_forward(text.view(), begin, end, is_space);
      if (begin == end) return parts;
      const size_t cut = count == 0 ? end : skip_forward(text.view(), begin, end, is_not_space);
      add_part(parts, text, std::exchange(begin, cut), cut);
    } else {
      end = skip_backward(text.view(), begin, end, is_space);
      if (begin == end) return parts;
      const size_t cut = count == 0 ? begin : skip_backward(text.view(), begin, end, is_not_space);
      add_part(parts, text, cut, std::exchange(end, cut));
    }
  }
}

std::vector<Text> split_at(const Text& text, std::string_view separator, int64_t count, Side from) {
  if (separator.empty()) fail("cannot split at an empty separator");
  std::vector<Text> parts;
  size_t begin = 0;
  size_t end = text.size();
  for (; count != 0; --count) {
    const size_t at = from == Side::kLeft ? find_first(text.view(), separator, begin)
                                          : find_last(text.view().substr(0, end), separator);
    if (at == kNone) break;
    if (from == Side::kLeft) {
      add_part(parts, text, std::exchange(begin, at + separator.size()), at);
    } else {
      add_part(parts, text, at + separator.size(), std::exchange(end, at));
    }
  }
  add_part(parts, text, begin, end);
  return parts;
}

// utf8proc maps one character to one. The letters whose capital is several (ß, ﬁ) are those that fold to several.
std::string to_upper(char32_t code, bool title) {
  utf8proc_int32_t folded[4] = {static_cast<utf8proc_int32_t>(code)};
  utf8proc_ssize_t count = 1;
  if (code >= 0x80 && category(code) == UTF8PROC_CATEGORY_LL) {
    int boundary = 0;
    count = utf8proc_decompose_char(folded[0], folded, std::size(folded), UTF8PROC_CASEFOLD, &boundary);
  }
  if (count <= 1) {
    const auto single = static_cast<utf8proc_int32_t>(code);
    return encode_utf8(title ? utf8proc_totitle(single) : utf8proc_toupper(single));
  }
  std::string result;
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    result += encode_utf8(title && i > 0 ? folded[i] : utf8proc_toupper(folded[i]));
  }
  return result;
}

std::string to_lower(char32_t code, bool ends_word) {
  if (code == U'İ') return "i\u0307";
  if (code == U'Σ' && ends_word) return "ς";
  return encode_utf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

bool has_only_case(std::string_view text, utf8proc_category_t wanted) {
  bool found = false;
  const size_t end = skip_forward(text, 0, text.size(), [&](char32_t code) {
    found = found || is_cased(code);
    return !is_cased(code) || category(code) == wanted;
  });
  return found && end == text.size();
}

constexpr size_t kShortPattern = 32;

size_t find_long(std::string_view text, std::string_view wanted, size_t from) {
  const auto found = boost::algorithm::knuth_morris_pratt_search(text.begin() + from, text.end(), wanted).first;
  return found == text.end() ? kNone : found - text.begin();
}

}  // namespace

size_t find_first(std::string_view text, std::string_view wanted, size_t from) {
  if (wanted.empty()) return from;
  if (wanted.size() > text.size() - from) return kNone;
  // string_view::find may compare the whole pattern at every place, so long patterns take a search in linear time.
  const size_t at = wanted.size() <= kShortPattern ? text.find(wanted, from) : find_long(text, wanted, from);
  Budget::spend_on_copy(std::min(at, text.size()) - from + wanted.size());
  return at;
}

size_t find_last(std::string_view text, std::string_view wanted) {
  if (wanted.size() > text.size()) return kNone;
  for (size_t at = text.size() - wanted.size() + 1; at-- > 0;) {
    Budget::spend_on_copy(wanted.size());
    if (text.substr(at).starts_with(wanted)) return at;
  }
  return kNone;
}

Text strip(const Text& text, const Text* characters, Side side) {
  const auto unwanted = [&](char32_t code) {
    return characters == nullptr ? is_space(code) : find_first(characters->view(), encode_utf8(code)) != kNone;
  };
  const size_t begin = side == Side::kRight ? 0 : skip_forward(text.view(), 0, text.size(), unwanted);
  const size_t end = side == Side::kLeft ? text.size() : skip_backward(text.view(), begin, text.size(), unwanted);
  return text.part(begin, std::max(begin, end));
}

std::vector<Text> split(const Text& text, const Text* separator, int64_t count, Side from) {
  count = std::max<int64_t>(count, -1);
  auto parts =
      separator == nullptr ? split_at_spaces(text, count, from) : split_at(text, separator->view(), count, from);
  if (from == Side::kRight) std::reverse(parts.begin(), parts.end());
  return parts;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  constexpr std::u32string_view kBreaks = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  const std::string_view view = text.view();
  std::vector<Text> lines;
  for (size_t begin = 0; begin < view.size();) {
    const size_t end = skip_forward(view, begin, view.size(), [&](char32_t c) { return kBreaks.find(c) == kNone; });
    size_t next = end;
    if (end < view.size()) next += view.substr(end).starts_with("\r\n") ? 2 : character_at(view, end).size;
    add_part(lines, text, begin, keep_ends ? next : end);
    begin = next;
  }
  return lines;
}

Text replace(const Text& text, std::string_view old_text, const Text& new_text, int64_t count) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (count = std::max<int64_t>(count, -1); count != 0; --count) {
    const size_t at = find_first(text.view(), old_text, from);
    if (at == kNone) break;
    result.append(text, copied, at);
    result.append(new_text);
    from = copied = at + old_text.size();
    if (old_text.empty()) {
      if (at == text.size()) break;
      from += character_at(text.view(), at).size;
    }
  }
  result.append(text, copied, text.size());
  return result;
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  if (count_characters(fill.view()) != 1) fail("padding must be one character");
  const auto length = static_cast<int64_t>(count_characters(text.view()));
  const int64_t missing = std::max(width, length) - length;
  int64_t left = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) left = missing / 2 + (missing & width & 1);  // where Python puts the odd one
  Text result;
  result.append_repeated(fill, left);
  result.append(text);
  result.append_repeated(fill, missing - left);
  return result;
}

Text escape_html(const Text& text) {
  constexpr std::string_view kSpecial = "&<>'\"";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text result;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t which = kSpecial.find(text.view()[at]);
    result.append(which == kNone ? text.view().substr(at, 1) : kEntities[which], text.is_literal(at));
  }
  return result;
}

Text change_case(const Text& text, Case wanted) {
  constexpr std::u32string_view kWordOpeners = U"-({[<";
  const std::string_view view = text.view();
  Text result;
  char32_t previous = ' ';
  for (size_t at = 0; at < view.size();) {
    const auto [code, size] = character_at(view, at);
    const bool title = (wanted == Case::kCapitalized && at == 0) || (wanted == Case::kTitle && !is_cased(previous));
    const bool upper = wanted == Case::kUpper ||
                       (wanted == Case::kWordTitle && (is_space(previous) || kWordOpeners.find(previous) != kNone));
    if (!is_cased(code) && size == 1) {
      result.append(text, at, at + size);
    } else if (title || upper) {
      result.append(to_upper(code, title), text.is_literal(at));
    } else {
      const bool last = at + size == view.size() || !is_cased(character_at(view, at + size).code);
      result.append(to_lower(code, last && is_cased(previous)), text.is_literal(at));
    }
    previous = code;
    at += size;
  }
  return result;
}

bool is_upper(std::string_view text) { return has_only_case(text, UTF8PROC_CATEGORY_LU); }

bool is_lower(std::string_view text) { return has_only_case(text, UTF8PROC_CATEGORY_LL); }

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }

bool is_letter_or_number(char32_t code) {
  return is_letter(code) || (category(code) >= UTF8PROC_CATEGORY_ND && category(code) <= UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t code) {
  return code == ' ' || (category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_SO);
}

}  // namespace quern::jinja
