#include "server/routes/reading.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/strings.h"
#include "text/grammar/json_schema.h"

namespace quern::server {
namespace {

constexpr int kMaxStops = 256;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxBiases = 1 << 18;
constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr double kHuge = 1e6;

// llama-server's samplers that Quern lacks, with the value that turns each off. Front ends send them all the time.
constexpr std::pair<std::string_view, double> kAbsentSamplers[] = {
    {"mirostat", 0}, {"typical_p", 1}, {"dry_multiplier", 0}, {"xtc_probability", 0}, {"dynatemp_range", 0},
};

void reject_absent_samplers(const Field& body) {
  for (const auto& [name, off] : kAbsentSamplers) {
    const Field field = body[name];
    if (field && field.real(-kHuge, kHuge) != off) field.reject(fmt::format("is not supported; it must be {}", off));
  }
  const Field sigma = body["top_n_sigma"];
  if (sigma && sigma.real(-kHuge, kHuge) > 0) sigma.reject("is not supported; it must be 0 or less");
}

void add_bias(const ServerContext& server, const std::vector<Token>& tokens, const Field& bias,
              SamplingOptions& sampling) {
  const float value = bias.json() == Json(false) ? kBanned : static_cast<float>(bias.real(-kHuge, kHuge));
  if (sampling.logit_bias.size() + tokens.size() > kMaxBiases) bias.reject("is one bias too many");
  for (const Token token : tokens) {
    if (token < server.model.vocabulary()) sampling.logit_bias.emplace_back(token, value);
  }
}

// {"15": 1} or [[15, 1]]. A text stands for each of its tokens, and false bans.
void read_biases(const ServerContext& server, const Field& field, SamplingOptions& sampling) {
  const auto tokens_of = [&server](const Field& target) {
    return target.is_text() ? read_tokens(server, target, {.add_special = false})
                            : std::vector{read_token(server, target)};
  };
  if (!field || field.is_array()) {
    for (const Field& pair : field.items(kMaxBiases)) {
      const std::vector<Field> halves = pair.items(2);
      if (halves.size() != 2) pair.reject("must be a token and a bias");
      add_bias(server, tokens_of(halves[0]), halves[1], sampling);
    }
    return;
  }
  for (const auto& [key, bias] : field.object().get_ref<const Json::object_t&>()) {
    const std::optional<int64_t> id = parse_integer<int64_t>(key);
    const Json target = id ? Json(*id) : Json(key);
    const std::string path = field.path() + "." + key.substr(0, 60);
    add_bias(server, tokens_of(Field(&target, path)), Field(&bias, path), sampling);
  }
}

SamplingOptions read_sampling(const ServerContext& server, const Field& body) {
  SamplingOptions sampling = server.options.sampling;
  const auto read = [](const Field& field, float& target, double min, double max) {
    if (field) target = static_cast<float>(field.real(min, max));
  };
  read(body["temperature"], sampling.temperature, 0, 100);
  read(body["top_p"], sampling.top_p, 0, 1);
  read(body["min_p"], sampling.min_p, 0, 1);
  read(body["repeat_penalty"], sampling.repeat_penalty, 0.01, 100);
  read(body["presence_penalty"], sampling.presence_penalty, -100, 100);
  read(body["frequency_penalty"], sampling.frequency_penalty, -100, 100);
  if (const Field field = body["top_k"]) sampling.top_k = field.integer(-1);
  if (const Field field = body["repeat_last_n"]) sampling.penalty_window = field.integer(-1);

  const Field seed = body["seed"];
  if (seed) sampling.seed = seed.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
  // llama-server reports "random" as -1 in 32 bits, and clients send that back.
  if (seed ? sampling.seed == ~uint64_t{0} || sampling.seed == ~uint32_t{0} : server.options.random_seed) {
    sampling.seed = std::random_device()();
  }
  reject_absent_samplers(body);
  read_biases(server, body["logit_bias"], sampling);
  return sampling;
}

void check_fits(const ServerContext& server, const std::string& path, std::span<const Token> tokens) {
  if (tokens.empty()) throw HttpError(400, path + " must not be empty", path);
  if (std::ssize(tokens) > server.context) throw HttpError::too_long(path, std::ssize(tokens), server.context);
}

}  // namespace

Completion read_generation(const ServerContext& server, const Field& body) {
  Completion completion;
  completion.sampling = read_sampling(server, body);
  const Field limit = body.either({"max_completion_tokens", "max_output_tokens", "n_predict", "max_tokens"});
  completion.max_tokens = limit && limit.integer(-1) >= 0 ? limit.integer(0) : server.options.max_tokens;
  const Field stop = body.either({"stop", "stop_sequences"});
  for (const Field& each : stop.is_text() ? std::vector{stop} : stop.items(kMaxStops)) {
    if (each.text().size() > kMaxStopBytes) each.reject(fmt::format("is longer than {} bytes", kMaxStopBytes));
    completion.stops.push_back(each.text());
  }
  completion.ignore_eos = body["ignore_eos"].flag_or(false);
  completion.stream = body["stream"].flag_or(false);
  completion.use_cache = body["cache_prompt"].flag_or(server.options.cache_prompt);
  return completion;
}

Grammar read_schema(const Field& schema) {
  return with_field(schema.path(), [&] { return grammar_from_schema(schema.json()); });
}

std::optional<Grammar> read_grammar(const Field& body) {
  std::optional<Grammar> grammar;
  const auto set = [&grammar](const Field& source, Grammar found) {
    if (grammar) source.reject("cannot be combined with another of grammar, json_schema and response_format");
    grammar = std::move(found);
  };
  if (const Field field = body["grammar"]; field && !field.text().empty()) {
    set(field, with_field(field.path(), [&] { return Grammar::from_gbnf(field.text()); }));
  }
  if (const Field field = body["json_schema"]) set(field, read_schema(field));
  if (const Field format = body["response_format"]) {
    const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
    // OpenAI's place for the schema comes before llama-server's.
    const Field nested = format["json_schema"]["schema"];
    const Field schema = nested || !format["schema"] ? nested : format["schema"];
    if (type == "json_schema" || (type == "json_object" && schema)) {
      set(format, read_schema(schema));
    } else if (type == "json_object") {
      set(format, grammar_from_schema({{"type", "object"}}));
    }
  }
  if (grammar && body["ignore_eos"].flag_or(false))
    body["ignore_eos"].reject("cannot be combined with a grammar or schema");
  return grammar;
}

Token read_token(const ServerContext& server, const Field& field) {
  return field.integer(0, server.model.program.vocabulary() - 1);
}

std::vector<Token> read_tokens(const ServerContext& server, const Field& field, EncodeOptions options, TextUse use) {
  const auto encode = [&](const Field& text) {
    check_text(server, text.path(), text.text(), use);
    return server.model.tokenizer.encode(text.text(), options);
  };
  if (!field.is_array()) return encode(field);
  std::vector<Token> tokens;
  for (const Field& item : field.items()) {
    if (item.is_text()) {
      std::ranges::copy(encode(item), std::back_inserter(tokens));
    } else {
      tokens.push_back(read_token(server, item));
    }
    options.add_special = false;
  }
  return tokens;
}

std::vector<std::vector<Token>> read_prompts(const ServerContext& server, const Field& field, size_t max) {
  const bool several =
      field.is_array() && !field.json().empty() && std::ranges::none_of(field.json(), &Json::is_number);
  std::vector<std::vector<Token>> prompts;
  for (const Field& each : several ? field.items(max) : std::vector{field}) {
    prompts.push_back(read_tokens(server, each, {}, TextUse::kPrompt));
    check_fits(server, each.path(), prompts.back());
  }
  return prompts;
}

void Chat::add_tool(const Field& name, const Field& description, const Field& parameters) {
  Json function = {{"name", name.text()}};
  if (description) function["description"] = description.text();
  if (parameters) function["parameters"] = parameters.object();
  tools.push_back({{"type", "function"}, {"function", std::move(function)}});
}

void read_tool_choice(const Field& choice, const Field& name, PromptOptions& options) {
  if (choice.is_text()) {
    options.choose_tool(choice.one_of({"auto", "none", "required"}));
  } else if (choice) {
    choice["type"].one_of({"function"});
    options.tool_choice = ToolChoice::kNamed;
    options.tool_name = name.text();
  }
}

ChatPrompt build_prompt(const ServerContext& server, const Field& body, Chat& chat, TextUse use) {
  if (!server.prompts) throw HttpError(400, server.why_no_chat, chat.field);
  if (chat.messages.empty()) throw HttpError(400, chat.field + " must not be empty", chat.field);
  Json variables = server.template_variables;
  if (const Field given = body["chat_template_kwargs"]) {
    variables.update(given.object());
    if (given["enable_thinking"]) chat.options.thinking = given["enable_thinking"].flag_or(false);
  }
  PromptOptions options = chat.options;
  options.variables = &variables;
  options.prefill = options.prefill && server.options.prefill;
  options.check_text = [&](std::string_view text) { check_text(server, chat.field, text, use); };
  if (!chat.tools.empty()) options.tools = &chat.tools;
  try {
    return server.prompts->build(chat.messages, options);
  } catch (const FieldError& error) {
    // Where the messages were translated from another field, their own paths mean nothing to the client.
    if (chat.field == "messages" || !error.field().starts_with("messages")) throw;
    throw FieldError(chat.field, fmt::format("{}: {}", chat.field, error.what()));
  } catch (const Error& error) {
    throw FieldError(chat.field, fmt::format("{}: {}", chat.field, error.what()));
  }
}

RouteResult answer_chat(const ServerContext& server, const Field& body, Chat& chat, Completion completion,
                        std::unique_ptr<ReplyWriter> writer) {
  ChatPrompt prompt = build_prompt(server, body, chat, TextUse::kPrompt);
  check_fits(server, chat.field, prompt.tokens);
  completion.set_chat(std::move(prompt));
  completion.single_call = !chat.options.parallel_calls;
  return {make_reply_responder(std::move(completion), std::move(writer))};
}

void reject_media(const Field& type) {
  type.reject(fmt::format("is '{}', but this model takes only text", type.text().substr(0, 60)));
}

}  // namespace quern::server
