#include "server/routes/reading.h"

#include <algorithm>

#include "base/error.h"
#include "server/routes/sampling_fields.h"
#include "text/grammar/json_schema.h"

namespace quern::server {
namespace {

constexpr int kMaxStops = 256;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxBudgetMessageBytes = 4096;

// An agent sends the same tools with every request, so each request gets one line at the most.
void log_notes(const ServerContext& server, const std::vector<std::string>& notes) {
  if (notes.empty()) return;
  const std::string more = notes.size() > 1 ? fmt::format(" (and {} more)", notes.size() - 1) : "";
  server.options.log.write(fmt::format("note: {}{}", to_text(notes[0].substr(0, 300)), more));
}

// llama-server's fields, which every chat route takes, and the flags for what the request leaves out.
void read_reasoning(const ServerContext& server, const Field& body, PromptOptions& options) {
  const ReasoningOptions& usual = server.options.reasoning;
  ReasoningOptions& reasoning = options.reasoning;
  if (const Field budget = body.either({"reasoning_budget_tokens", "thinking_budget_tokens"}))
    reasoning.budget = budget.integer(-1);
  // A budget of 0 from the flags only turns thinking off, which a request may undo.
  if (reasoning.budget < 0 && (usual.budget != 0 || options.thinking != true)) reasoning.budget = usual.budget;
  if (reasoning.effort.empty()) reasoning.effort = usual.effort;
  const Field message = body["reasoning_budget_message"];
  reasoning.budget_message = message.text_or(usual.budget_message);
  if (message && message.text().size() > kMaxBudgetMessageBytes)
    message.reject(fmt::format("is longer than {} bytes", kMaxBudgetMessageBytes));
}

// llama-server's fields that would change a reply, and that Quern cannot honour. Front ends send many of them with the
// value that turns them off.
void reject_unsupported(const Field& body) {
  if (body["grammar_lazy"].flag_or(false))
    body["grammar_lazy"].reject("is not supported; a grammar binds from the start");
  if (body["reasoning_control"].flag_or(false)) body["reasoning_control"].reject("is not supported");
  for (const char* name :
       {"preserved_tokens", "reasoning_budget_start_tag", "reasoning_budget_end_tag", "reasoning_budget_end_tags"}) {
    const Field field = body[name];
    if (field && !(field.is_text() ? field.text().empty() : field.items().empty())) field.reject("is not supported");
  }
}

// llama-server's forms for a prompt that may have pictures, which become stand-ins if there is a reader for them.
MarkedText text_of_object(const Field& prompt, chat::PictureReader* pictures) {
  MarkedText text;
  const auto add_picture = [&](const Field& part) {
    chat::PartJoiner joiner("", pictures);
    joiner.add_other(part, true);
    chat::append(text, joiner.take(), true);
  };
  for (const Field& part : prompt["content"].items()) {
    part["type"].text() == "text" ? chat::append(text, part["text"].text(), false) : add_picture(part);
  }
  if (prompt["content"]) return text;

  const Field media = prompt["multimodal_data"];
  std::string_view rest = prompt["prompt_string"].text();
  for (const Field& data : media.items()) {
    const size_t marker = rest.find(kMediaMarker);
    if (pictures == nullptr) media.reject("is not supported here, where only text is read");
    if (marker == std::string_view::npos)
      media.reject(fmt::format("has more items than the prompt has {}", kMediaMarker));
    text.text += rest.substr(0, marker);
    rest.remove_prefix(marker + kMediaMarker.size());
    const Json part = {{"type", "image_url"}, {"image_url", data.text()}};
    add_picture(Field(&part, data.path()));
  }
  if (media && rest.find(kMediaMarker) != std::string_view::npos)
    media.reject(fmt::format("has fewer items than the prompt has {}", kMediaMarker));
  text.text += rest;
  return text;
}

Prompt read_prompt_object(const ServerContext& server, const Field& field, TextUse use) {
  PromptPictures pictures(server.model, server.options.media_folder);
  const MarkedText text = pictures.restore(text_of_object(field, pictures.reader()));
  check_text(server, field.path(), text.text, use);
  Prompt prompt = {server.model.tokenizer.encode(text)};
  prompt.tiles = with_field(field.path(), [&] { return pictures.expand(prompt.tokens, prompt.boundaries); });
  return prompt;
}

LineLimits read_line_limits(const Field& body) {
  LineLimits limits;
  if (const Field indent = body["n_indent"]) limits.min_indent = indent.integer(0);
  limits.max_seconds = body["t_max_predict_ms"].real_or(0) / 1000;
  return limits;
}

}  // namespace

void check_fits(const ServerContext& server, const std::string& path, std::span<const Token> tokens) {
  if (tokens.empty()) throw HttpError(400, path + " must not be empty", path);
  if (std::ssize(tokens) > server.context) throw HttpError::too_long(path, std::ssize(tokens), server.context);
}

Completion read_generation(const ServerContext& server, const Field& body) {
  require_logits(server.model.program);
  reject_unsupported(body);
  Completion completion;
  completion.sampling = read_sampling(server, body);
  const Field limit = body.either({"max_completion_tokens", "max_output_tokens", "n_predict", "max_tokens"});
  completion.max_tokens = limit && limit.integer(-1) >= 0 ? limit.integer(0) : server.options.max_tokens;
  const Field stop = body.either({"stop", "stop_sequences"});
  for (const Field& each : stop.is_text() ? std::vector{stop} : stop.items(kMaxStops)) {
    if (each.text().size() > kMaxStopBytes) each.reject(fmt::format("is longer than {} bytes", kMaxStopBytes));
    completion.stops.push_back(each.text());
  }
  if (completion.stops.empty()) completion.stops = server.options.stops;
  completion.line_limits = read_line_limits(body);
  completion.ignore_eos = body["ignore_eos"].flag_or(server.options.ignore_eos);
  completion.show_control = server.options.show_control;
  if (const Field count = body["n_probs"]; count && count.integer(0, kMaxTopLogprobs) > 0)
    completion.top_logprobs = count.integer(1);
  completion.stream = body["stream"].flag_or(false);
  completion.report_progress = body["return_progress"].flag_or(false) && completion.stream;
  completion.report_timings = body["timings_per_token"].flag_or(false) && completion.stream;
  completion.use_cache = body["cache_prompt"].flag_or(server.options.cache_prompt);
  return completion;
}

Grammar read_schema(const ServerContext& server, const Field& schema, const Field& strict) {
  const Json& given = schema.json();
  Unenforced unenforced;
  Unenforced* const lenient = strict.flag_or(false) ? nullptr : &unenforced;
  Grammar grammar = with_field(schema.path(), [&] { return grammar_from_schema(given, lenient); });
  log_notes(server, unenforced);
  return grammar;
}

std::optional<Grammar> read_grammar(const ServerContext& server, const Field& body) {
  std::optional<Grammar> grammar;
  const auto set = [&grammar](const Field& source, Grammar found) {
    if (grammar) source.reject("cannot be combined with another of grammar, json_schema and response_format");
    grammar = std::move(found);
  };
  if (const Field field = body["grammar"]; field && !field.text().empty()) {
    set(field, with_field(field.path(), [&] { return Grammar::from_gbnf(field.text()); }));
  }
  if (const Field field = body["json_schema"]) set(field, read_schema(server, field));
  if (const Field format = body["response_format"]) {
    const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
    // OpenAI's place for the schema comes before llama-server's.
    const Field nested = format["json_schema"]["schema"];
    const Field schema = nested || !format["schema"] ? nested : format["schema"];
    if (type == "json_schema" || (type == "json_object" && schema)) {
      set(format, read_schema(server, schema, format["json_schema"]["strict"]));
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
  if (field.is_object()) {
    const Json text = text_of_object(field, nullptr).text;
    return encode(Field(&text, field.path()));
  }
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

std::vector<Prompt> read_prompts(const ServerContext& server, const Field& field, size_t max,
                                 std::optional<int> limit) {
  const bool several =
      field.is_array() && !field.json().empty() && std::ranges::none_of(field.json(), &Json::is_number);
  std::vector<Prompt> prompts;
  for (const Field& each : several ? field.items(max) : std::vector{field}) {
    const TextUse use = limit ? TextUse::kTokensOnly : TextUse::kPrompt;
    prompts.push_back(each.is_object() ? read_prompt_object(server, each, use)
                                       : Prompt{read_tokens(server, each, {}, use)});
    if (limit) truncate(prompts.back().tokens, *limit, server.model.tokenizer);
    check_fits(server, each.path(), prompts.back().tokens);
  }
  return prompts;
}

Chat::Chat(const ServerContext& server, std::string source)
    : pictures(server.model, server.options.media_folder), field(std::move(source)) {
  options.continuation = server.options.prefill ? Continuation::kIfFree : Continuation::kNone;
}

void Chat::add_tool(const std::string& name, const Field& tool, const Field& parameters) {
  Json function = {{"name", name}};
  if (const Field description = tool["description"]) function["description"] = description.text();
  if (parameters) function["parameters"] = parameters.object();
  if (tool["strict"].flag_or(false)) function["strict"] = true;
  tools.push_back({{"type", "function"}, {"function", std::move(function)}});
}

void read_tool_choice(const Field& choice, const Field& name, PromptOptions& options) {
  if (choice.is_text()) {
    options.choose_tool(choice.one_of({"auto", "none", "required"}));
  } else if (choice) {
    choice["type"].one_of({"function", "custom"});
    options.tool_choice = ToolChoice::kNamed;
    options.tool_name = name.text();
  }
}

void read_effort(const Field& effort, PromptOptions& options) {
  if (!effort) return;
  options.reasoning.effort = effort.text();
  options.thinking = effort.text() != "none";
}

RenderedChat build_prompt(const ServerContext& server, const Field& body, Chat& chat, TextUse use) {
  if (!server.prompts) throw HttpError(400, server.why_no_chat, chat.field);
  if (chat.messages.empty()) throw HttpError(400, chat.field + " must not be empty", chat.field);
  if (!server.options.system.empty()) {
    const std::string role = Field(&chat.messages[0], chat.field + "[0]")["role"].text_or("");
    if (role != "system" && role != "developer")
      chat.messages.insert(chat.messages.begin(), Json{{"role", "system"}, {"content", server.options.system}});
  }
  Json variables = server.template_variables;
  if (const Field given = body["chat_template_kwargs"]) {
    variables.update(given.object());
    if (given["enable_thinking"]) chat.options.thinking = given["enable_thinking"].flag_or(false);
  }
  PromptOptions options = chat.options;
  options.variables = &variables;
  options.now = server.options.now;
  read_reasoning(server, body, options);
  options.check_text = [&](std::string_view text) { check_text(server, chat.field, text, use); };
  if (!chat.tools.empty()) options.tools = &chat.tools;
  try {
    RenderedChat prompt = chat.pictures.render(*server.prompts, chat.messages, options);
    log_notes(server, prompt.notes);
    return prompt;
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
  RenderedChat prompt = build_prompt(server, body, chat, TextUse::kPrompt);
  check_fits(server, chat.field, prompt.tokens);
  completion.set_chat(std::move(prompt));
  completion.stream_calls = completion.stream && writer->streams_arguments();
  completion.single_call = !chat.options.parallel_calls;
  return {make_reply_responder(std::move(completion), std::move(writer))};
}

}  // namespace quern::server
