// OpenAI's /v1/chat/completions, and llama-server's routes that take the same body.
#include <map>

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
      message.update(members_of(reply.output, nullptr));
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
    Json event = chunk(index, members_of(update, &started_calls_[index]));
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
  // A stream gives its calls in parts, and counts those that it has started.
  static Json members_of(const GenerationOutput& output, int* started_calls) {
    Json members = Json::object();
    if (std::string text = output.text(Kind::kReasoning); !text.empty()) members["reasoning_content"] = std::move(text);
    if (std::string text = output.text(); !text.empty()) members["content"] = std::move(text);
    for (const ReplyDelta& part : output.parts) {
      if (started_calls == nullptr) {
        if (part.kind == Kind::kCall) members["tool_calls"].push_back(chat::call_json(part.call));
      } else if (part.kind == Kind::kCallStart) {
        members["tool_calls"].emplace_back(chat::call_json(part.call))["index"] = (*started_calls)++;
      } else if (part.kind == Kind::kArguments) {
        Json& calls = members["tool_calls"];
        if (calls.empty()) calls.push_back({{"index", *started_calls - 1}});
        calls.back()["function"]["arguments"] = part.text;
      }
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
  std::map<int, int> started_calls_;  // by choice
};

void read_continuation(const Field& body, PromptOptions& options) {
  const Field wish = body["continue_final_message"];
  options.add_generation_prompt = body["add_generation_prompt"].flag_or(true);
  if (!wish.is_text() && !wish.flag_or(false)) return;
  if (body["add_generation_prompt"].flag_or(false)) wish.reject("cannot be combined with add_generation_prompt");
  const std::vector<Field> messages = body["messages"].items();
  if (messages.size() < 2 || messages.back()["role"].text() != "assistant" ||
      !messages.back()["tool_calls"].items().empty()) {
    wish.reject("needs the last message to be an answer from the assistant, without tool calls");
  }
  options.add_generation_prompt = true;
  options.continuation = !wish.is_text()                                              ? Continuation::kAuto
                         : wish.one_of({"content", "reasoning_content"}) == "content" ? Continuation::kContent
                                                                                      : Continuation::kReasoning;
}

// The builder checks the insides of messages and tools, since they are already in its form.
Chat read_chat(const ServerContext& server, const Field& body) {
  Chat chat(server);
  chat.messages = body["messages"].json();
  if (!chat.messages.is_array()) body["messages"].reject("must be an array");
  for (const Field& tool : body["tools"].items()) chat.tools.push_back(tool.object());
  if (body["functions"]) body["functions"].reject("is not supported; use tools");
  const Field choice = body["tool_choice"];
  read_tool_choice(choice, choice.is_text() ? choice : choice["function"]["name"], chat.options);
  chat.options.parallel_calls = body["parallel_tool_calls"].flag_or(true);
  read_effort(body["reasoning_effort"], chat.options);
  const Field format = body["reasoning_format"];
  chat.options.reasoning.format =
      format ? *reasoning_format_named(format.one_of({"auto", "deepseek", "deepseek-legacy", "none"}))
             : server.options.reasoning.format;
  chat.options.content_grammar = read_grammar(server, body);
  read_continuation(body, chat.options);
  if (body["echo"].flag_or(false)) body["echo"].reject("is not supported; a reply holds only what is new");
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
  Chat chat = read_chat(server, body);
  return answer_chat(server, body, chat, std::move(completion), std::move(writer));
}

RouteResult count_chat_tokens(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(server, body);
  return {.body = token_count_text(build_prompt(server, body, chat).tokens.size())};
}

RouteResult apply_template(const ServerContext& server, const Field& body) {
  Chat chat = read_chat(server, body);
  return {.body = to_text({{"prompt", build_prompt(server, body, chat).text}})};
}

}  // namespace quern::server
