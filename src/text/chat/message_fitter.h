#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "text/chat/stand_ins.h"
#include "text/chat/template_traits.h"

namespace quern::chat {

// Rewrites a conversation so that a template neither refuses nor drops any of it. A message is changed only for what
// lies next to it, so a longer conversation keeps the shorter one's prefix.
class MessageFitter {
 public:
  explicit MessageFitter(TemplateTraits traits) : traits_(std::move(traits)) {}

  // `messages` comes from read_messages. `tools` may be null.
  nlohmann::ordered_json fit(nlohmann::ordered_json messages, const nlohmann::ordered_json* tools) const;

  // The last resort: what `fit` gave with the plainest traits, as one message from the user.
  static nlohmann::ordered_json as_transcript(const nlohmann::ordered_json& fitted);

  // Puts the markers that `fit` wrote in the place of their stand-ins.
  MarkedText restore_markers(MarkedText rendered) const;

 private:
  std::string stand_in(std::string_view marker) const;
  std::string written_calls(const nlohmann::ordered_json& calls) const;
  std::string tool_instructions(const nlohmann::ordered_json& tools) const;
  void fit_tool_message(nlohmann::ordered_json& message) const;

  TemplateTraits traits_;
  StandIns stand_ins_;
};

}  // namespace quern::chat
