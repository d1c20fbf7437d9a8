#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quern {

class Tokenizer;

namespace chat {
struct Dialect;
}

// Where the reasoning goes.
enum class ReasoningFormat : uint8_t { kApart, kInContent, kBoth };

// From llama-server's names: auto, deepseek, deepseek-legacy or none.
std::optional<ReasoningFormat> reasoning_format_named(std::string_view name);

// How to read one reply. PromptBuilder fills it in. The default takes everything as content.
struct ReplyFormat {
  std::shared_ptr<const chat::Dialect> dialect;
  // An array of {"type": "function", "function": {"name", "parameters"}}. If it is null, nothing is read as a call.
  std::shared_ptr<const nlohmann::ordered_json> tools;
  bool starts_in_reasoning = false;
  bool continues = false;    // the prompt ends in the middle of the reasoning or the content
  bool constrained = false;  // a grammar lets calls come only in place of the content
  ReasoningFormat reasoning = ReasoningFormat::kApart;
};

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
  std::string id;         // empty unless the model wrote one
  bool operator==(const ToolCall&) const = default;
};

struct ReplyDelta {
  // A call comes as kCallStart, then any number of kArguments, and then once more, whole, as kCall. One that is cut off
  // has no kCall.
  enum class Kind : uint8_t { kReasoning, kContent, kCallStart, kArguments, kCall };

  Kind kind = Kind::kContent;
  std::string text;  // of reasoning, content or arguments; never empty for those
  ToolCall call;     // without arguments for kCallStart
  bool operator==(const ReplyDelta&) const = default;
};

// Splits a reply into reasoning, content and tool calls as it arrives, in linear time. The joined result is valid UTF-8
// and does not depend on how the bytes were divided. Nothing throws.
class ReplyParser {
 public:
  // The content ends before any of `stops`, as in ReplyStream. One that is a whole marker matches that marker too.
  explicit ReplyParser(ReplyFormat format = {}, std::vector<std::string> stops = {});
  ~ReplyParser();
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;

  // Each returns what it settles, in order. A control token's text can be a marker or match a stop, but is never shown.
  std::vector<ReplyDelta> push(std::string_view text);
  std::vector<ReplyDelta> push_control(std::string_view text);
  std::vector<ReplyDelta> push(const Tokenizer& tokenizer, Token token);

  // Returns what was still held back when the reply ended.
  std::vector<ReplyDelta> finish();

  // The stop string that ended the reply.
  std::optional<std::string_view> stop() const;

  bool in_reasoning() const;
  // Whether the text ends in the middle of a character or of what may be a marker.
  bool holds_text() const;

  // If the last push opened a call: a text that begins with `opening_key`, and goes on with all bytes after the opener.
  const std::optional<std::string>& opening() const;
  // What `opening` would be after this text.
  std::optional<std::string> opening_after(std::string_view text) const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

// Stands for an opener, whatever white space and words the model wrote in it. `tool` is for one that needs a tool.
std::string opening_key(std::string_view opener, std::string_view tool = {});

}  // namespace quern
