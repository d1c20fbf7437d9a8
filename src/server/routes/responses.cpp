// OpenAI's /v1/responses. Nothing is stored, so each request carries the whole conversation.
#include <ctime>

#include "server/routes/reading.h"
#include "server/routes/writing.h"
#include "text/chat/messages.h"

namespace quern::server {
namespace {

using Kind = ReplyDelta::Kind;

Json text_part(const ReplyDelta& part) {
  if (part.kind == Kind::kReasoning) return {{"type", "reasoning_text"}, {"text", part.text}};
  return {{"type", "output_text"}, {"text", part.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

Json new_item(const ReplyDelta& part) {
  Json item;
  if (part.kind == Kind::kCall) {
    item = {{"type", "function_call"}, {"call_id", part.call.id}, {"name", part.call.name}, {"arguments", ""}};
  } else if (part.kind == Kind::kReasoning) {
    item = {{"type", "reasoning"}, {"summary", Json::array()}, {"content", Json::array()}};
  } else {
    item = {{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}};
  }
  item["id"] = make_id(part.kind == Kind::kCall ? "fc_" : part.kind == Kind::kReasoning ? "rs_" : "msg_");
  item["status"] = "in_progress";
  return item;
}

void complete_item(Json& item, const ReplyDelta& part) {
  item["status"] = "completed";
  if (part.kind == Kind::kCall) {
    item["arguments"] = part.call.arguments;
  } else {
    item["content"].push_back(text_part(part));
  }
}

class ResponseWriter final : public ReplyWriter {
 public:
  ResponseWriter(const ServerContext& server, const Field& body, const Completion& completion)
      : response_({{"id", make_id("resp_")},
                   {"object", "response"},
                   {"created_at", std::time(nullptr)},
                   {"model", server.options.name},
                   {"status", "in_progress"},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"output", Json::array()},
                   {"store", false},
                   {"temperature", completion.sampling.temperature},
                   {"top_p", completion.sampling.top_p},
                   {"parallel_tool_calls", true},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()}}) {
    for (const char* echoed : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "reasoning",
                               "text", "tool_choice", "tools"}) {
      if (body[echoed]) response_[echoed] = body[echoed].json();
    }
  }

  Json whole(std::span<const Reply> replies) override {
    for (const ReplyDelta& part : replies[0].output.parts) {
      complete_item(response_["output"].emplace_back(new_item(part)), part);
    }
    conclude(replies[0]);
    return std::move(response_);
  }

  std::string open(std::span<const Reply> /*replies*/) override {
    emit("created", {{"response", response_}});
    emit("in_progress", {{"response", response_}});
    return std::exchange(events_, {});
  }

  std::string progress(int /*index*/, const Reply& reply, const GenerationOutput& update) override {
    progress_ = progress_json(reply);
    if (reply.done_tokens) emit("in_progress", {{"response", response_}});
    for (const ReplyDelta& part : update.parts) {
      if (!open_ || open_->kind != part.kind || part.kind == Kind::kCall) begin_item(part);
      open_->text += part.text;
      emit_text(".delta", "delta", part.kind == Kind::kCall ? part.call.arguments : part.text);
    }
    return std::exchange(events_, {});
  }

  std::string finish(int /*index*/, const Reply& reply) override {
    end_item();
    conclude(reply);
    emit(reply.cut_off() ? "incomplete" : "completed", {{"response", response_}, {"timings", timings_json(reply)}});
    return std::exchange(events_, {});
  }

 private:
  void conclude(const Reply& reply) {
    response_["status"] = reply.cut_off() ? "incomplete" : "completed";
    if (reply.cut_off()) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {{"input_tokens", reply.prompt_tokens},
                          {"input_tokens_details", {{"cached_tokens", reply.cached_tokens}}},
                          {"output_tokens", reply.generated_tokens()},
                          {"output_tokens_details", {{"reasoning_tokens", reply.reasoning_tokens}}},
                          {"total_tokens", reply.prompt_tokens + reply.generated_tokens()}};
  }

  void emit(const std::string& type, const Json& members) {
    Json event = {{"type", "response." + type}, {"sequence_number", sequence_++}};
    event.update(progress_);
    event.update(members);
    events_ += named_event(event);
  }

  // An event about the item that is open.
  void emit_within(const std::string& type, Json members) {
    members["output_index"] = response_["output"].size() - 1;
    if (!members.contains("item")) members["item_id"] = item()["id"];
    if (!members.contains("item") && open_->kind != Kind::kCall) members["content_index"] = 0;
    emit(type, members);
  }

  void emit_text(const char* stage, const char* member, const std::string& text) {
    Json members = {{member, text}};
    if (open_->kind == Kind::kContent) members["logprobs"] = Json::array();
    if (open_->kind == Kind::kCall) members["name"] = open_->call.name;
    const std::string subject = open_->kind == Kind::kCall        ? "function_call_arguments"
                                : open_->kind == Kind::kReasoning ? "reasoning_text"
                                                                  : "output_text";
    emit_within(subject + stage, std::move(members));
  }

  void begin_item(const ReplyDelta& part) {
    end_item();
    open_ = {.kind = part.kind, .call = part.call};
    response_["output"].push_back(new_item(part));
    emit_within("output_item.added", {{"item", item()}});
    if (part.kind != Kind::kCall) emit_within("content_part.added", {{"part", text_part(*open_)}});
  }

  void end_item() {
    if (!open_) return;
    if (open_->kind == Kind::kCall) {
      emit_text(".done", "arguments", open_->call.arguments);
    } else {
      emit_text(".done", "text", open_->text);
      emit_within("content_part.done", {{"part", text_part(*open_)}});
    }
    complete_item(item(), *open_);
    emit_within("output_item.done", {{"item", item()}});
    open_.reset();
  }

  Json& item() { return response_["output"].back(); }

  Json response_;
  std::optional<ReplyDelta> open_;  // all of the last item so far
  Json progress_ = Json::object();
  std::string events_;
  int sequence_ = 0;
};

// A string, or parts of text.
std::string read_text(const Field& content) {
  if (content.is_text()) return content.text();
  std::string text;
  for (const Field& part : content.items()) {
    const std::string& type = part["type"].text();
    if (!type.ends_with("text") && type != "refusal") reject_media(part["type"]);
    text += (text.empty() ? "" : "\n") + part[type == "refusal" ? "refusal" : "text"].text();
  }
  return text;
}

// One turn of the model comes as several items: reasoning, a message and calls.
Json& assistant_turn(Json& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant") {
    messages.push_back({{"role", "assistant"}, {"content", ""}});
  }
  return messages.back();
}

void append(Json& member, const std::string& text) {
  if (member.is_null()) member = "";
  auto& earlier = member.get_ref<std::string&>();
  earlier += (earlier.empty() || text.empty() ? "" : "\n") + text;
}

void read_item(const Field& item, Json& messages) {
  const std::string type =
      item["type"] ? item["type"].one_of({"message", "reasoning", "function_call", "function_call_output"}) : "message";
  if (type == "reasoning") {
    const std::string text = read_text(item["content"]);
    append(assistant_turn(messages)["reasoning_content"], text.empty() ? read_text(item["summary"]) : text);
  } else if (type == "function_call") {
    assistant_turn(messages)["tool_calls"].push_back(
        chat::call_json({item["name"].text(), item["arguments"].text(), item["call_id"].text()}));
  } else if (type == "function_call_output") {
    messages.push_back(
        {{"role", "tool"}, {"tool_call_id", item["call_id"].text()}, {"content", read_text(item["output"])}});
  } else if (item["role"].one_of({"system", "developer", "user", "assistant"}) == "assistant") {
    append(assistant_turn(messages)["content"], read_text(item["content"]));
  } else {
    if (!item["content"]) item["content"].reject("is missing");
    messages.push_back({{"role", item["role"].text()}, {"content", read_text(item["content"])}});
  }
}

void read_tools(const Field& body, Chat& chat) {
  for (const Field& tool : body["tools"].items()) {
    // Tools of other types run at OpenAI, or take input that is not JSON.
    if (tool["type"].text() == "function") chat.add_tool(tool["name"], tool["description"], tool["parameters"]);
  }
  const Field choice = body["tool_choice"];
  read_tool_choice(choice, choice.is_text() ? choice : choice["name"], chat.options);
  chat.options.parallel_calls = body["parallel_tool_calls"].flag_or(true);
}

std::optional<Grammar> read_format(const Field& body) {
  const Field format = body["text"]["format"];
  const std::string type = format ? format["type"].one_of({"text", "json_object", "json_schema"}) : "text";
  if (type == "text") return read_grammar(body);
  const Json any_object = {{"type", "object"}};
  return read_schema(type == "json_schema" ? format["schema"] : Field(&any_object));
}

Chat read_chat(const Field& body) {
  if (const Field stored = body.either({"previous_response_id", "conversation"})) {
    stored.reject("is not supported, since responses are not stored; send the whole conversation as input");
  }
  if (body["background"].flag_or(false)) body["background"].reject("is not supported");
  Chat chat{.field = "input"};
  if (const Field instructions = body["instructions"]) {
    chat.messages.push_back({{"role", "system"}, {"content", instructions.text()}});
  }
  const Field input = body["input"];
  if (!input) input.reject("is missing");
  if (input.is_text()) {
    chat.messages.push_back({{"role", "user"}, {"content", input.text()}});
  } else {
    for (const Field& item : input.items()) read_item(item, chat.messages);
  }
  read_tools(body, chat);
  if (const Field effort = body["reasoning"]["effort"]) chat.options.thinking = effort.text() != "none";
  chat.options.content_grammar = read_format(body);
  return chat;
}

}  // namespace

RouteResult count_response_tokens(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(body);
  return {.body = token_count_text(build_prompt(server, body, chat).tokens.size())};
}

RouteResult responses(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(body);
  Completion completion = read_generation(server, body);
  auto writer = std::make_unique<ResponseWriter>(server, body, completion);
  return answer_chat(server, body, chat, std::move(completion), std::move(writer));
}

}  // namespace quern::server
