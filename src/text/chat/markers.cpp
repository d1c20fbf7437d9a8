#include "text/chat/markers.h"

#include <algorithm>

namespace quern::chat {
namespace {

using Verdict = MarkerMatch::Verdict;

constexpr size_t kMaxGap = 64;
constexpr size_t kMaxHole = kMaxToolNameLength + 16;  // Kimi's call number follows the name without a break

// `follower` is the marker's next byte, or 0 at its end.
bool fits_hole(char hole, char byte, char follower) {
  if (hole == kNumberHole) return is_digit(byte);
  return hole == kKeyHole ? byte != follower && byte != '\n' : is_name_byte(byte);
}

bool is_tag_letter(char byte) { return (byte >= 'A' && byte <= 'Z') || byte == '_' || byte == '/' || byte == ' '; }

}  // namespace

std::string_view trim_start(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string replaced(std::string_view text, std::string_view part, std::string_view replacement) {
  std::string result;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part)) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + part.size());
  }
  return result.append(text);
}

size_t tag_length(std::string_view text) {
  if (text.size() < 3 || is_space(text[1])) return 0;
  if (text[0] == '<') {
    const size_t end = text.find_first_of("<>\n", 1);
    return end != std::string_view::npos && text[end] == '>' ? end + 1 : 0;
  }
  if (text[0] != '[') return 0;
  const size_t end = std::find_if_not(text.begin() + 1, text.end(), is_tag_letter) - text.begin();
  return end > 1 && end < text.size() && text[end] == ']' ? end + 1 : 0;
}

bool has_tag(std::string_view text) {
  while (!text.empty() && tag_length(text) == 0) text.remove_prefix(1);
  return !text.empty();
}

std::string_view common_start(std::string_view a, std::string_view b) {
  const size_t shared = std::ranges::mismatch(a, b).in1 - a.begin();
  const auto unit_length = [](std::string_view text) -> size_t {
    if (const size_t tag = tag_length(text); tag > 0) return tag;
    const auto in_word = [](char byte) { return is_alphanumeric(byte) || (byte & 0x80) != 0; };
    return std::max<size_t>(std::ranges::find_if_not(text, in_word) - text.begin(), 1);
  };
  size_t whole = 0;
  while (whole < shared) {
    const size_t next = whole + std::max(unit_length(a.substr(whole)), unit_length(b.substr(whole)));
    if (next > shared) break;
    whole = next;
  }
  return a.substr(0, whole);
}

MarkerMatch match_marker(std::string_view marker, std::string_view text) {
  const size_t exact_from = trim_end(marker).size();
  if (exact_from == 0) return {};
  MarkerMatch match;
  size_t at = 0;
  for (size_t i = 0; i < marker.size(); ++i) {
    const char wanted = marker[i];
    if (i < exact_from && is_space(wanted)) continue;
    const bool is_tight = at == 0 || i >= exact_from || (wanted == kKeyHole && !is_space(marker[i - 1])) ||
                          marker[i - 1] == '<' || (is_alphanumeric(marker[i - 1]) && is_alphanumeric(wanted));
    for (const size_t gap = at; !is_tight && at < text.size() && is_space(text[at]); ++at) {
      if (at - gap == kMaxGap) return {};
    }
    if (at == text.size()) return {.verdict = Verdict::kUndecided};
    if (kHoles.find(wanted) == std::string_view::npos) {
      if (text[at++] != wanted) return {};
      continue;
    }

    const char follower = i + 1 < marker.size() ? marker[i + 1] : '\0';
    size_t end = at;
    for (; end < text.size() && fits_hole(wanted, text[end], follower); ++end) {
      if (end - at == kMaxHole) return {};
    }
    if (end == text.size()) return {.verdict = Verdict::kUndecided};
    std::string_view filling = text.substr(at, end - at);
    if (fits_hole(wanted, follower, follower)) filling = filling.substr(0, filling.rfind(follower));
    if (filling.empty()) return {};
    if (wanted != kNumberHole) (wanted == kIdHole ? match.id : match.name) = filling;
    at += filling.size();
  }
  match.verdict = Verdict::kYes;
  match.length = at;
  return match;
}

bool Lookahead::matches(std::string_view marker) {
  if (undecided) return false;
  const MarkerMatch match = match_marker(marker, text);
  undecided = match.verdict == Verdict::kUndecided && !final;
  if (match.verdict == Verdict::kYes) found = match;
  return match.verdict == Verdict::kYes;
}

bool Lookahead::starts_with(std::string_view exact) {
  if (exact.empty() || undecided) return false;
  undecided = !final && text.size() < exact.size() && exact.starts_with(text);
  if (!text.starts_with(exact)) return false;
  found = {.verdict = Verdict::kYes, .length = exact.size()};
  return true;
}

}  // namespace quern::chat
