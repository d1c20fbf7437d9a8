// Plain text continued or filled in: OpenAI's /v1/completions, and llama-server's /completion and /infill.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "server/routes/infill_fields.h"
#include "server/routes/reading.h"
#include "server/routes/sampling_fields.h"
#include "server/routes/writing.h"
#include "text/utf8.h"

namespace quern::server {
namespace {

constexpr size_t kMaxResponseFields = 256;

// OpenAI's spelling of a token that is only part of a character.
std::string token_name(std::string_view piece) {
  if (valid_utf8_length(piece) == piece.size()) return std::string(piece);
  std::string name = "bytes:";
  for (const char byte : piece) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

class TextWriter final : public ReplyWriter {
 public:
  TextWriter(const ServerContext& server, const Completion& completion, bool echo, bool include_usage)
      : tokenizer_(server.model.tokenizer),
        envelope_(make_envelope(server, "cmpl-", "text_completion")),
        choices_(completion.choices),
        with_logprobs_(completion.top_logprobs.has_value()),
        include_usage_(include_usage) {
    for (const Prompt& prompt : completion.prompts) {
      const size_t added = prompt.tokens[0] == tokenizer_.bos() && tokenizer_.adds_bos() ? 1 : 0;
      const std::string text = tokenizer_.decode(std::span(prompt.tokens).subspan(added), true);
      const Cursor start = echo ? Cursor{prompt.tokens[0], text, 0} : Cursor{.offset = count_code_points(text)};
      cursors_.insert(cursors_.end(), choices_, start);
    }
  }

  Json whole(std::span<const Reply> replies) override {
    Json body = envelope_;
    for (int i = 0; i < std::ssize(replies); ++i) {
      body["choices"].push_back(choice_of(i, replies[i].output, finish_reason(replies[i])));
    }
    body["usage"] = usage_json(replies, choices_);
    body["timings"] = timings_json(replies[0]);
    return body;
  }

  std::string progress(int index, const Reply& reply, const GenerationOutput& update) override {
    if (update.parts.empty() && update.logprobs.empty() && !reply.done_tokens) return "";
    Json event = envelope_;
    event["choices"].push_back(choice_of(index, update, nullptr));
    event.update(progress_json(reply));
    return data_event(event);
  }

  std::string finish(int index, const Reply& reply) override {
    Json event = envelope_;
    event["choices"].push_back(choice_of(index, {}, finish_reason(reply)));
    event["timings"] = timings_json(reply);
    return data_event(event);
  }

  std::string close(std::span<const Reply> replies) override {
    return closing_events(envelope_, replies, choices_, include_usage_);
  }

 private:
  // How far one choice has been written.
  struct Cursor {
    std::optional<Token> first_token;  // of a prompt that is still to be echoed
    std::string prompt;
    int offset = 0;  // in characters, from the start of the prompt
  };

  Json choice_of(int index, const GenerationOutput& output, Json reason) {
    Cursor& cursor = cursors_[index];
    return {{"index", index},
            {"text", std::exchange(cursor.prompt, {}) + output.text()},
            {"logprobs", with_logprobs_ ? logprobs_of(cursor, output) : Json()},
            {"finish_reason", std::move(reason)}};
  }

  // OpenAI's four lists, and beside them the `content` that llama-server gives in their place.
  Json logprobs_of(Cursor& cursor, const GenerationOutput& output) const {
    Json lists = {{"content", logprobs_json(tokenizer_, output.logprobs)}};
    for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) lists[name] = Json::array();
    const auto add = [&](Token token, Json logprob, Json top_k) {
      lists["tokens"].push_back(token_name(tokenizer_.piece(token, true)));
      lists["token_logprobs"].push_back(std::move(logprob));
      lists["top_logprobs"].push_back(std::move(top_k));
      lists["text_offset"].push_back(cursor.offset);
      const bool is_added = token == tokenizer_.bos() && tokenizer_.adds_bos();
      cursor.offset += is_added ? 0 : count_code_points(tokenizer_.piece(token, true));
    };
    if (const auto first = std::exchange(cursor.first_token, std::nullopt)) add(*first, nullptr, nullptr);
    for (const TokenLogprobs& logprobs : output.logprobs) {
      Json top_k = Json::object();
      for (const Logprob other : logprobs.top_k) {
        top_k.emplace(token_name(tokenizer_.piece(other.token, true)), other.logprob);
      }
      add(logprobs.chosen.token, logprobs.chosen.logprob, std::move(top_k));
    }
    return lists;
  }

  const Tokenizer& tokenizer_;
  Json envelope_;
  int choices_;
  bool with_logprobs_;
  bool include_usage_;
  std::vector<Cursor> cursors_;
};

class LlamaWriter final : public ReplyWriter {
 public:
  LlamaWriter(const ServerContext& server, const Completion& completion, const Field& body)
      : server_(server),
        settings_(settings_json(completion.sampling, completion.max_tokens)),
        choices_(completion.choices),
        with_logprobs_(completion.top_logprobs.has_value()),
        with_tokens_(body["return_tokens"].flag_or(false)) {
    settings_.update({{"stop", completion.stops},
                      {"stream", completion.stream},
                      {"ignore_eos", completion.ignore_eos},
                      {"n_probs", completion.top_logprobs.value_or(0)}});
    for (const Field& path : body["response_fields"].items(kMaxResponseFields)) wanted_.insert(path.text());
    for (const Prompt& prompt : completion.prompts)
      prompts_.push_back(server.model.tokenizer.decode(prompt.tokens, true));
  }

  Json whole(std::span<const Reply> replies) override {
    Json results = Json::array();
    for (int i = 0; i < std::ssize(replies); ++i) {
      Json result = piece_of(i, replies[i], replies[i].output);
      if (!with_tokens_) result["tokens"] = Json::array();
      result.update(summary_of(i, replies[i]));
      results.push_back(wanted_of(std::move(result)));
    }
    return std::move(replies.size() == 1 ? results[0] : results);
  }

  std::string progress(int index, const Reply& reply, const GenerationOutput& update) override {
    Json event = piece_of(index, reply, update);
    event.update(progress_json(reply));
    return data_event(event);
  }

  std::string finish(int index, const Reply& reply) override {
    Json event = piece_of(index, reply, {});
    event.update(summary_of(index, reply));
    return data_event(wanted_of(std::move(event)));
  }

 private:
  // A path such as "timings/prompt_n" becomes a member of that name. Those that lead nowhere are left out.
  Json wanted_of(Json result) const {
    if (wanted_.empty()) return result;
    Json chosen = Json::object();
    for (const auto& [name, value] : result.items()) {
      if (wanted_.contains(name)) chosen[name] = value;
      if (!value.is_object()) continue;
      for (const auto& [inner_name, inner] : value.items()) {
        if (const std::string path = fmt::format("{}/{}", name, inner_name); wanted_.contains(path))
          chosen[path] = inner;
      }
    }
    return chosen;
  }

  Json piece_of(int index, const Reply& reply, const GenerationOutput& output) const {
    Json piece = {{"index", index},
                  {"content", output.text()},
                  {"tokens", output.tokens},
                  {"id_slot", -1},
                  {"stop", false},
                  {"tokens_predicted", reply.generated_tokens()},
                  {"tokens_evaluated", reply.prompt_tokens}};
    if (with_logprobs_) piece["completion_probabilities"] = logprobs_json(server_.model.tokenizer, output.logprobs);
    return piece;
  }

  Json summary_of(int index, const Reply& reply) const {
    return {{"stop", true},
            {"model", server_.options.name},
            {"generation_settings", settings_},
            {"prompt", prompts_[index / choices_]},
            {"has_new_line", reply.output.text().find('\n') != std::string::npos},
            {"truncated", reply.finish_reason == FinishReason::kContextFull},
            {"stop_type", reply.cut_off()                                    ? "limit"
                          : reply.finish_reason == FinishReason::kStopString ? "word"
                                                                             : "eos"},
            {"stopping_word", reply.stop},
            {"tokens_cached", reply.prompt_tokens + std::max(reply.generated_tokens() - 1, 0)},
            {"timings", timings_json(reply)}};
  }

  const ServerContext& server_;
  Json settings_;
  int choices_;
  bool with_logprobs_;
  bool with_tokens_;
  std::set<std::string> wanted_;
  std::vector<std::string> prompts_;
};

// The prompts are left to the route.
Completion read_completion(const ServerContext& server, const Field& body) {
  Completion completion = read_generation(server, body);
  if (const Field count = body.either({"n", "n_cmpl"})) completion.choices = count.integer(1, kMaxChoices);
  completion.grammar = read_grammar(server, body);
  const Field budget = body.either({"reasoning_budget_tokens", "thinking_budget_tokens"});
  if (budget && budget.integer(-1) >= 0) budget.reject("is only for chats, whose template tells where reasoning ends");
  return completion;
}

void add_prompts(const ServerContext& server, const Field& body, Completion& completion) {
  completion.prompts = read_prompts(server, body["prompt"], kMaxInputs / completion.choices);
}

RouteResult answer_as_llama(const ServerContext& server, const Field& body, Completion completion) {
  const Field count = body["logprobs"];
  if (!body["n_probs"] && count.is_number() && count.integer(0, kMaxTopLogprobs) > 0)
    completion.top_logprobs = count.integer(1);
  auto writer = std::make_unique<LlamaWriter>(server, completion, body);
  return {make_reply_responder(std::move(completion), std::move(writer))};
}

}  // namespace

RouteResult text_completions(const ServerContext& server, const Field& body) {
  Completion completion = read_completion(server, body);
  const bool echo = body["echo"].flag_or(false);
  if (body["suffix"].text_or("").empty()) {
    add_prompts(server, body, completion);
  } else {
    if (echo) body["suffix"].reject("cannot be combined with echo");
    completion.prompts.push_back({read_prompt_with_suffix(server, body)});
  }
  if (const Field best = body["best_of"]; best && best.integer(1) > completion.choices) {
    best.reject("is not supported; it must not be above n");
  }
  if (const Field count = body["logprobs"]) completion.top_logprobs = count.integer(0, kMaxTopLogprobs);
  completion.prompt_logprobs = echo && completion.top_logprobs;
  auto writer =
      std::make_unique<TextWriter>(server, completion, echo, body["stream_options"]["include_usage"].flag_or(false));
  return {make_reply_responder(std::move(completion), std::move(writer))};
}

RouteResult llama_completion(const ServerContext& server, const Field& body) {
  Completion completion = read_completion(server, body);
  add_prompts(server, body, completion);
  return answer_as_llama(server, body, std::move(completion));
}

RouteResult infill(const ServerContext& server, const Field& body) {
  Completion completion = read_completion(server, body);
  completion.prompts.push_back({read_infill_prompt(server, body)});
  return answer_as_llama(server, body, std::move(completion));
}

}  // namespace quern::server
