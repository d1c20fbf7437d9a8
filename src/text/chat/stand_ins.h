#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/marked_text.h"

namespace quern::chat {

// Adds text to a prompt, as outside data or not.
void append(MarkedText& prompt, std::string_view text, bool literal);

// Markers in a message's text count as outside data. So what Quern itself puts there goes through the template as a
// stand-in, which no client can forge and no filter changes.
class StandIns {
 public:
  StandIns();

  std::string hide(std::string_view text) const;
  // Calls `write(what was hidden, the result so far)` in the place of each stand-in.
  MarkedText restore(MarkedText rendered, const std::function<void(const std::string&, MarkedText&)>& write) const;

 private:
  std::string secret_;  // random
};

}  // namespace quern::chat
