#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "text/chat/template_traits.h"
#include "text/marked_text.h"

namespace quern::chat {

// Rewrites a conversation so that a template neither refuses nor drops any of it. A message is changed only for what
// lies next to it, so a longer conversation keeps the shorter one's prefix.
class MessageFitter {
 public:
  explicit MessageFitter(TemplateTraits traits);

  // `messages` comes from read_messages. `tools` may be null.
  nlohmann::ordered_json fit(nlohmann::ordered_json messages, const nlohmann::ordered_json* tools) const;

  // The last resort: what `fit` gave with the plainest traits, as one message from the user.
  static nlohmann::ordered_json as_transcript(const nlohmann::ordered_json& fitted);

  // Markers that `fit` wrote into a message's text would count as outside data, so it writes stand-ins for them. This
  // puts the markers in their place.
  MarkedText restore_markers(MarkedText rendered) const;

 private:
  std::string stand_in(std::string_view marker) const;
  std::string written_calls(const nlohmann::ordered_json& calls) const;
  std::string tool_instructions(const nlohmann::ordered_json& tools) const;
  void fit_tool_message(nlohmann::ordered_json& message) const;

  TemplateTraits traits_;
  std::string secret_;  // random, so that no message can hold a stand-in
};

// Adds text to a prompt, as outside data or not.
void append(MarkedText& prompt, std::string_view text, bool literal);

}  // namespace quern::chat
