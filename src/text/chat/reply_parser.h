#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quern {

class Tokenizer;

enum class CallSyntax : uint8_t { kNone, kQwenJson, kQwenXml, kLfm2, kLlama3, kGemma4, kMistral };

// How to read one reply. PromptBuilder fills it in. The default takes everything as content.
struct ReplyFormat {
  CallSyntax calls = CallSyntax::kNone;
  std::string reasoning_start;  // both empty if the model does not reason
  std::string reasoning_end;
  bool starts_in_reasoning = false;
  bool continues = false;           // the prompt ends in the middle of the reasoning or the content
  bool call_ends_reasoning = true;  // false when a grammar lets calls come only after `reasoning_end`

  // An array of {"type": "function", "function": {"name", "parameters"}}, or null.
  std::shared_ptr<const nlohmann::ordered_json> tools;

  // A token's text for the parser: control tokens are shown if they are this format's markers, and hidden otherwise.
  std::string_view piece(const Tokenizer& tokenizer, Token token) const;
};

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
  std::string id;         // empty unless the model wrote one
  bool operator==(const ToolCall&) const = default;
};

struct ReplyDelta {
  enum class Kind : uint8_t { kReasoning, kContent, kCall };

  Kind kind = Kind::kContent;
  std::string text;  // of reasoning or content; never empty for those
  ToolCall call;     // a call comes whole, once it is known to be well formed
  bool operator==(const ReplyDelta&) const = default;
};

// Splits a reply into reasoning, content and tool calls as it arrives, in linear time. The joined result does not
// depend on how the text was divided. A malformed call stays text; nothing throws.
//
// Each token goes through ReplyFormat::piece, then a ReplyStream, then `push`. Whole characters in give whole
// characters out.
class ReplyParser {
 public:
  explicit ReplyParser(ReplyFormat format = {});
  ~ReplyParser();
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;

  // Returns what `text` settles, in order.
  std::vector<ReplyDelta> push(std::string_view text);

  // Returns what was still held back when the reply ended.
  std::vector<ReplyDelta> finish();

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace quern
