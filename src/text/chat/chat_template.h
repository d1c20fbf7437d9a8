#pragma once

#include <ctime>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "gguf/metadata.h"
#include "text/marked_text.h"

namespace quern {

namespace jinja {
class Template;
}

struct ChatOptions {
  bool add_generation_prompt = true;

  // An array of tool definitions.
  const nlohmann::ordered_json* tools = nullptr;

  // An object whose members become further template variables, such as `enable_thinking` or `documents`.
  const nlohmann::ordered_json* variables = nullptr;

  // The moment that `strftime_now` reports, in place of the clock's.
  std::optional<std::time_t> now;
};

// Turns a conversation into a prompt, exactly as Transformers' apply_chat_template does. One object may render on
// many threads at once.
class ChatTemplate {
 public:
  // Throws an Error with the line if `source` is not a valid Jinja template.
  ChatTemplate(std::string_view source, std::string bos_text, std::string eos_text);

  // The model file's own template, or nothing if it has none.
  static std::optional<ChatTemplate> from_metadata(const gguf::Metadata& metadata);

  // Another template, or the name of one, with the model file's BOS and EOS texts.
  static ChatTemplate from_metadata(const gguf::Metadata& metadata, std::string_view source);

  // The template that the model file keeps for conversations with tools, if this is its usual one and it has another.
  std::optional<ChatTemplate> for_tools() const;

  // `messages` is an array of objects such as {"role": "user", "content": "Hello"}. Text from messages, tools and
  // variables is marked literal in the result. Roles are not, since templates build markers from them.
  //
  // Many templates write the BOS text themselves, so the tokenizer must not add a second one.
  MarkedText render(const nlohmann::ordered_json& messages, const ChatOptions& options = {}) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  std::string bos_text_;
  std::string eos_text_;
  std::string tools_source_;
};

// Whether the model file has a template of its own.
bool has_chat_template(const gguf::Metadata& metadata);

// The source of a template that ships with Quern, or nothing for an unknown name. The only name is "chatml".
std::optional<std::string_view> named_chat_template(std::string_view name);

}  // namespace quern
