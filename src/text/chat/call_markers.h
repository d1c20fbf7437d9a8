#pragma once

#include <string_view>

#include "text/chat/reply_parser.h"

namespace quern::chat {

// What comes before and after a tool call. Either may be empty.
struct CallMarkers {
  std::string_view start;
  std::string_view end;
};

constexpr CallMarkers call_markers(CallSyntax syntax) {
  switch (syntax) {
    case CallSyntax::kQwenJson:
    case CallSyntax::kQwenXml: return {"<tool_call>", "</tool_call>"};
    case CallSyntax::kLfm2: return {"<|tool_call_start|>", "<|tool_call_end|>"};
    case CallSyntax::kLlama3: return {"<|python_tag|>", ""};
    case CallSyntax::kGemma4: return {"<|tool_call>", "<tool_call|>"};
    case CallSyntax::kMistral: return {"[TOOL_CALLS]", ""};
    default: return {};
  }
}

inline constexpr std::string_view kFunctionStart = "<function=";
inline constexpr std::string_view kFunctionEnd = "</function>";
inline constexpr std::string_view kGemmaCall = "call:";
inline constexpr std::string_view kMistralId = "[CALL_ID]";
inline constexpr std::string_view kMistralArguments = "[ARGS]";

inline constexpr std::string_view kSpaces = " \t\r\n";
inline constexpr size_t kMaxToolNameLength = 256;

constexpr bool is_space(char c) { return kSpaces.find(c) != std::string_view::npos; }

constexpr bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

// Whether a byte may be part of a tool's name.
constexpr bool is_name_byte(char c) {
  return is_alphanumeric(c) || (c & 0x80) != 0 || std::string_view("_-.:/$").find(c) != std::string_view::npos;
}

}  // namespace quern::chat
