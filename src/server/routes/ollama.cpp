// Ollama's /api/chat and /api/generate.
#include "server/routes/ollama.h"

#include <fmt/chrono.h>

#include <sstream>

#include "server/routes/infill_fields.h"
#include "server/routes/reading.h"
#include "server/routes/writing.h"
#include "text/grammar/json_schema.h"

namespace quern::server {
namespace {

using Kind = ReplyDelta::Kind;

// What a reply has made so far, in a chat's form or in that of /api/generate.
Json chunk_of(const std::string& model, bool is_chat, const GenerationOutput& output) {
  Json message = is_chat ? Json{{"role", "assistant"}, {"content", output.text()}} : Json{{"response", output.text()}};
  if (std::string thinking = output.text(Kind::kReasoning); !thinking.empty())
    message["thinking"] = std::move(thinking);
  Json chunk = {{"model", model}, {"created_at", rfc3339(std::time(nullptr))}};
  chunk.update(is_chat ? Json{{"message", message}} : message);
  chunk["done"] = false;
  return chunk;
}

std::string empty_reply(const std::string& model, bool is_chat, const char* reason) {
  Json chunk = chunk_of(model, is_chat, {});
  chunk.update({{"done", true}, {"done_reason", reason}});
  return json_line(chunk);
}

bool asks_nothing(const Field& body) {
  return body["messages"].items().empty() && body["prompt"].text_or("").empty() && body["images"].items().empty() &&
         body["suffix"].text_or("").empty();
}

class OllamaWriter final : public ReplyWriter {
 public:
  OllamaWriter(const ServerContext& server, const Field& body, bool is_chat)
      : tokenizer_(server.model.tokenizer), model_(body["model"].text_or(server.options.name)), is_chat_(is_chat) {}

  Json whole(std::span<const Reply> replies) override { return finished(chunk(replies[0].output), replies[0]); }

  StreamFormat stream_format() const override { return kJsonLines; }
  bool streams_arguments() const override { return false; }
  std::string progress(int /*index*/, const Reply& /*reply*/, const GenerationOutput& update) override {
    return update.parts.empty() && update.logprobs.empty() ? "" : json_line(chunk(update));
  }
  std::string finish(int /*index*/, const Reply& reply) override { return json_line(finished(chunk({}), reply)); }

 private:
  Json chunk(const GenerationOutput& output) {
    Json json = chunk_of(model_, is_chat_, output);
    for (const auto& [kind, text, call] : output.parts) {
      if (kind != Kind::kCall) continue;
      const Json function = {{"index", calls_++}, {"name", call.name}, {"arguments", Json::parse(call.arguments)}};
      json["message"]["tool_calls"].push_back({{"id", call.id}, {"function", function}});
    }
    if (!output.logprobs.empty()) json["logprobs"] = logprobs_json(tokenizer_, output.logprobs);
    return json;
  }

  static Json finished(Json json, const Reply& reply) {
    json.update({{"done", true},
                 {"done_reason", reply.cut_off() ? "length" : "stop"},
                 {"total_duration", nanoseconds(reply.prompt_seconds + reply.generation_seconds)},
                 {"prompt_eval_count", reply.prompt_tokens},
                 {"prompt_eval_duration", nanoseconds(reply.prompt_seconds)},
                 {"eval_count", reply.generated_tokens()},
                 {"eval_duration", nanoseconds(reply.generation_seconds)}});
    return json;
  }

  const Tokenizer& tokenizer_;
  std::string model_;
  bool is_chat_;
  int calls_ = 0;
};

// Its `options` have llama-server's names, but for the limit.
Completion read_options(const ServerContext& server, const Field& body) {
  const Field options = body["options"];
  Completion completion = read_generation(server, options);
  if (const Field limit = options["num_predict"]; limit && limit.integer(-2) > 0)
    completion.max_tokens = limit.integer(1);
  completion.stream = body["stream"].flag_or(true);
  if (body["logprobs"].flag_or(false))
    completion.top_logprobs = body["top_logprobs"] ? body["top_logprobs"].integer(0, kMaxTopLogprobs) : 0;
  return completion;
}

std::optional<Grammar> read_format(const ServerContext& server, const Field& format) {
  if (!format || (format.is_text() && format.text().empty())) return std::nullopt;
  if (!format.is_text()) return read_schema(server, format);
  format.one_of({"json"});
  return grammar_from_schema({{"type", "object"}});
}

Json content_with_pictures(const Field& text, const Field& images) {
  if (images.items().empty()) return text.text_or("");
  Json parts = Json::array();
  for (const Field& image : images.items()) parts.push_back({{"type", "image_url"}, {"image_url", image.text()}});
  parts.push_back({{"type", "text"}, {"text", text.text_or("")}});
  return parts;
}

RouteResult answer(const ServerContext& server, const Field& body, Chat& chat, bool is_chat) {
  Completion completion = read_options(server, body);
  if (const Field think = body["think"]; think.is_text()) {
    read_effort(think, chat.options);
  } else if (think) {
    chat.options.thinking = think.flag();
  }
  chat.options.content_grammar = read_format(server, body["format"]);
  return answer_chat(server, body, chat, std::move(completion), std::make_unique<OllamaWriter>(server, body, is_chat));
}

}  // namespace

std::string rfc3339(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

std::optional<Seconds> read_keep_alive(const Field& field) {
  constexpr std::pair<std::string_view, double> kUnits[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3},
                                                            {"s", 1},     {"m", 60},    {"h", 3600}};
  if (!field.is_text()) return field ? std::optional(Seconds(field.real())) : std::nullopt;
  std::string_view rest = field.text();
  const bool negative = take_prefix(rest, "-");
  Seconds total{0};
  do {
    const size_t digits = std::min(rest.find_first_not_of("0123456789."), rest.size());
    double count = 0;
    const bool is_number = !(std::istringstream(std::string(rest.substr(0, digits))) >> count).fail();
    rest.remove_prefix(digits);
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& each) { return take_prefix(rest, each.first); });
    if (!is_number || (unit == std::end(kUnits) && !rest.empty()))
      field.reject(R"(must be seconds, or a time such as "5m")");
    total += Seconds(count * (unit == std::end(kUnits) ? 1 : unit->second));
  } while (!rest.empty());
  return negative ? -total : total;
}

std::optional<std::string> unloading_reply(std::string_view path, const Field& body) {
  if (path.starts_with("/api/embed") || read_keep_alive(body["keep_alive"]) != Seconds(0) || !asks_nothing(body))
    return std::nullopt;
  return empty_reply(body["model"].text_or(""), path == "/api/chat", "unload");
}

RouteResult ollama_chat(const ServerContext& server, const Field& body) {
  if (asks_nothing(body)) return {.body = empty_reply(body["model"].text_or(server.options.name), true, "load")};
  Chat chat(server);
  for (const Field& message : body["messages"].items()) {
    Json& copy = chat.messages.emplace_back(message.object());
    copy.erase("images");
    copy["role"] = lower_case(message["role"].text());
    copy["content"] = content_with_pictures(message["content"], message["images"]);
    if (message["tool_name"]) copy["name"] = message["tool_name"].text();
  }
  for (const Field& tool : body["tools"].items())
    chat.add_tool(tool["function"]["name"].text(), tool["function"], tool["function"]["parameters"]);
  return answer(server, body, chat, true);
}

RouteResult ollama_generate(const ServerContext& server, const Field& body) {
  if (asks_nothing(body)) return {.body = empty_reply(body["model"].text_or(server.options.name), false, "load")};
  if (!body["template"].text_or("").empty()) body["template"].reject("is not supported; send a raw prompt");
  if (!body["context"].items().empty()) body["context"].reject("is not supported; send the conversation to /api/chat");
  const bool fills_in = !body["suffix"].text_or("").empty();
  if (fills_in || body["raw"].flag_or(false)) {
    if (!body["images"].items().empty()) body["images"].reject("cannot be combined with raw or suffix");
    Completion completion = read_options(server, body);
    completion.grammar = read_format(server, body["format"]);
    completion.prompts = fills_in ? std::vector<Prompt>{{read_prompt_with_suffix(server, body)}}
                                  : read_prompts(server, body["prompt"], 1);
    return {make_reply_responder(std::move(completion), std::make_unique<OllamaWriter>(server, body, false))};
  }
  Chat chat(server, "prompt");
  if (const std::string system = body["system"].text_or(""); !system.empty())
    chat.messages.push_back({{"role", "system"}, {"content", system}});
  chat.messages.push_back({{"role", "user"}, {"content", content_with_pictures(body["prompt"], body["images"])}});
  return answer(server, body, chat, false);
}

}  // namespace quern::server
