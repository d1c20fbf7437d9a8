// OpenAI's /v1/chat/completions, and llama-server's /apply-template, which takes the same body.
#include "server/routes/reading.h"
#include "server/routes/writing.h"

namespace quern::server {
namespace {

using Kind = ReplyDelta::Kind;

Json call_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

class ChatWriter final : public ReplyWriter {
 public:
  ChatWriter(const Site& site, const Generation& generation, bool include_usage)
      : tokenizer_(site.model.tokenizer),
        envelope_(make_envelope(site, "chatcmpl-", generation.stream ? "chat.completion.chunk" : "chat.completion")),
        with_odds_(generation.alternatives.has_value()),
        include_usage_(include_usage) {}

  Json whole(std::span<const Reply> replies) override {
    Json choices = Json::array();
    for (const Reply& reply : replies) {
      Json message = {{"role", "assistant"}, {"content", reply.speech.calls() > 0 ? Json() : Json("")}};
      message.update(members_of(reply.speech, std::nullopt));
      choices.push_back({{"index", choices.size()},
                         {"message", std::move(message)},
                         {"logprobs", logprobs_of(reply.speech)},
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

  std::string progress(int index, const Reply& reply, const Speech& news) override {
    if (news.parts.empty() && news.odds.empty()) return "";
    const int earlier_calls = news.calls() > 0 ? reply.speech.calls() - news.calls() : 0;
    Json event = chunk(index, members_of(news, earlier_calls));
    if (with_odds_) event["choices"][0]["logprobs"] = logprobs_of(news);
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
  static Json members_of(const Speech& speech, std::optional<int> call_index) {
    Json members = Json::object();
    if (std::string text = speech.text(Kind::kReasoning); !text.empty()) members["reasoning_content"] = std::move(text);
    if (std::string text = speech.text(); !text.empty()) members["content"] = std::move(text);
    for (const ReplyDelta& part : speech.parts) {
      if (part.kind != Kind::kCall) continue;
      Json call = call_json(part.call);
      if (call_index) call["index"] = (*call_index)++;
      members["tool_calls"].push_back(std::move(call));
    }
    return members;
  }

  Json logprobs_of(const Speech& speech) const {
    return with_odds_ ? Json{{"content", odds_json(tokenizer_, speech.odds)}} : Json();
  }

  Json chunk(int index, Json delta) const {
    Json event = envelope_;
    event["choices"].push_back({{"index", index}, {"delta", std::move(delta)}, {"finish_reason", nullptr}});
    return event;
  }

  const Tokenizer& tokenizer_;
  Json envelope_;
  bool with_odds_;
  bool include_usage_;
};

// The builder checks the insides of messages and tools, since they are already in its form.
Chat read_chat(const Field& body) {
  Chat chat;
  chat.messages = body["messages"].json();
  if (!chat.messages.is_array()) body["messages"].refuse("must be an array");
  for (const Field& tool : body["tools"].items()) chat.tools.push_back(tool.object());
  if (body["functions"]) body["functions"].refuse("is not supported; use tools");
  const Field choice = body["tool_choice"];
  read_tool_choice(choice, choice.is_text() ? choice : choice["function"]["name"], chat.options);
  chat.options.parallel_calls = body["parallel_tool_calls"].flag(true);
  if (const Field effort = body["reasoning_effort"]) chat.options.thinking = effort.text() != "none";
  chat.options.content_grammar = read_grammar(body);
  chat.options.add_generation_prompt = body["add_generation_prompt"].flag(true);
  return chat;
}

}  // namespace

Answer chat_completions(const Site& site, const Field& body) {
  Generation generation = read_generation(site, body);
  if (const Field count = body["n"]) generation.choices = count.integer(1, kMaxChoices);
  const Field alternatives = body["top_logprobs"];
  if (body["logprobs"].flag()) {
    generation.alternatives = alternatives ? alternatives.integer(0, kMaxAlternatives) : 0;
  } else if (alternatives && alternatives.integer(0) > 0) {
    alternatives.refuse("needs logprobs to be true");
  }
  for (const Field& modality : body["modalities"].items()) modality.one_of({"text"});
  auto writer = std::make_unique<ChatWriter>(site, generation, body["stream_options"]["include_usage"].flag());
  Chat chat = read_chat(body);
  return answer_chat(site, body, chat, std::move(generation), std::move(writer));
}

Answer apply_template(const Site& site, const Field& body) {
  Chat chat = read_chat(body);
  return {.body = to_text({{"prompt", build_prompt(site, body, chat).text}})};
}

}  // namespace quern::server
