// OpenAI's /v1/responses. Nothing is stored, so each request carries the whole conversation.
#include <ctime>

#include "server/routes/reading.h"
#include "server/routes/response_tools.h"
#include "server/routes/writing.h"
#include "text/chat/messages.h"

namespace quern::server {
namespace {

using Kind = ReplyDelta::Kind;

Json text_part(const ReplyDelta& part) {
  if (part.kind == Kind::kReasoning) return {{"type", "reasoning_text"}, {"text", part.text}};
  return {{"type", "output_text"}, {"text", part.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

bool is_call(Kind kind) { return kind == Kind::kCallStart || kind == Kind::kCall; }

// `tool` is for a call.
Json new_item(const ReplyDelta& part, const ResponseTool& tool) {
  Json item;
  if (is_call(part.kind)) {
    item = {{"type", tool.is_custom ? "custom_tool_call" : "function_call"},
            {"call_id", part.call.id},
            {"name", tool.name},
            {tool.is_custom ? "input" : "arguments", ""}};
    if (!tool.space.empty()) item["namespace"] = tool.space;
  } else if (part.kind == Kind::kReasoning) {
    item = {{"type", "reasoning"}, {"summary", Json::array()}, {"content", Json::array()}};
  } else {
    item = {{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}};
  }
  const char* call_prefix = tool.is_custom ? "ctc_" : "fc_";
  item["id"] = make_id(is_call(part.kind) ? call_prefix : part.kind == Kind::kReasoning ? "rs_" : "msg_");
  item["status"] = "in_progress";
  return item;
}

void complete_item(Json& item, const ReplyDelta& part) {
  item["status"] = part.kind == Kind::kCallStart ? "incomplete" : "completed";
  if (size_t done = 0; item.contains("input")) {
    item["input"] = take_custom_input(part.call.arguments, done);
  } else if (is_call(part.kind)) {
    item["arguments"] = part.call.arguments;
  } else {
    item["content"].push_back(text_part(part));
  }
}

class ResponseWriter final : public ReplyWriter {
 public:
  ResponseWriter(const ServerContext& server, const Field& body, const Completion& completion, ResponseTools tools)
      : tools_(std::move(tools)),
        response_({{"id", make_id("resp_")},
                   {"object", "response"},
                   {"created_at", server.options.now.value_or(std::time(nullptr))},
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
      complete_item(response_["output"].emplace_back(new_item(part, tool_of(part))), part);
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
      if (part.kind == Kind::kArguments) {
        add_arguments(part.text);
      } else if (part.kind == Kind::kCall) {
        open_ = part;
        end_item();
      } else if (part.kind == Kind::kCallStart) {
        begin_item(part);
      } else {
        if (!open_ || open_->kind != part.kind) begin_item(part);
        open_->text += part.text;
        emit_text(".delta", "delta", part.text);
      }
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
    if (!members.contains("item") && !is_call(open_->kind)) members["content_index"] = 0;
    emit(type, members);
  }

  void emit_text(const char* stage, const char* member, const std::string& text) {
    Json members = {{member, text}};
    if (open_->kind == Kind::kContent) members["logprobs"] = Json::array();
    if (is_call(open_->kind)) members["name"] = item()["name"];
    const std::string subject = item().contains("input")          ? "custom_tool_call_input"
                                : is_call(open_->kind)            ? "function_call_arguments"
                                : open_->kind == Kind::kReasoning ? "reasoning_text"
                                                                  : "output_text";
    emit_within(subject + stage, std::move(members));
  }

  void begin_item(const ReplyDelta& part) {
    end_item();
    open_ = {.kind = part.kind, .call = part.call};
    response_["output"].push_back(new_item(part, tool_of(part)));
    input_done_ = 0;
    emit_within("output_item.added", {{"item", item()}});
    if (!is_call(part.kind)) emit_within("content_part.added", {{"part", text_part(*open_)}});
  }

  void add_arguments(const std::string& more) {
    const std::string& arguments = open_->call.arguments += more;
    const std::string text = item().contains("input") ? take_custom_input(arguments, input_done_) : more;
    if (!text.empty()) emit_text(".delta", "delta", text);
  }

  void end_item() {
    if (!open_) return;
    complete_item(item(), *open_);
    if (is_call(open_->kind)) {
      const char* member = item().contains("input") ? "input" : "arguments";
      emit_text(".done", member, item()[member].get<std::string>());
    } else {
      emit_text(".done", "text", open_->text);
      emit_within("content_part.done", {{"part", text_part(*open_)}});
    }
    emit_within("output_item.done", {{"item", item()}});
    open_.reset();
  }

  Json& item() { return response_["output"].back(); }

  ResponseTool tool_of(const ReplyDelta& part) const {
    return is_call(part.kind) ? tools_.at(part.call.name) : ResponseTool();
  }

  ResponseTools tools_;
  Json response_;
  std::optional<ReplyDelta> open_;  // all of the last item so far
  size_t input_done_ = 0;           // of its arguments, if it is a custom tool's call
  Json progress_ = Json::object();
  std::string events_;
  int sequence_ = 0;
};

// A string, or parts.
std::string read_text(const Field& content, chat::PictureReader* pictures = nullptr, bool is_new = false) {
  if (content.is_text()) return content.text();
  chat::PartJoiner joiner("\n", pictures);
  for (const Field& part : content.items()) {
    const std::string& type = part["type"].text();
    if (type.ends_with("text") || type == "refusal") {
      joiner.add_text(part[type == "refusal" ? "refusal" : "text"].text());
    } else {
      joiner.add_other(part, is_new);
    }
  }
  return joiner.take();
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

void read_item(const Field& item, bool is_last, Json& messages, chat::PictureReader* pictures) {
  const std::string type = item["type"].text_or(item["id"] && !item["role"] ? "item_reference" : "message");
  if (type == "reasoning") {
    const std::string text = read_text(item["content"]);
    append(assistant_turn(messages)["reasoning_content"], text.empty() ? read_text(item["summary"]) : text);
  } else if (type == "function_call" || type == "custom_tool_call") {
    const Field given = item["arguments"];
    const std::string arguments = type == "custom_tool_call" ? to_text({{"input", item["input"].text_or("")}})
                                  : given.is_object()        ? to_text(given.json())
                                                             : given.text_or("");
    assistant_turn(messages)["tool_calls"].push_back(
        chat::call_json({offered_name(item), arguments, item["call_id"].text()}));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    const Field output = item["output"];
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", item["call_id"].text()},
                        {"content", output.is_object() ? to_text(output.json()) : read_text(output, pictures)}});
  } else if (type != "message") {
    return;  // a hosted tool's work, or a reference to what only OpenAI has stored
  } else if (item["role"].one_of({"system", "developer", "user", "assistant"}) == "assistant") {
    append(assistant_turn(messages)["content"], read_text(item["content"]));
  } else {
    if (!item["content"]) item["content"].reject("is missing");
    const bool is_new = is_last && (messages.empty() || messages.back()["role"] != "tool");
    messages.push_back({{"role", item["role"].text()}, {"content", read_text(item["content"], pictures, is_new)}});
  }
}

std::optional<Grammar> read_format(const ServerContext& server, const Field& body) {
  const Field format = body["text"]["format"];
  const std::string type = format ? format["type"].one_of({"text", "json_object", "json_schema"}) : "text";
  if (type == "text") return read_grammar(server, body);
  const Json any_object = {{"type", "object"}};
  return read_schema(server, type == "json_schema" ? format["schema"] : Field(&any_object), format["strict"]);
}

Chat read_chat(const ServerContext& server, const Field& body, ResponseTools& tools) {
  if (const Field stored = body.either({"previous_response_id", "conversation"})) {
    stored.reject("is not supported, since responses are not stored; send the whole conversation as input");
  }
  if (body["background"].flag_or(false)) body["background"].reject("is not supported");
  Chat chat(server, "input");
  if (const Field instructions = body["instructions"]) {
    chat.messages.push_back({{"role", "system"}, {"content", instructions.text()}});
  }
  const Field input = body["input"];
  if (!input) input.reject("is missing");
  if (input.is_text()) {
    chat.messages.push_back({{"role", "user"}, {"content", input.text()}});
  } else {
    const std::vector<Field> items = input.items();
    for (const Field& item : items) read_item(item, &item == &items.back(), chat.messages, chat.pictures.reader());
  }
  tools = read_response_tools(body, chat);
  read_effort(body["reasoning"]["effort"], chat.options);
  chat.options.content_grammar = read_format(server, body);
  return chat;
}

}  // namespace

RouteResult count_response_tokens(const ServerContext& server, const Field& body) {
  ResponseTools tools;
  Chat chat = read_chat(server, body, tools);
  return {.body = token_count_text(build_prompt(server, body, chat).tokens.size())};
}

RouteResult responses(const ServerContext& server, const Field& body) {
  ResponseTools tools;
  Chat chat = read_chat(server, body, tools);
  Completion completion = read_generation(server, body);
  auto writer = std::make_unique<ResponseWriter>(server, body, completion, std::move(tools));
  return answer_chat(server, body, chat, std::move(completion), std::move(writer));
}

}  // namespace quern::server
