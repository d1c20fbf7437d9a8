#include "text/chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/call_reader.h"
#include "text/chat/dialect.h"
#include "text/chat/markers.h"
#include "text/chat/tool_schemas.h"
#include "text/reply_stream.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {

using chat::CallReader;
using chat::Lookahead;
using chat::Opener;
using chat::trim;
using Kind = ReplyDelta::Kind;

std::optional<ReasoningFormat> reasoning_format_named(std::string_view name) {
  if (name == "auto" || name == "deepseek") return ReasoningFormat::kApart;
  if (name == "deepseek-legacy") return ReasoningFormat::kBoth;
  return name == "none" ? std::optional(ReasoningFormat::kInContent) : std::nullopt;
}

std::string opening_key(std::string_view opener, std::string_view tool) {
  return std::string(opener).append(tool).append(1, '\0');
}

// Each step looks at the text from one position on, and waits if more text could change what it does. That is why the
// division into pieces cannot matter.
class ReplyParser::Reader {
 public:
  Reader(ReplyFormat format, std::vector<std::string> stops)
      : format_(std::move(format)),
        stops_(std::move(stops)),
        in_reasoning_(format_.starts_in_reasoning),
        has_text_(format_.continues || !format_.dialect),
        trims_start_(in_reasoning_ || (format_.dialect && format_.dialect->pads_content && !format_.constrained)),
        may_reason_(!in_reasoning_),
        shows_reasoning_(in_reasoning_ && format_.continues) {}

  std::vector<ReplyDelta> push(std::string_view text) { return read(characters_.push(text), false); }

  std::vector<ReplyDelta> push_control(std::string_view text) {
    if (!text.empty()) controls_.push_back({position_ + pending_.size(), text.size()});
    return read(text, false);
  }

  std::vector<ReplyDelta> finish() { return read(characters_.flush(), true); }

  std::optional<std::string_view> stop() const { return stops_.stop(); }
  bool in_reasoning() const { return in_reasoning_; }
  bool holds_text() const { return !pending_.empty() || !characters_.partial().empty(); }
  const std::optional<std::string>& opening() const { return opening_; }

  // A quick test that is true whenever `text` would open a call.
  bool may_open(std::string_view text) const {
    const std::string all = std::string(pending_).append(characters_.partial()).append(text);
    for (size_t at = 0; at < all.size(); ++at) {
      for (const Opener& opener : format_.dialect->calls.openers) {
        if (Lookahead{std::string_view(all).substr(at)}.matches(opener.marker)) return true;
      }
    }
    return false;
  }

 private:
  struct Control {
    size_t position;
    size_t size;
  };

  std::vector<ReplyDelta> read(std::string_view text, bool final) {
    opening_.reset();
    pending_ += text;
    rest_ = pending_;
    while (!rest_.empty() && !stops_.stopped() && (calls_ ? step_in_calls(final) : step_in_text(final))) {
    }
    pending_.erase(0, stops_.stopped() ? pending_.size() : pending_.size() - rest_.size());
    rest_ = {};
    std::erase_if(controls_, [this](const Control& control) { return control.position < position_; });
    if (final) end_reply();
    return std::exchange(deltas_, {});
  }

  void end_reply() {
    if (calls_) {
      calls_->finish(deltas_);
      calls_.reset();
      return;
    }
    if (in_reasoning_) return;
    if (!has_text_ && !trims_start_) add_content(stops_.push(std::exchange(space_, {})));
    add_content(stops_.flush());
    if (!has_calls_ && (has_text_ || !trims_start_)) emit(Kind::kContent, std::exchange(space_, {}));
  }

  // Both kinds of step return whether they could be taken.
  bool step_in_text(bool final) {
    Lookahead next = {rest_, final};
    if (format_.dialect && !chat::is_space(rest_[0]) && take_marker(next)) return true;
    if (next.undecided) return false;
    no_call_here_ = false;
    const auto control = std::ranges::find(controls_, position_, &Control::position);
    if (control == controls_.end()) {
      add_byte(rest_[0]);
      skip(1);
    } else {
      if (!in_reasoning_) add_content(stops_.push_hidden(rest_.substr(0, control->size)));
      skip(control->size);
    }
    return true;
  }

  bool take_marker(Lookahead& next) {
    const chat::Dialect& dialect = *format_.dialect;
    const auto matches = [&](const std::string& marker) { return next.matches(trim(marker)); };
    const auto take = [&](const std::string& marker) {
      if (!matches(marker)) return false;
      if (!stops_at(trim(marker))) skip(next.found.length);
      return true;
    };
    const bool has_headers = !dialect.content_starts.empty();  // then a reply is any number of messages
    const bool before_text = !in_reasoning_ && !has_text_;
    if (before_text && may_reason_ && take(dialect.reasoning_start)) {
      begin_section(true);
    } else if ((in_reasoning_ || before_text) && take(dialect.reasoning_end)) {
      begin_section(false);
      may_reason_ = has_headers;
    } else if (opens_call(next)) {
      return true;
    } else if (before_text && std::ranges::any_of(dialect.content_starts, take)) {
      begin_section(false);
      may_reason_ = false;
    } else if (!in_reasoning_ && std::ranges::any_of(dialect.content_ends, matches)) {
      add_content(stops_.push_hidden(rest_.substr(0, next.found.length)));
      skip(next.found.length);
      begin_section(false);
      may_reason_ = has_headers;
    } else {
      return false;
    }
    return true;
  }

  bool stops_at(std::string_view marker) {
    if (!stops_.has_stop(marker)) return false;
    add_content(stops_.flush());
    stops_.push_hidden(marker);
    return true;
  }

  bool applies(const Opener& opener) const {
    if (in_reasoning_) return opener.place == Opener::Place::kInReasoning && !format_.constrained;
    if (opener.place == Opener::Place::kInReasoning) return false;
    return !has_text_ || (opener.place == Opener::Place::kInContent && !format_.constrained);
  }

  bool opens_call(Lookahead& next) {
    if (!format_.tools || no_call_here_) return false;
    for (const Opener& opener : format_.dialect->calls.openers) {
      if (!applies(opener) || !next.matches(opener.marker)) continue;
      const std::string_view tool = opener.needs_tool ? next.found.name : std::string_view();
      if (opener.needs_tool && chat::find_function(*format_.tools, tool) == nullptr) continue;
      if (stops_at(opener.marker)) return true;
      // Copying the rest for each of many openers in one piece would take quadratic time.
      if (!opening_) {
        opening_ = opening_key(opener.marker, tool);
        opening_->append(rest_.substr(next.found.length)).append(characters_.partial());
      }
      add_content(stops_.flush());
      calls_.emplace(format_.dialect->calls, *format_.tools);
      return true;
    }
    return false;
  }

  bool step_in_calls(bool final) {
    std::string_view rest = rest_;
    std::vector<ReplyDelta> read;
    const CallReader::Result result = calls_->read(rest, read);
    if (!read.empty()) {
      begin_section(false);
      has_calls_ = true;
      std::ranges::move(read, std::back_inserter(deltas_));
    }
    const bool waits = result == CallReader::Result::kNeedsMore;
    // What is undecided at the end is the start of a marker, and no text.
    skip(rest_.size() - (waits && final ? 0 : rest.size()));
    if (waits) return false;
    no_call_here_ = result == CallReader::Result::kNoCall;
    calls_.reset();
    return true;
  }

  void skip(size_t size) {
    rest_.remove_prefix(size);
    position_ += size;
  }

  void begin_section(bool reasoning) {
    add_content(stops_.flush());
    if (std::exchange(shows_reasoning_, false) && format_.reasoning != ReasoningFormat::kApart)
      emit(Kind::kContent, format_.dialect->reasoning_end);
    may_reason_ = may_reason_ && !reasoning && !in_reasoning_;
    in_reasoning_ = reasoning;
    has_text_ = no_call_here_ = false;
    trims_start_ = true;
    space_.clear();
  }

  // White space waits, since next to a marker it belongs to the marker.
  void add_byte(char byte) {
    if (chat::is_space(byte) && (in_reasoning_ || !has_text_)) {
      space_ += byte;
      return;
    }
    const bool is_first = !std::exchange(has_text_, true);
    if (is_first && trims_start_) space_.clear();
    if (in_reasoning_) return add_reasoning(std::exchange(space_, {}) + byte);
    add_content(stops_.push(is_first ? std::exchange(space_, {}) + byte : std::string(1, byte)));
  }

  void add_reasoning(std::string_view text) {
    const bool is_first = !std::exchange(shows_reasoning_, true);
    if (format_.reasoning != ReasoningFormat::kInContent) emit(Kind::kReasoning, text);
    if (format_.reasoning == ReasoningFormat::kApart) return;
    if (is_first) emit(Kind::kContent, chat::trim_start(format_.dialect->reasoning_start));
    emit(Kind::kContent, text);
  }

  // Takes what the stops have let through.
  void add_content(std::string_view text) {
    const std::string_view settled = format_.dialect ? chat::trim_end(text) : text;
    if (!settled.empty()) emit(Kind::kContent, std::exchange(space_, {}).append(settled));
    space_ += text.substr(settled.size());
  }

  void emit(Kind kind, std::string_view text) {
    if (text.empty()) return;
    // With reasoning in both places, the two kinds alternate, and each must still get whole characters.
    const size_t reach = std::min<size_t>(deltas_.size(), in_reasoning_ ? 2 : 1);
    const auto last = std::find_if(deltas_.end() - reach, deltas_.end(),
                                   [kind](const ReplyDelta& delta) { return delta.kind == kind; });
    const bool joins =
        last != deltas_.end() && (last + 1 == deltas_.end() || format_.reasoning == ReasoningFormat::kBoth);
    (joins ? *last : deltas_.emplace_back(ReplyDelta{.kind = kind})).text += text;
  }

  ReplyFormat format_;
  ReplyStream characters_;
  ReplyStream stops_;
  std::string pending_;
  std::string_view rest_;          // of `pending_`, during `read`
  size_t position_ = 0;            // of `rest_` in the whole reply
  std::vector<Control> controls_;  // within `pending_`
  std::string space_;
  std::vector<ReplyDelta> deltas_;
  std::optional<std::string> opening_;
  std::optional<CallReader> calls_;

  bool in_reasoning_;
  bool has_text_;  // in this section, the reasoning or the content
  bool trims_start_;
  bool may_reason_;
  bool shows_reasoning_;  // this section has given some
  bool has_calls_ = false;
  bool no_call_here_ = false;  // an opener stands at the start of `rest_`, but no call follows it
};

ReplyParser::ReplyParser(ReplyFormat format, std::vector<std::string> stops)
    : reader_(std::make_unique<Reader>(std::move(format), std::move(stops))) {}
ReplyParser::~ReplyParser() = default;
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;

std::vector<ReplyDelta> ReplyParser::push(std::string_view text) { return reader_->push(text); }
std::vector<ReplyDelta> ReplyParser::push_control(std::string_view text) { return reader_->push_control(text); }

std::vector<ReplyDelta> ReplyParser::push(const Tokenizer& tokenizer, Token token) {
  const std::string_view shown = tokenizer.piece(token);
  return shown.empty() ? push_control(tokenizer.piece(token, true)) : push(shown);
}

std::vector<ReplyDelta> ReplyParser::finish() { return reader_->finish(); }
std::optional<std::string_view> ReplyParser::stop() const { return reader_->stop(); }
bool ReplyParser::in_reasoning() const { return reader_->in_reasoning(); }
bool ReplyParser::holds_text() const { return reader_->holds_text(); }
const std::optional<std::string>& ReplyParser::opening() const { return reader_->opening(); }

std::optional<std::string> ReplyParser::opening_after(std::string_view text) const {
  if (!reader_->may_open(text)) return std::nullopt;
  Reader copy = *reader_;
  copy.push(text);
  return copy.opening();
}

}  // namespace quern
