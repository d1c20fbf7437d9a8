#include "text/reply_stream.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace quern {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";
constexpr char kHidden = '\xFF';  // holds the place of a hidden byte, and is no part of any character

// Moves the settled characters out of `bytes`, leaving at most the start of one.
std::string take_characters(std::string& bytes) {
  std::string characters;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Utf8Char next = first_char(rest);
    if (next.form == Utf8Char::Form::kCutOff) break;
    characters += next.valid() ? rest.substr(0, next.length) : kReplacement;
    rest.remove_prefix(next.length);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return characters;
}

}  // namespace

ReplyStream::StopMatcher::StopMatcher(std::string stop) : text(std::move(stop)), fallback(text.size()) {
  for (size_t length = 2; length < text.size(); ++length) {
    fallback[length] = after(fallback[length - 1], text[length - 1]);
  }
}

size_t ReplyStream::StopMatcher::after(size_t length, char next) const {
  while (length > 0 && text[length] != next) length = fallback[length];
  return text[length] == next ? length + 1 : 0;
}

ReplyStream::ReplyStream(std::vector<std::string> stops) {
  for (std::string& stop : stops) {
    // A stop string that is not UTF-8 could only match by cutting a character in two.
    if (!stop.empty() && valid_utf8_length(stop) == stop.size()) matchers_.emplace_back(std::move(stop));
  }
  std::ranges::sort(matchers_,
                    [](const StopMatcher& a, const StopMatcher& b) { return a.text.size() > b.text.size(); });
}

std::string ReplyStream::push(std::string_view piece) {
  if (stopped()) return {};
  partial_ += piece;
  return release(take_characters(partial_));
}

std::string ReplyStream::push_hidden(std::string_view text) { return stopped() ? std::string() : release(text, true); }

std::string ReplyStream::flush() {
  if (stopped()) return {};
  const std::string last = release(partial_.empty() ? std::string_view() : kReplacement);
  partial_.clear();
  for (StopMatcher& matcher : matchers_) matcher.matched = 0;
  return last + take_held(held_.size());
}

std::optional<std::string_view> ReplyStream::stop() const {
  if (!hit_) return std::nullopt;
  return matchers_[*hit_].text;
}

bool ReplyStream::has_stop(std::string_view text) const {
  return std::ranges::find(matchers_, text, &StopMatcher::text) != matchers_.end();
}

std::string ReplyStream::take_held(size_t size) {
  std::string taken = held_.substr(0, size);
  held_.erase(0, size);
  std::erase(taken, kHidden);
  return taken;
}

std::string ReplyStream::release(std::string_view characters, bool hidden) {
  for (const char next : characters) {
    held_ += hidden ? kHidden : next;
    for (size_t i = 0; i < matchers_.size(); ++i) {
      StopMatcher& matcher = matchers_[i];
      matcher.matched = matcher.after(matcher.matched, next);
      if (matcher.matched == matcher.text.size()) {
        hit_ = i;
        held_.resize(held_.size() - matcher.matched);
        return take_held(held_.size());
      }
    }
  }
  size_t unsettled = 0;
  for (const StopMatcher& matcher : matchers_) unsettled = std::max(unsettled, matcher.matched);
  return take_held(held_.size() - unsettled);
}

}  // namespace quern
