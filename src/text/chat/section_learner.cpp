#include "text/chat/section_learner.h"

#include <algorithm>

#include "base/strings.h"
#include "text/chat/markers.h"

namespace quern::chat {
namespace {

using namespace sample;

constexpr size_t kMaxMarker = 200;
constexpr size_t kNowhere = std::string_view::npos;

bool is_marker(std::string_view text) { return !trim(text).empty() && text.size() <= kMaxMarker && !has(text, "Zq"); }

std::string_view before(std::string_view text, std::string_view word) { return text.substr(0, text.find(word)); }

// These two leave the text as it is unless the marker is there.
std::string_view without_start(std::string_view text, std::string_view marker) {
  const MarkerMatch match = match_marker(trim(marker), trim_start(text));
  return match.verdict == MarkerMatch::Verdict::kYes ? trim_start(text).substr(match.length) : text;
}

std::string_view without_end(std::string_view text, std::string_view marker) {
  const std::string_view whole = trim_end(text);
  if (trim(marker).empty() || !whole.ends_with(trim(marker))) return text;
  return whole.substr(0, whole.size() - trim(marker).size());
}

// Up to the end of the first tag, or nothing.
std::string_view first_tag(std::string_view text) {
  const size_t length = tag_length(trim_start(text));
  return text.substr(0, length > 0 ? leading_space(text).size() + length : 0);
}

size_t last_tag(std::string_view text) {
  for (size_t at = text.size(); at-- > 0;) {
    if (tag_length(text.substr(at)) > 0) return at;
  }
  return kNowhere;
}

}  // namespace

// `before` is all that a turn has before its reasoning.
std::string SectionLearner::reasoning_start_in(std::string_view before) const {
  const std::string on = turns_.generation_prompt();
  if (before.starts_with(trim_end(on)) && is_marker(before.substr(trim_end(on).size())))
    return std::string(before.substr(common_start(before, on).size()));

  // The generation prompt opens the reasoning, so the marker is what it lacks with thinking off, or else its last tag.
  size_t at = common_start(before, turns_.generation_prompt({.thinking = false})).size();
  const std::string_view own = trim(before.substr(at));
  if (own.empty() || (tag_length(own) == 0 && at > 0 && before[at - 1] == '>')) at = last_tag(before.substr(0, at));
  return at == kNowhere ? std::string() : std::string(before.substr(at));
}

bool SectionLearner::learn_reasoning() {
  const std::string answer = turns_.reply("ur");
  const std::string call = turns_.reply("uR");
  const std::string_view to_answer = between(answer, kThought, kAnswer);
  const std::string_view to_call = between(call, kThought, kTool);
  const bool with_answer = has(answer, kThought);
  const std::string_view lead = before(with_answer ? answer : call, kThought);
  if (!with_answer && !has(call, kThought)) return false;

  std::string start = reasoning_start_in(lead);
  std::string_view end = with_answer ? to_answer : first_tag(to_call);
  // Apriel's prompt has a phrase that its history leaves out.
  if (const std::string on = turns_.generation_prompt(); on.starts_with(lead)) {
    const std::string_view phrase = std::string_view(on).substr(lead.size());
    if (is_marker(phrase) && !has_tag(phrase)) start = phrase;
  }
  if (!is_marker(start) || !is_marker(end)) return false;
  dialect_.reasoning_start = std::move(start);

  // What leads to an answer may end with a marker that only content has.
  if (with_answer) {
    const std::string plain = turns_.reply("ua");
    const std::string_view content_start = without_header(before(plain, kAnswer));
    const std::string_view own = without_end(end, content_start);
    const std::string_view shared = common_start(end, to_call);
    if (own.size() < end.size() && is_marker(own)) {
      end = trim_end(own);
    } else if (has(call, kValue) && is_marker(shared) && is_marker(end.substr(shared.size()))) {
      end = shared;
    }
  }
  dialect_.reasoning_end = end;
  return true;
}

std::string_view SectionLearner::without_header(std::string_view turn) const {
  const std::string on = turns_.generation_prompt();
  // The prompt may open the reasoning, and may close it too.
  const std::string_view opened = without_end(on, dialect_.reasoning_end);
  const std::string_view header = without_end(opened, dialect_.reasoning_start);
  return turn.substr(common_start(turn, header.size() < opened.size() ? header : on).size());
}

std::string_view SectionLearner::without_reasoning(std::string_view turn) const {
  return without_start(without_start(without_header(turn), dialect_.reasoning_start), dialect_.reasoning_end);
}

void SectionLearner::add_content_end(std::string_view marker) {
  Names& ends = dialect_.content_ends;
  if (!is_marker(marker) || contains(ends, trim(marker))) return;
  const auto is_shorter = [&](const std::string& end) { return end.size() < trim(marker).size(); };
  ends.emplace(std::ranges::find_if(ends, is_shorter), trim(marker));
}

void SectionLearner::learn_content() {
  const std::string plain = turns_.reply("ua");
  if (!has(plain, kAnswer)) return;
  const std::string_view start = without_reasoning(before(plain, kAnswer));
  // Without a tag it might be how an answer begins, unless the generation prompt stops short of it.
  const bool is_cut_short = !dialect_.calls.heads.empty() && plain.starts_with(turns_.generation_prompt());
  if (is_marker(start) && (has_tag(start) || is_cut_short)) {
    dialect_.content_starts.emplace_back(start);
    if (has_tag(start)) add_content_end(dialect_.reasoning_end);
  }
  dialect_.pads_content = !trailing_space(before(plain, kAnswer)).empty() &&
                          trailing_space(turns_.generation_prompt({.thinking = false})).empty();
  std::string_view end = between(plain, kAnswer);
  end = end.substr(0, turns_.find_ending(end));
  if (has_tag(end)) add_content_end(end);
}

void SectionLearner::learn_between_content_and_calls() {
  const std::string whole = dialect_.calls.heads[0];
  std::string_view head = without_reasoning(whole);
  // Some templates write content that is empty.
  if (!dialect_.content_starts.empty()) head = without_start(head, dialect_.content_starts[0]);
  const std::string_view unshortened = head;
  for (const std::string& end : dialect_.content_ends) {
    if (head.size() < unshortened.size()) break;
    const std::string_view shared = common_start(trim_start(head), end);
    if (has_tag(shared) && !trim_start(head).substr(shared.size()).starts_with(kNameHole))
      head = trim_start(head).substr(shared.size());
    if (trim(shared) == end) head = without_start(unshortened, end);
  }
  if (const size_t ending = turns_.find_ending(head); ending != kNowhere)
    head.remove_prefix(ending + std::max<size_t>(tag_length(head.substr(ending)), 1));
  if (has(head, {&kNameHole, 1})) dialect_.calls.heads[0] = head;

  const std::string both = turns_.reply("uk");
  const std::string_view lead = before(both, kTool);
  if (!has(both, kValue) || !has(lead, kAnswer)) return;
  const std::string_view start = without_reasoning(before(lead, kAnswer));
  if (!dialect_.content_starts.empty() && is_marker(start) && trim(start) != trim(dialect_.content_starts[0]))
    dialect_.content_starts.emplace_back(start);
  // The head is known only as far as its first hole.
  const std::string_view gap = between(lead, kAnswer);
  const std::string_view known = trim(head.substr(0, head.find_first_of(kHoles)));
  if (const size_t at = gap.rfind(known); at != kNowhere && turns_.find_ending(gap.substr(0, at)) == kNowhere)
    add_content_end(gap.substr(0, at));
}

}  // namespace quern::chat
