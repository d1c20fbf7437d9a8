#include "text/chat/call_scanner.h"

#include "text/chat/call_markers.h"
#include "text/grammar/notation.h"

namespace quern::chat {

CallScanner::Result CallScanner::scan(std::string_view text, bool final) {
  while (at_ < text.size()) {
    Lookahead next = {text.substr(at_), final};
    if (const Result result = step(next); result != Result::kNeedsMore || next.undecided) return result;
  }
  return final ? Result::kMalformed : Result::kNeedsMore;
}

bool CallScanner::take(Lookahead& next, std::string_view marker, Place place) {
  if (!next.starts_with(marker)) return false;
  at_ += marker.size();
  place_ = place;
  return true;
}

CallScanner::Result CallScanner::step(Lookahead& next) {
  const char byte = next.text[0];
  switch (place_) {
    case Place::kHead: return step_in_head(next);
    case Place::kBrackets: return step_in_brackets(next);
    case Place::kBetweenTags: return step_between_tags(next);
    case Place::kString:
      if (byte == quote_ && !escaped_) place_ = Place::kBrackets;
      escaped_ = byte == '\\' && !escaped_;
      break;
    case Place::kGemmaString:
      if (take(next, grammar::kGemmaQuote, Place::kBrackets) || next.undecided) return Result::kNeedsMore;
      break;
    case Place::kTag:
      if (byte == '\n') return Result::kMalformed;
      if (byte == '>') place_ = after_tag_;
      break;
    case Place::kParameter:
      if (take(next, grammar::kParameterEnd, Place::kBetweenTags) || next.undecided) return Result::kNeedsMore;
      break;
  }
  ++at_;
  return Result::kNeedsMore;
}

CallScanner::Result CallScanner::step_in_head(Lookahead& next) {
  const CallSyntax syntax = format_.calls;
  const char byte = next.text[0];
  // Models of the Qwen family now and then use each other's syntax.
  if (byte == '<' && (syntax == CallSyntax::kQwenXml || syntax == CallSyntax::kQwenJson)) {
    place_ = Place::kBetweenTags;
    return Result::kNeedsMore;
  }
  if (syntax == CallSyntax::kMistral &&
      (take(next, kMistralId, place_) || take(next, kMistralArguments, place_) || next.undecided)) {
    return Result::kNeedsMore;
  }
  if (byte == '{' || byte == '[') {
    place_ = Place::kBrackets;
    return Result::kNeedsMore;
  }
  const bool name_comes_first = syntax == CallSyntax::kGemma4 || syntax == CallSyntax::kMistral;
  if (!is_space(byte) && (!name_comes_first || !is_name_byte(byte) || ++name_length_ > 2 * kMaxToolNameLength)) {
    return Result::kMalformed;
  }
  ++at_;
  return Result::kNeedsMore;
}

CallScanner::Result CallScanner::step_in_brackets(Lookahead& next) {
  if (take(next, grammar::kGemmaQuote, Place::kGemmaString)) return Result::kNeedsMore;
  const CallMarkers markers = call_markers(format_.calls);
  if (next.starts_with(markers.start) || next.starts_with(markers.end) || next.starts_with(format_.reasoning_end)) {
    return Result::kMalformed;
  }
  if (next.undecided) return Result::kNeedsMore;

  const char byte = next.text[0];
  ++at_;
  if (byte == '"' || byte == '\'') {
    quote_ = byte;
    place_ = Place::kString;
  }
  if (byte == '{' || byte == '[') ++depth_;
  return (byte == '}' || byte == ']') && --depth_ == 0 ? Result::kComplete : Result::kNeedsMore;
}

CallScanner::Result CallScanner::step_between_tags(Lookahead& next) {
  if (take(next, kFunctionEnd, place_)) return Result::kComplete;
  if (take(next, kFunctionStart, Place::kTag)) {
    after_tag_ = Place::kBetweenTags;
  } else if (take(next, grammar::kParameterStart, Place::kTag)) {
    after_tag_ = Place::kParameter;
  } else if (is_space(next.text[0])) {
    ++at_;
  } else if (!next.undecided) {
    return Result::kMalformed;
  }
  return Result::kNeedsMore;
}

}  // namespace quern::chat
