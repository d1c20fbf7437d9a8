#include "text/chat/chat_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat/functions.h"
#include "text/jinja/access.h"
#include "text/jinja/template.h"

namespace quern {
namespace {

using jinja::Entries;
using jinja::Items;
using jinja::Text;
using jinja::Value;
using Json = nlohmann::ordered_json;

constexpr std::string_view kChatMl = R"(
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
{%- endif %})";

// Leaves room for a template to wrap the data in values of its own.
constexpr int kMaxJsonDepth = jinja::kMaxValueDepth / 2;

Value to_value(const Json& json, bool literal, int depth = 0) {
  if (depth > kMaxJsonDepth) fail("a message, tool or variable is nested deeper than the limit of {}", kMaxJsonDepth);
  if (json.is_string()) return Value(Text(json.get_ref<const std::string&>(), literal));
  if (json.is_boolean()) return Value::of_bool(json.get<bool>());
  if (json.is_number_unsigned()) return Value::of_size(json.get<uint64_t>());
  if (json.is_number_integer()) return Value::of_int(json.get<int64_t>());
  if (json.is_number_float()) return Value::of_float(json.get<double>());
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(to_value(item, literal, depth + 1));
    return Value(std::move(items));
  }
  if (!json.is_object()) return {};
  Entries entries;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    entries.emplace_back(Text(key, literal), to_value(value, literal, depth + 1));
  }
  return Value(std::move(entries));
}

// A role that is more than a word could hold a whole marker.
bool is_plain_role(const Json& role) {
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  return role.is_string() && std::ranges::all_of(role.get_ref<const std::string&>(), is_plain);
}

// Clients and templates have several names for a message's reasoning. Like Transformers, offer it under the two that
// templates read.
void share_reasoning(Entries& message) {
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = find_entry(message, name);
    if (found == nullptr || found->is_none()) continue;
    Entries shared = {{Value::of_string("thinking"), *found}};
    for (const auto& [key, value] : message) set_entry(shared, key, value);
    set_entry(shared, Value::of_string("reasoning_content"), *found);
    message = std::move(shared);
    return;
  }
}

Value messages_value(const Json& messages) {
  if (!messages.is_array()) fail("the messages must be an array, not {}", messages.type_name());
  Items items;
  for (const Json& message : messages) {
    if (!message.is_object()) fail("message {} must be an object, not {}", items.size() + 1, message.type_name());
    Entries entries;
    for (const auto& [key, value] : message.get_ref<const Json::object_t&>()) {
      const bool literal = key != "role" || !is_plain_role(value);
      entries.emplace_back(Text(key, true), to_value(value, literal));
    }
    share_reasoning(entries);
    items.emplace_back(std::move(entries));
  }
  return Value(std::move(items));
}

// The text of the token that the file names as `which`, or an empty one.
std::string token_text(const gguf::Metadata& metadata, std::string_view which) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", which);
  const auto* tokens = metadata.texts("tokenizer.ggml.tokens");
  const std::optional<int64_t> id = metadata.integer(key);
  if (tokens == nullptr) return {};
  if (!id) {
    const std::string standard = which == "bos" ? "<s>" : "</s>";  // the tokenizer falls back on these too
    return metadata.text("tokenizer.ggml.model") == "llama" && std::ranges::count(*tokens, standard) > 0 ? standard
                                                                                                         : "";
  }
  if (*id < 0 || *id >= std::ssize(*tokens)) fail("{} is {}, but there are only {} tokens", key, *id, tokens->size());
  return (*tokens)[*id];
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_text, std::string eos_text)
    : bos_text_(std::move(bos_text)), eos_text_(std::move(eos_text)) {
  try {
    template_ = std::make_shared<const jinja::Template>(source);
  } catch (const Error& error) {
    fail("cannot read the chat template: {}", error.what());
  }
}

std::optional<ChatTemplate> ChatTemplate::from_metadata(const gguf::Metadata& metadata) {
  if (!has_chat_template(metadata)) return std::nullopt;
  const std::string_view standard = metadata.text("tokenizer.chat_template").value_or("");
  const std::string_view for_tools = metadata.text("tokenizer.chat_template.tool_use").value_or("");
  if (standard.empty()) return from_metadata(metadata, for_tools);
  ChatTemplate own = from_metadata(metadata, standard);
  own.tools_source_ = for_tools;
  return own;
}

ChatTemplate ChatTemplate::from_metadata(const gguf::Metadata& metadata, std::string_view source) {
  return {named_chat_template(source).value_or(source), token_text(metadata, "bos"), token_text(metadata, "eos")};
}

std::optional<ChatTemplate> ChatTemplate::for_tools() const {
  if (tools_source_.empty()) return std::nullopt;
  return ChatTemplate(tools_source_, bos_text_, eos_text_);
}

MarkedText ChatTemplate::render(const Json& messages, const ChatOptions& options) const {
  Entries variables;
  const auto define = [&](std::string_view name, Value value) { variables.emplace_back(Text(name), std::move(value)); };
  define("raise_exception", chat::make_raise_exception());
  define("strftime_now", chat::make_strftime_now(options.now.value_or(std::time(nullptr))));
  define("bos_token", Value::of_string(bos_text_));
  define("eos_token", Value::of_string(eos_text_));
  define("documents", {});
  define("tools", {});

  if (const Json* more = options.variables; more != nullptr && !more->is_null()) {
    if (!more->is_object()) fail("the template variables must be an object, not {}", more->type_name());
    for (const auto& [name, value] : more->get_ref<const Json::object_t&>()) define(name, to_value(value, true));
  }
  if (const Json* tools = options.tools; tools != nullptr && !tools->is_null()) {
    if (!tools->is_array()) fail("the tools must be an array, not {}", tools->type_name());
    define("tools", to_value(*tools, true));
  }
  define("messages", messages_value(messages));
  define("add_generation_prompt", Value::of_bool(options.add_generation_prompt));

  try {
    return template_->render(variables);
  } catch (const Error& error) {
    fail("the chat template failed: {}", error.what());
  }
}

bool has_chat_template(const gguf::Metadata& metadata) {
  return !metadata.text("tokenizer.chat_template").value_or("").empty() ||
         !metadata.text("tokenizer.chat_template.tool_use").value_or("").empty();
}

std::optional<std::string_view> named_chat_template(std::string_view name) {
  return name == "chatml" ? std::optional(kChatMl) : std::nullopt;
}

}  // namespace quern
