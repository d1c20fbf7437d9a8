#include "text/chat/reply_parser.h"

#include <optional>
#include <utility>

#include "text/chat/call_markers.h"
#include "text/chat/call_reader.h"
#include "text/chat/call_scanner.h"
#include "text/grammar/notation.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {

using chat::CallScanner;

std::string_view ReplyFormat::piece(const Tokenizer& tokenizer, Token token) const {
  const std::string_view text = tokenizer.piece(token, true);
  const chat::CallMarkers markers = chat::call_markers(calls);
  const bool is_marker =
      reasoning_start.starts_with(text) || text == reasoning_end || text == markers.start || text == markers.end ||
      (calls == CallSyntax::kGemma4 && text == grammar::kGemmaQuote) ||
      (calls == CallSyntax::kMistral && (text == chat::kMistralId || text == chat::kMistralArguments));
  return is_marker ? text : tokenizer.piece(token);
}

// Each step looks at the text from one position on, and waits if more text could change what it does. That is why the
// division into pieces cannot matter.
class ReplyParser::Reader {
 public:
  explicit Reader(ReplyFormat format)
      : format_(std::move(format)),
        markers_(chat::call_markers(format_.calls)),
        in_reasoning_(format_.starts_in_reasoning),
        at_start_(!format_.continues),
        has_text_(format_.continues),
        trims_start_(in_reasoning_) {}

  std::vector<ReplyDelta> read(std::string_view text, bool final) {
    pending_ += text;
    rest_ = pending_;
    while (!rest_.empty() && (scanner_ ? step_in_call(final) : step_in_text(final))) {
    }
    pending_.erase(0, pending_.size() - rest_.size());
    if (final && !in_reasoning_ && !has_calls_ && (has_text_ || !trims_start_)) emit(std::exchange(space_, {}));
    return std::exchange(deltas_, {});
  }

 private:
  // Both kinds of step return whether they could be taken.
  bool step_in_text(bool final) {
    chat::Lookahead next = {rest_, final};
    const auto take = [&](std::string_view marker) {
      const bool found = next.starts_with(marker);
      if (found) skip(marker.size());
      return found;
    };
    if (at_start_ && take(format_.reasoning_start)) {
      begin_section(true);
    } else if ((in_reasoning_ || end_is_owed_) && take(format_.reasoning_end)) {
      begin_section(false);
      end_is_owed_ = false;
    } else if (after_call_ && (take(markers_.end) || (format_.calls == CallSyntax::kLlama3 && take(";")))) {
      space_.clear();
    } else if (const std::optional<size_t> marker_size = call_start(next)) {
      marker_size_ = *marker_size;
      scanner_.emplace(format_);
    } else if (!next.undecided) {
      add_byte(rest_[0]);
      skip(1);
    }
    return !next.undecided;
  }

  // The size of the marker, if a call may start here.
  std::optional<size_t> call_start(chat::Lookahead& next) const {
    if (not_calls_ > 0 || (in_reasoning_ && !format_.call_ends_reasoning)) return std::nullopt;
    if (next.starts_with(markers_.start)) return markers_.start.size();
    // Qwen3-Coder often leaves out the outer tags.
    if (format_.calls == CallSyntax::kQwenXml && next.starts_with(chat::kFunctionStart)) return 0;
    if (format_.calls == CallSyntax::kLlama3 && !in_reasoning_ && !has_text_ && next.starts_with("{")) return 0;
    return std::nullopt;
  }

  bool step_in_call(bool final) {
    const std::string_view body = rest_.substr(marker_size_);
    const CallScanner::Result result = scanner_->scan(body, final);
    if (result == CallScanner::Result::kNeedsMore) return false;
    const size_t length = scanner_->length();
    scanner_.reset();

    std::vector<ToolCall> calls;
    if (result == CallScanner::Result::kComplete)
      calls = chat::read_calls(body.substr(0, length), format_, marker_size_ > 0);
    if (calls.empty()) {
      // The text is read again, but not in search of calls, which could take quadratic time.
      not_calls_ = marker_size_ + length;
      if (format_.calls == CallSyntax::kLlama3) skip(marker_size_);
      return true;
    }
    for (ToolCall& call : calls) deltas_.push_back({.kind = ReplyDelta::Kind::kCall, .call = std::move(call)});
    skip(marker_size_ + length);
    if (in_reasoning_) {
      begin_section(false);
      end_is_owed_ = true;
    }
    space_.clear();
    at_start_ = false;
    trims_start_ = has_calls_ = after_call_ = true;
    return true;
  }

  void skip(size_t size) {
    rest_.remove_prefix(size);
    not_calls_ -= std::min(not_calls_, size);
  }

  void begin_section(bool reasoning) {
    in_reasoning_ = reasoning;
    at_start_ = has_text_ = false;
    trims_start_ = true;
    space_.clear();
  }

  // White space waits, since next to a marker it belongs to the marker.
  void add_byte(char byte) {
    if (chat::is_space(byte)) {
      space_ += byte;
      return;
    }
    if (has_text_ || !trims_start_) emit(space_);
    space_.clear();
    emit({&byte, 1});
    has_text_ = true;
    at_start_ = after_call_ = false;
  }

  void emit(std::string_view text) {
    if (text.empty()) return;
    const ReplyDelta::Kind kind = in_reasoning_ ? ReplyDelta::Kind::kReasoning : ReplyDelta::Kind::kContent;
    if (deltas_.empty() || deltas_.back().kind != kind) deltas_.push_back({.kind = kind});
    deltas_.back().text += text;
  }

  const ReplyFormat format_;
  const chat::CallMarkers markers_;
  std::string pending_;
  std::string_view rest_;  // of `pending_`, during `read`
  std::string space_;
  std::vector<ReplyDelta> deltas_;

  std::optional<CallScanner> scanner_;  // while `rest_` starts with a call
  size_t marker_size_ = 0;
  size_t not_calls_ = 0;  // bytes of `rest_`

  bool in_reasoning_;
  bool at_start_;  // only white space has come
  bool has_text_;  // in this section, the reasoning or the content
  bool trims_start_;
  bool has_calls_ = false;
  bool after_call_ = false;
  bool end_is_owed_ = false;  // a call ended the reasoning, and its marker may yet come
};

ReplyParser::ReplyParser(ReplyFormat format) : reader_(std::make_unique<Reader>(std::move(format))) {}
ReplyParser::~ReplyParser() = default;
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;

std::vector<ReplyDelta> ReplyParser::push(std::string_view text) { return reader_->read(text, false); }
std::vector<ReplyDelta> ReplyParser::finish() { return reader_->read({}, true); }

}  // namespace quern
