#include "text/chat/call_reader.h"

#include <utility>

#include "text/chat/tool_schemas.h"

namespace quern::chat {
namespace {

using Kind = ReplyDelta::Kind;

// A shorter id would recur within a conversation.
std::string_view usable_id(std::string_view id) { return id.size() >= 9 ? id : std::string_view(); }

}  // namespace

CallReader::Result CallReader::read(std::string_view& rest, std::vector<ReplyDelta>& deltas) {
  Result result = Result::kNeedsMore;
  while (!rest.empty() && result == Result::kNeedsMore) {
    Lookahead next = {rest};
    const std::optional<size_t> length = step(next, deltas);
    if (next.undecided) break;
    if (!length && place_ == Place::kHead) return Result::kNoCall;
    rest.remove_prefix(length.value_or(0));
    if (!length || place_ == Place::kEnded) result = Result::kEnded;
  }
  send_arguments(deltas);
  return result;
}

void CallReader::finish(std::vector<ReplyDelta>& deltas) {
  if (place_ == Place::kTail) end_call(deltas);
}

std::optional<size_t> CallReader::step(Lookahead& next, std::vector<ReplyDelta>& deltas) {
  switch (place_) {
    case Place::kHead:
      for (const std::string& head : syntax_->heads) {
        if (next.matches(trim(head)) && begin_call(next.found, deltas)) return next.found.length;
      }
      break;
    case Place::kArguments: return step_in_arguments(next, deltas);
    case Place::kTail: return step_in_tail(next, deltas);
    case Place::kAfterCall:
      if (is_space(next.text[0])) return 1;
      if (next.matches(trim(syntax_->next)) && begin_call(next.found, deltas)) return next.found.length;
      if (!next.matches(trim(syntax_->close))) break;
      place_ = Place::kEnded;
      return next.found.length;
    case Place::kEnded: break;
  }
  return std::nullopt;
}

std::optional<size_t> CallReader::step_in_arguments(Lookahead& next, std::vector<ReplyDelta>& deltas) {
  if (!tags_) {
    const bool fits = value_.push(next.text[0], call_.arguments);
    if (!fits || (!call_.arguments.empty() && call_.arguments[0] != '{')) return std::nullopt;
    if (value_.done()) place_ = Place::kTail;
    if (value_.done() && trim(syntax_->tail).empty()) end_call(deltas);
    return 1;
  }
  if (const std::optional<size_t> length = tags_->step(next, call_.arguments)) return length;
  if (!tags_->between_parameters() || !next.matches(trim(syntax_->tail))) return std::nullopt;
  call_.arguments += '}';
  end_call(deltas);
  return next.found.length;
}

std::optional<size_t> CallReader::step_in_tail(Lookahead& next, std::vector<ReplyDelta>& deltas) {
  if (is_space(next.text[0])) return 1;
  const bool found = next.matches(trim(syntax_->tail));
  if (next.undecided) return std::nullopt;
  if (found && call_.id.empty()) call_.id = usable_id(next.found.id);
  end_call(deltas);
  return found ? next.found.length : 0;
}

bool CallReader::begin_call(const MarkerMatch& head, std::vector<ReplyDelta>& deltas) {
  const nlohmann::ordered_json* function = find_function(*tools_, head.name);
  if (function == nullptr) return false;
  call_ = {.name = std::string(head.name), .id = std::string(usable_id(head.id))};
  deltas.push_back({.kind = Kind::kCallStart, .call = call_});
  place_ = Place::kArguments;
  value_ = ValueStream(syntax_->arguments == ArgumentSyntax::kPython);
  if (syntax_->arguments == ArgumentSyntax::kTags) {
    tags_.emplace(syntax_->tags, *function);
    call_.arguments = "{";
  }
  return true;
}

void CallReader::end_call(std::vector<ReplyDelta>& deltas) {
  send_arguments(deltas);
  deltas.push_back({.kind = Kind::kCall, .call = std::exchange(call_, {})});
  sent_ = 0;
  place_ = Place::kAfterCall;
}

void CallReader::send_arguments(std::vector<ReplyDelta>& deltas) {
  if (sent_ == call_.arguments.size()) return;
  deltas.push_back({.kind = Kind::kArguments, .text = call_.arguments.substr(sent_)});
  sent_ = call_.arguments.size();
}

}  // namespace quern::chat
