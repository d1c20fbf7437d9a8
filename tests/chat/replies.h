#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "text/chat/reply_parser.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::test {

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<std::string> calls;  // each as its name, its arguments and any id, with spaces between them
  std::string open_call;           // as far as it has come
  bool operator==(const Reply&) const = default;

  void add(const std::vector<ReplyDelta>& deltas) {
    using enum ReplyDelta::Kind;
    for (const auto& [kind, text, call] : deltas) {
      EXPECT_EQ(text.empty(), kind == kCallStart || kind == kCall);
      (kind == kReasoning ? reasoning : kind == kContent ? content : open_call) += text;
      if (kind == kCallStart) open_call = call.name + " ";
      if (kind != kCall) continue;
      EXPECT_EQ(open_call, call.name + " " + call.arguments);
      calls.push_back(std::exchange(open_call, {}) + (call.id.empty() ? "" : " " + call.id));
    }
  }
};

inline std::ostream& operator<<(std::ostream& out, const Reply& reply) {
  return out << testing::PrintToString(std::tie(reply.reasoning, reply.content, reply.calls, reply.open_call));
}

inline Reply parse_pieces(const ReplyFormat& format, const std::vector<std::string_view>& pieces,
                          const std::vector<std::string>& stops = {}) {
  Reply reply;
  ReplyParser parser(format, stops);
  for (const std::string_view piece : pieces) reply.add(parser.push(piece));
  reply.add(parser.finish());
  return reply;
}

inline Reply parse_tokens(const ReplyFormat& format, const Tokenizer& tokenizer, const std::vector<Token>& tokens,
                          const std::vector<std::string>& stops = {}) {
  Reply reply;
  ReplyParser parser(format, stops);
  for (const Token token : tokens) reply.add(parser.push(tokenizer, token));
  reply.add(parser.finish());
  return reply;
}

inline std::vector<std::string_view> bytes_of(std::string_view text) {
  std::vector<std::string_view> pieces;
  for (const char& byte : text) pieces.emplace_back(&byte, 1);
  return pieces;
}

}  // namespace quern::test
