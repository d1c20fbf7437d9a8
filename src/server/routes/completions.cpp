// Plain text continued: OpenAI's /v1/completions and llama-server's /completion.
#include <fmt/core.h>

#include <algorithm>

#include "server/routes/reading.h"
#include "server/routes/writing.h"
#include "text/utf8.h"

namespace quern::server {
namespace {

int count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// OpenAI's spelling of a token that is only part of a character.
std::string token_name(std::string_view piece) {
  if (valid_utf8_length(piece) == piece.size()) return std::string(piece);
  std::string name = "bytes:";
  for (const char byte : piece) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

class TextWriter final : public ReplyWriter {
 public:
  TextWriter(const Site& site, const Generation& generation, bool echo, bool include_usage)
      : tokenizer_(site.model.tokenizer),
        envelope_(make_envelope(site, "cmpl-", "text_completion")),
        choices_(generation.choices),
        with_odds_(generation.alternatives.has_value()),
        include_usage_(include_usage) {
    for (const Prompt& prompt : generation.prompts) {
      const size_t added = prompt.tokens[0] == tokenizer_.bos() && tokenizer_.adds_bos() ? 1 : 0;
      const std::string text = tokenizer_.decode(std::span(prompt.tokens).subspan(added), true);
      const Place start = echo ? Place{prompt.tokens[0], text, 0} : Place{.offset = count_characters(text)};
      places_.insert(places_.end(), choices_, start);
    }
  }

  Json whole(std::span<const Reply> replies) override {
    Json body = envelope_;
    for (int i = 0; i < std::ssize(replies); ++i) {
      body["choices"].push_back(choice_of(i, replies[i].speech, finish_reason(replies[i])));
    }
    body["usage"] = usage_json(replies, choices_);
    body["timings"] = timings_json(replies[0]);
    return body;
  }

  std::string open(std::span<const Reply> /*replies*/) override { return ""; }

  std::string progress(int index, const Reply& /*reply*/, const Speech& news) override {
    if (news.parts.empty() && news.odds.empty()) return "";
    Json event = envelope_;
    event["choices"].push_back(choice_of(index, news, nullptr));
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
  struct Place {
    std::optional<Token> first_token;  // of a prompt that is still to be echoed
    std::string prompt;
    int offset = 0;  // in characters, from the start of the prompt
  };

  Json choice_of(int index, const Speech& speech, Json reason) {
    Place& place = places_[index];
    return {{"index", index},
            {"text", std::exchange(place.prompt, {}) + speech.text()},
            {"logprobs", with_odds_ ? logprobs_of(place, speech) : Json()},
            {"finish_reason", std::move(reason)}};
  }

  // OpenAI's four lists, and beside them the `content` that llama-server gives in their place.
  Json logprobs_of(Place& place, const Speech& speech) const {
    Json lists = {{"content", odds_json(tokenizer_, speech.odds)}};
    for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) lists[name] = Json::array();
    const auto add = [&](Token token, Json log_probability, Json likeliest) {
      lists["tokens"].push_back(token_name(tokenizer_.piece(token, true)));
      lists["token_logprobs"].push_back(std::move(log_probability));
      lists["top_logprobs"].push_back(std::move(likeliest));
      lists["text_offset"].push_back(place.offset);
      const bool is_added = token == tokenizer_.bos() && tokenizer_.adds_bos();
      place.offset += is_added ? 0 : count_characters(tokenizer_.piece(token, true));
    };
    if (const auto first = std::exchange(place.first_token, std::nullopt)) add(*first, nullptr, nullptr);
    for (const TokenOdds& odds : speech.odds) {
      Json likeliest = Json::object();
      for (const Odds other : odds.likeliest) {
        likeliest.emplace(token_name(tokenizer_.piece(other.token, true)), other.log_probability);
      }
      add(odds.chosen.token, odds.chosen.log_probability, std::move(likeliest));
    }
    return lists;
  }

  const Tokenizer& tokenizer_;
  Json envelope_;
  int choices_;
  bool with_odds_;
  bool include_usage_;
  std::vector<Place> places_;
};

class LlamaWriter final : public ReplyWriter {
 public:
  LlamaWriter(const Site& site, const Generation& generation, const Field& body)
      : site_(site),
        settings_(settings_json(generation.sampling, generation.max_tokens)),
        choices_(generation.choices),
        with_odds_(generation.alternatives.has_value()),
        with_tokens_(body["return_tokens"].flag()) {
    settings_.update({{"stop", generation.stops},
                      {"stream", generation.stream},
                      {"ignore_eos", body["ignore_eos"].flag()},
                      {"n_probs", generation.alternatives.value_or(0)}});
    for (const Prompt& prompt : generation.prompts)
      prompts_.push_back(site.model.tokenizer.decode(prompt.tokens, true));
  }

  Json whole(std::span<const Reply> replies) override {
    Json results = Json::array();
    for (int i = 0; i < std::ssize(replies); ++i) {
      Json result = piece_of(i, replies[i], replies[i].speech);
      if (!with_tokens_) result["tokens"] = Json::array();
      result.update(summary_of(i, replies[i]));
      results.push_back(std::move(result));
    }
    return std::move(replies.size() == 1 ? results[0] : results);
  }

  std::string open(std::span<const Reply> /*replies*/) override { return ""; }

  std::string progress(int index, const Reply& reply, const Speech& news) override {
    return data_event(piece_of(index, reply, news));
  }

  std::string finish(int index, const Reply& reply) override {
    Json event = piece_of(index, reply, {});
    event.update(summary_of(index, reply));
    return data_event(event);
  }

  std::string close(std::span<const Reply> /*replies*/) override { return ""; }

 private:
  Json piece_of(int index, const Reply& reply, const Speech& speech) const {
    Json piece = {{"index", index},
                  {"content", speech.text()},
                  {"tokens", speech.tokens},
                  {"id_slot", -1},
                  {"stop", false},
                  {"tokens_predicted", reply.generated_tokens()},
                  {"tokens_evaluated", reply.prompt_tokens}};
    if (with_odds_) piece["completion_probabilities"] = odds_json(site_.model.tokenizer, speech.odds);
    return piece;
  }

  Json summary_of(int index, const Reply& reply) const {
    return {{"stop", true},
            {"model", site_.options.name},
            {"generation_settings", settings_},
            {"prompt", prompts_[index / choices_]},
            {"has_new_line", reply.speech.text().find('\n') != std::string::npos},
            {"truncated", reply.ending == Ending::kContextFull},
            {"stop_type", reply.cut_off()                       ? "limit"
                          : reply.ending == Ending::kStopString ? "word"
                                                                : "eos"},
            {"stopping_word", reply.stop},
            {"tokens_cached", reply.prompt_tokens + std::max(reply.generated_tokens() - 1, 0)},
            {"timings", timings_json(reply)}};
  }

  const Site& site_;
  Json settings_;
  int choices_;
  bool with_odds_;
  bool with_tokens_;
  std::vector<std::string> prompts_;
};

Generation read_completion(const Site& site, const Field& body) {
  Generation generation = read_generation(site, body);
  if (const Field count = body.either({"n", "n_cmpl"})) generation.choices = count.integer(1, kMaxChoices);
  generation.grammar = read_grammar(body);
  for (std::vector<Token>& tokens : read_prompts(site, body["prompt"], kMaxInputs / generation.choices)) {
    generation.prompts.push_back({std::move(tokens)});
  }
  return generation;
}

Answer answer_with(const Site& site, Generation generation, std::unique_ptr<ReplyWriter> writer) {
  return {
      make_generation_task(std::move(generation), std::move(writer), site.model.tokenizer, site.grammar_vocabulary)};
}

}  // namespace

Answer text_completions(const Site& site, const Field& body) {
  Generation generation = read_completion(site, body);
  if (const Field suffix = body["suffix"]; suffix && !suffix.text().empty()) suffix.refuse("is not supported");
  if (const Field best = body["best_of"]; best && best.integer(1) > generation.choices) {
    best.refuse("is not supported; it must not be above n");
  }
  if (const Field count = body["logprobs"]) generation.alternatives = count.integer(0, kMaxAlternatives);
  const bool echo = body["echo"].flag();
  generation.prompt_odds = echo && generation.alternatives;
  auto writer = std::make_unique<TextWriter>(site, generation, echo, body["stream_options"]["include_usage"].flag());
  return answer_with(site, std::move(generation), std::move(writer));
}

Answer llama_completion(const Site& site, const Field& body) {
  Generation generation = read_completion(site, body);
  if (const Field count = body["n_probs"]; count && count.integer(0, kMaxAlternatives) > 0) {
    generation.alternatives = count.integer(1);
    if (body["post_sampling_probs"].flag()) body["post_sampling_probs"].refuse("is not supported");
  }
  auto writer = std::make_unique<LlamaWriter>(site, generation, body);
  return answer_with(site, std::move(generation), std::move(writer));
}

}  // namespace quern::server
