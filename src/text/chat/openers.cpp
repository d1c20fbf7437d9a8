#include "text/chat/openers.h"

#include <algorithm>

#include "text/chat/markers.h"

namespace quern::chat {
namespace {

using Place = Opener::Place;

// Whether a text that matches `start` may yet turn out to be reasoning or content.
bool starts_other_marker(std::string_view start, const Dialect& dialect) {
  const auto fits = [start](const std::string& other) {
    return match_marker(start, trim_start(other)).verdict == MarkerMatch::Verdict::kYes;
  };
  return fits(dialect.reasoning_start) || fits(dialect.reasoning_end) ||
         std::ranges::any_of(dialect.content_starts, fits) || std::ranges::any_of(dialect.content_ends, fits);
}

// The earliest point at which the head cannot be anything but a call. It lies before the tool's name where it can, so
// that the name is constrained.
Opener opener_of(std::string_view head, const Dialect& dialect) {
  const std::string_view lead = head.substr(0, head.rfind(kNameHole));
  const Place place = tag_length(head) > 0 ? Place::kInContent : Place::kBeforeText;
  for (size_t at = 0; at < lead.size(); ++at) {
    const size_t length = tag_length(lead.substr(at));
    const std::string_view start = lead.substr(0, at + length);
    if (length > 0 && !starts_other_marker(start, dialect)) return {std::string(start), place};
  }
  if (lead.empty() || (place == Place::kBeforeText && (lead[0] == '{' || lead[0] == '['))) {
    // Only the white space after it ends a name that stands alone.
    const std::string_view whole = trim_end(head);
    return {std::string(whole.ends_with(kNameHole) ? head : whole), Place::kBeforeText, true};
  }
  const size_t bracket = lead.find_first_of("[{");
  if (is_alphanumeric(lead[0]) && bracket != std::string_view::npos)
    return {std::string(lead.substr(0, bracket + 1)), Place::kInContent};
  return {std::string(trim_end(lead)), place};
}

void find_tokens(CallSyntax& calls, const Tokenizer& tokenizer) {
  std::string last_bytes;
  for (const Opener& opener : calls.openers) last_bytes += opener.marker.back();
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view piece = tokenizer.piece(token);
    if (piece.size() < 2 || piece.find_first_of(last_bytes) >= piece.size() - 1) continue;
    calls.finishing_tokens.push_back(token);
    const auto lies_within = [piece](const Opener& opener) {
      for (size_t at = 0; at < piece.size(); ++at) {
        if (match_marker(opener.marker, piece.substr(at)).verdict == MarkerMatch::Verdict::kYes) return true;
      }
      return false;
    };
    if (std::ranges::any_of(calls.openers, lies_within)) calls.opening_tokens.push_back(token);
  }
}

}  // namespace

void find_openers(Dialect& dialect, const Tokenizer& tokenizer) {
  std::vector<Opener>& openers = dialect.calls.openers;
  const auto add = [&openers](Opener opener) {
    if (std::ranges::count(openers, opener) == 0) openers.push_back(std::move(opener));
  };
  for (const std::string& spaced : dialect.calls.heads) {
    const std::string_view head = trim_start(spaced);
    const Opener opener = opener_of(head, dialect);
    add(opener);
    // Reasoning often mentions the first tag, so there it takes all that comes before the name.
    if (opener.place == Place::kInContent && tag_length(head) > 0) {
      const std::string_view lead = trim_end(head.substr(0, head.find_first_of(kHoles)));
      add({lead.size() > opener.marker.size() ? std::string(lead) : opener.marker, Place::kInReasoning});
    }
  }
  find_tokens(dialect.calls, tokenizer);
}

}  // namespace quern::chat
