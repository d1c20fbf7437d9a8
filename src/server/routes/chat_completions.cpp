// OpenAI's /v1/chat/completions, and llama-server's routes that take the same body.
#include "server/routes/reading.h"
#include "server/routes/writing.h"
#include "text/chat/messages.h"

namespace quern::server {
namespace {

using Kind = ReplyDelta::Kind;

class ChatWriter final : public ReplyWriter {
 public:
  ChatWriter(const ServerContext& server, const Completion& completion, bool include_usage)
      : tokenizer_(server.model.tokenizer),
        envelope_(make_envelope(server, "chatcmpl-", completion.stream ? "chat.completion.chunk" : "chat.completion")),
        with_logprobs_(completion.top_logprobs.has_value()),
        include_usage_(include_usage) {}

  Json whole(std::span<const Reply> replies) override {
    Json choices = Json::array();
    for (const Reply& reply : replies) {
      Json message = {{"role", "assistant"}, {"content", reply.output.calls() > 0 ? Json() : Json("")}};
      message.update(members_of(reply.output, std::nullopt));
      choices.push_back({{"index", choices.size()},
                         {"message", std::move(message)},
                         {"logprobs", logprobs_of(reply.output)},
                         {"finish_reason", finish_reason(reply)}});
    }
    Json body = envelope_;
    body["choices"] = std::move(choices);
    body["usage"] = usage_json(replies, std::ssize(replies));
    body["timings"] = timings_json(replies[0]);
    return body;
  }

  std::string open(std::span<const Reply> replies) override {
    std::string events;
    for (int i = 0; i < std::ssize(replies); ++i) {
      events += data_event(chunk(i, {{"role", "assistant"}, {"content", nullptr}}));
    }
    return events;
  }

  std::string progress(int index, const Reply& reply, const GenerationOutput& update) override {
    if (update.parts.empty() && update.logprobs.empty() && !reply.done_tokens) return "";
    const int earlier_calls = update.calls() > 0 ? reply.output.calls() - update.calls() : 0;
    Json event = chunk(index, members_of(update, earlier_calls));
    if (with_logprobs_) event["choices"][0]["logprobs"] = logprobs_of(update);
    event.update(progress_json(reply));
    return data_event(event);
  }

  std::string finish(int index, const Reply& reply) override {
    Json event = chunk(index, Json::object());
    event["choices"][0]["finish_reason"] = finish_reason(reply);
    event["timings"] = timings_json(reply);
    return data_event(event);
  }

  std::string close(std::span<const Reply> replies) override {
    return closing_events(envelope_, replies, std::ssize(replies), include_usage_);
  }

 private:
  // Only a stream numbers its calls.
  static Json members_of(const GenerationOutput& output, std::optional<int> call_index) {
    Json members = Json::object();
    if (std::string text = output.text(Kind::kReasoning); !text.empty()) members["reasoning_content"] = std::move(text);
    if (std::string text = output.text(); !text.empty()) members["content"] = std::move(text);
    for (const ReplyDelta& part : output.parts) {
      if (part.kind != Kind::kCall) continue;
      Json call = chat::call_json(part.call);
      if (call_index) call["index"] = (*call_index)++;
      members["tool_calls"].push_back(std::move(call));
    }
    return members;
  }

  Json logprobs_of(const GenerationOutput& output) const {
    return with_logprobs_ ? Json{{"content", logprobs_json(tokenizer_, output.logprobs)}} : Json();
  }

  Json chunk(int index, Json delta) const {
    Json event = envelope_;
    event["choices"].push_back({{"index", index}, {"delta", std::move(delta)}, {"finish_reason", nullptr}});
    return event;
  }

  const Tokenizer& tokenizer_;
  Json envelope_;
  bool with_logprobs_;
  bool include_usage_;
};

// The builder checks the insides of messages and tools, since they are already in its form.
Chat read_chat(const Field& body) {
  Chat chat;
  chat.messages = body["messages"].json();
  if (!chat.messages.is_array()) body["messages"].reject("must be an array");
  for (const Field& tool : body["tools"].items()) chat.tools.push_back(tool.object());
  if (body["functions"]) body["functions"].reject("is not supported; use tools");
  const Field choice = body["tool_choice"];
  read_tool_choice(choice, choice.is_text() ? choice : choice["function"]["name"], chat.options);
  chat.options.parallel_calls = body["parallel_tool_calls"].flag_or(true);
  if (const Field effort = body["reasoning_effort"]) chat.options.thinking = effort.text() != "none";
  chat.options.content_grammar = read_grammar(body);
  chat.options.add_generation_prompt = body["add_generation_prompt"].flag_or(true);
  return chat;
}

}  // namespace

RouteResult chat_completions(const ServerContext& server, const Field& body) {
  Completion completion = read_generation(server, body);
  if (const Field count = body.either({"n", "n_cmpl"})) completion.choices = count.integer(1, kMaxChoices);
  const Field top_logprobs = body["top_logprobs"];
  if (body["logprobs"].flag_or(false)) {
    completion.top_logprobs =
        top_logprobs ? top_logprobs.integer(0, kMaxTopLogprobs) : completion.top_logprobs.value_or(0);
  } else if (top_logprobs && top_logprobs.integer(0) > 0) {
    top_logprobs.reject("needs logprobs to be true");
  }
  for (const Field& modality : body["modalities"].items()) modality.one_of({"text"});
  auto writer =
      std::make_unique<ChatWriter>(server, completion, body["stream_options"]["include_usage"].flag_or(false));
  Chat chat = read_chat(body);
  return answer_chat(server, body, chat, std::move(completion), std::move(writer));
}

RouteResult count_chat_tokens(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(body);
  return {.body = token_count_text(build_prompt(server, body, chat).tokens.size())};
}

RouteResult apply_template(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(body);
  return {.body = to_text({{"prompt", build_prompt(server, body, chat).text}})};
}

}  // namespace quern::server
