// Anthropic's /v1/messages.
#include "text/chat/messages.h"
#include "server/routes/reading.h"

namespace quern::server {
namespace {

using chat::add_paragraph;
using Kind = ReplyDelta::Kind;

// Clients insist on a signature and send it back, but nothing here checks one.
constexpr const char* kSignature = "quern";

Json block_of(const ReplyDelta& part) {
  if (part.kind == Kind::kContent) return {{"type", "text"}, {"text", part.text}};
  if (part.kind == Kind::kReasoning) return {{"type", "thinking"}, {"thinking", part.text}, {"signature", kSignature}};
  const Json input = Json::parse(part.call.arguments, nullptr, false);
  return {{"type", "tool_use"},
          {"id", part.call.id},
          {"name", part.call.name},
          {"input", input.is_object() ? input : Json::object()}};
}

Json usage_of(const Reply& reply) {
  return {{"input_tokens", reply.prompt_tokens - reply.cached_tokens},
          {"cache_read_input_tokens", reply.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", reply.generated_tokens()}};
}

Json stop_reason_of(const Reply& reply) {
  const bool by_stop = reply.finish_reason == FinishReason::kStopString && reply.output.calls() == 0;
  const char* reason = reply.finish_reason == FinishReason::kContextFull ? "model_context_window_exceeded"
                       : reply.finish_reason == FinishReason::kLength    ? "max_tokens"
                       : by_stop                                         ? "stop_sequence"
                       : reply.output.calls() > 0                        ? "tool_use"
                                                                         : "end_turn";
  return {{"stop_reason", reason}, {"stop_sequence", by_stop ? Json(reply.stop) : Json()}};
}

class MessageWriter final : public ReplyWriter {
 public:
  explicit MessageWriter(const ServerContext& server)
      : message_({{"id", make_id("msg_")},
                  {"type", "message"},
                  {"role", "assistant"},
                  {"model", server.options.name},
                  {"content", Json::array()},
                  {"stop_reason", nullptr},
                  {"stop_sequence", nullptr}}) {}

  Json whole(std::span<const Reply> replies) override {
    for (const ReplyDelta& part : replies[0].output.parts) message_["content"].push_back(block_of(part));
    message_.update(stop_reason_of(replies[0]));
    message_["usage"] = usage_of(replies[0]);
    return std::move(message_);
  }

  StreamFormat stream_format() const override {
    return {kServerSentEvents.content_type, "event: ping\ndata: {\"type\":\"ping\"}\n\n"};
  }

  // How much was cached is not known yet. The last event corrects the counts.
  std::string open(std::span<const Reply> replies) override {
    message_["usage"] = usage_of(replies[0]);
    return named_event({{"type", "message_start"}, {"message", message_}});
  }

  std::string progress(int /*index*/, const Reply& /*reply*/, const GenerationOutput& update) override {
    std::string events;
    for (const ReplyDelta& part : update.parts) {
      const bool is_text = part.kind == Kind::kContent || part.kind == Kind::kReasoning;
      if (part.kind == Kind::kCallStart || (is_text && open_kind_ != part.kind)) {
        events += close_block();
        events += open_block(part);
      }
      if (part.kind == Kind::kContent) events += delta("text_delta", "text", part.text);
      if (part.kind == Kind::kReasoning) events += delta("thinking_delta", "thinking", part.text);
      if (part.kind == Kind::kArguments) events += delta("input_json_delta", "partial_json", part.text);
      if (part.kind == Kind::kCall) events += close_block();
    }
    return events;
  }

  std::string finish(int /*index*/, const Reply& reply) override {
    return close_block() +
           named_event({{"type", "message_delta"}, {"delta", stop_reason_of(reply)}, {"usage", usage_of(reply)}});
  }

  std::string close(std::span<const Reply> /*replies*/) override { return named_event({{"type", "message_stop"}}); }

 private:
  std::string open_block(const ReplyDelta& part) {
    open_kind_ = part.kind;
    Json block = block_of({.kind = part.kind, .call = {part.call.name, "{}", part.call.id}});
    if (part.kind == Kind::kReasoning) block["signature"] = "";
    return named_event({{"type", "content_block_start"}, {"index", block_}, {"content_block", std::move(block)}});
  }

  std::string delta(const char* type, const char* member, std::string_view text) const {
    return named_event(
        {{"type", "content_block_delta"}, {"index", block_}, {"delta", {{"type", type}, {member, text}}}});
  }

  std::string close_block() {
    if (!open_kind_) return "";
    const std::string signature =
        open_kind_ == Kind::kReasoning ? delta("signature_delta", "signature", kSignature) : "";
    open_kind_.reset();
    return signature + named_event({{"type", "content_block_stop"}, {"index", block_++}});
  }

  Json message_;
  std::optional<Kind> open_kind_;
  int block_ = 0;
};

constexpr std::string_view kBetweenBlocks = "\n\n";

// A string, a block or an array of blocks.
void add_blocks(const Field& content, bool is_new, chat::PartJoiner& joiner) {
  if (content.is_text()) return joiner.add_text(content.text());
  for (const Field& block : content.is_object() ? std::vector{content} : content.items()) {
    const std::string& type = block["type"].text();
    if (type == "text") {
      joiner.add_text(block["text"].text());
    } else if (type == "document" && block["source"]["type"].text_or("") == "text") {
      joiner.add_text(block["source"]["data"].text());
    } else if (type == "search_result") {
      add_blocks(block["content"], is_new, joiner);
    } else if (type == "tool_reference") {
      joiner.add_text(fmt::format("[the tool {} is available]", block["tool_name"].text_or("")));
    } else {
      joiner.add_other(block, is_new);
    }
  }
}

// Claude Code opens with a line that differs in every request, which would keep anything after it from being reused.
std::string_view without_billing_line(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  const size_t end = text.find('\n');
  return end == std::string_view::npos ? std::string_view() : text.substr(end + 1);
}

// Tool results become messages of their own, ahead of whatever else the user says.
void read_message(const Field& source, bool is_last, Chat& chat) {
  Json& messages = chat.messages;
  const std::string& role = source["role"].one_of({"user", "assistant", "system"});
  const Field content = source["content"];
  if (!content) content.reject("is missing");
  Json message = {{"role", role}};
  chat::PartJoiner joiner(kBetweenBlocks, role == "assistant" ? nullptr : chat.pictures.reader());
  if (content.is_text()) joiner.add_text(content.text());
  std::string reasoning;
  bool has_results = false;
  for (const Field& block : content.is_text() ? std::vector<Field>() : content.items()) {
    const std::string& type = block["type"].text();
    if (type == "thinking") {
      add_paragraph(reasoning, block["thinking"].text_or(""));
    } else if (type == "tool_use") {
      if (role != "assistant") block["type"].reject("may be tool_use only in an assistant's message");
      message["tool_calls"].push_back(chat::call_json(
          {block["name"].text(), block["input"] ? to_text(block["input"].json()) : "", block["id"].text()}));
    } else if (type == "tool_result") {
      chat::PartJoiner result(kBetweenBlocks, chat.pictures.reader());
      add_blocks(block["content"], false, result);
      messages.push_back({{"role", "tool"}, {"tool_call_id", block["tool_use_id"].text()}, {"content", result.take()}});
      has_results = true;
    } else if (type != "redacted_thinking") {
      add_blocks(block, is_last && role == "user" && !has_results, joiner);
    }
  }
  std::string text = joiner.take();
  if (has_results && text.empty()) return;
  message["content"] = std::move(text);
  if (!reasoning.empty()) message["reasoning_content"] = std::move(reasoning);
  messages.push_back(std::move(message));
}

void read_tools(const Field& body, Chat& chat) {
  for (const Field& tool : body["tools"].items()) {
    // Tools of other types run at Anthropic, or have a schema that only its models know.
    if (tool["type"] && tool["type"].text() != "custom") continue;
    chat.add_tool(tool["name"].text(), tool, tool["input_schema"]);
  }
  const Field choice = body["tool_choice"];
  if (!choice) return;
  const std::string& mode = choice["type"].one_of({"auto", "any", "tool", "none"});
  if (mode == "any") chat.options.tool_choice = ToolChoice::kRequired;
  if (mode == "none") chat.options.tool_choice = ToolChoice::kNone;
  if (mode == "tool") {
    chat.options.tool_choice = ToolChoice::kNamed;
    chat.options.tool_name = choice["name"].text();
  }
  chat.options.parallel_calls = !choice["disable_parallel_tool_use"].flag_or(false);
}

Chat read_chat(const ServerContext& server, const Field& body) {
  if (const Field thread = body["thread"])
    thread.reject("is not supported, since messages are not stored; send the whole conversation without it");
  Chat chat(server);
  const Field given = body["system"];
  std::string system;
  for (const Field& block : given.is_array() ? given.items() : std::vector{given}) {
    chat::PartJoiner joiner(kBetweenBlocks, chat.pictures.reader());
    add_blocks(block, true, joiner);
    add_paragraph(system, without_billing_line(joiner.take()));
  }
  if (!system.empty()) chat.messages.push_back({{"role", "system"}, {"content", std::move(system)}});
  const std::vector<Field> sources = body["messages"].items();
  if (sources.empty()) body["messages"].reject("must hold at least one message");
  for (const Field& source : sources) read_message(source, &source == &sources.back(), chat);
  read_tools(body, chat);

  // In this API a model thinks only when asked to.
  if (const Field thinking = body["thinking"]) {
    chat.options.thinking = thinking["type"].one_of({"enabled", "adaptive", "disabled"}) != "disabled";
    if (const Field budget = thinking["budget_tokens"]) chat.options.reasoning.budget = budget.integer(0);
  } else if (!server.template_variables.contains("enable_thinking")) {
    chat.options.thinking = false;
  }
  chat.options.reasoning.effort = body["output_config"]["effort"].text_or("");
  const Field format = body["output_format"] ? body["output_format"] : body["output_config"]["format"];
  if (format) {
    format["type"].one_of({"json_schema"});
    chat.options.content_grammar = read_schema(server, format["schema"], format["strict"]);
  } else {
    chat.options.content_grammar = read_grammar(server, body);
  }
  return chat;
}

}  // namespace

RouteResult messages(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(server, body);
  return answer_chat(server, body, chat, read_generation(server, body), std::make_unique<MessageWriter>(server));
}

RouteResult count_tokens(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(server, body);
  return {.body = to_text({{"input_tokens", build_prompt(server, body, chat).tokens.size()}})};
}

}  // namespace quern::server
