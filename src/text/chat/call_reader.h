#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/chat/dialect.h"
#include "text/chat/reply_parser.h"
#include "text/chat/tag_reader.h"
#include "text/chat/value_stream.h"

namespace quern::chat {

// Reads the calls that follow an opener, while they arrive.
class CallReader {
 public:
  enum class Result : uint8_t {
    kNeedsMore,
    kEnded,   // what follows is text again
    kNoCall,  // the text does not begin a call of an offered tool, and nothing was read
  };

  // Both must outlive the reader.
  CallReader(const CallSyntax& syntax, const nlohmann::ordered_json& tools) : syntax_(&syntax), tools_(&tools) {}

  // Removes from `rest` what it has read. At first, `rest` starts with the opener.
  Result read(std::string_view& rest, std::vector<ReplyDelta>& deltas);

  // The reply has ended. A call whose arguments are whole counts, even without the markers after them.
  void finish(std::vector<ReplyDelta>& deltas);

 private:
  enum class Place : uint8_t { kHead, kArguments, kTail, kAfterCall, kEnded };

  // The number of bytes read, or nothing if the text is undecided or does not fit.
  std::optional<size_t> step(Lookahead& next, std::vector<ReplyDelta>& deltas);
  std::optional<size_t> step_in_arguments(Lookahead& next, std::vector<ReplyDelta>& deltas);
  std::optional<size_t> step_in_tail(Lookahead& next, std::vector<ReplyDelta>& deltas);
  bool begin_call(const MarkerMatch& head, std::vector<ReplyDelta>& deltas);
  void end_call(std::vector<ReplyDelta>& deltas);
  void send_arguments(std::vector<ReplyDelta>& deltas);

  const CallSyntax* syntax_;
  const nlohmann::ordered_json* tools_;
  Place place_ = Place::kHead;
  ToolCall call_;
  size_t sent_ = 0;  // bytes of the arguments
  ValueStream value_;
  std::optional<TagReader> tags_;
};

}  // namespace quern::chat
