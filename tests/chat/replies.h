#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "text/chat/reply_parser.h"

namespace quern::test {

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<std::string> calls;  // each as its name, its arguments and any id, with spaces between them
  bool operator==(const Reply&) const = default;
};

inline std::ostream& operator<<(std::ostream& out, const Reply& reply) {
  return out << testing::PrintToString(std::tie(reply.reasoning, reply.content, reply.calls));
}

inline Reply parse_pieces(const ReplyFormat& format, const std::vector<std::string_view>& pieces) {
  Reply reply;
  ReplyParser parser(format);
  const auto add = [&reply](const std::vector<ReplyDelta>& deltas) {
    for (const auto& [kind, text, call] : deltas) {
      if (kind == ReplyDelta::Kind::kCall) {
        reply.calls.push_back(call.name + " " + call.arguments + (call.id.empty() ? "" : " " + call.id));
      } else {
        EXPECT_NE(text, "");
        (kind == ReplyDelta::Kind::kReasoning ? reply.reasoning : reply.content) += text;
      }
    }
  };
  for (const std::string_view piece : pieces) add(parser.push(piece));
  add(parser.finish());
  return reply;
}

}  // namespace quern::test
