// The functions of quern.h. No exception leaves one.
#include "quern.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/float_mode.h"
#include "base/json_field.h"
#include "base/json_parse.h"
#include "base/progress.h"
#include "base/version.h"
#include "capi/handles.h"
#include "runtime/importance_run.h"
#include "text/grammar/json_schema.h"

namespace quern::capi {
namespace {

constexpr int kDefaultSequences = 8;
constexpr std::string_view kHubPrefix = "hf:";

// The caller's struct may come from an older header, or from a newer one whose further fields it has left alone.
template <class Options>
Options read_options(const Options* given) {
  Options options = {};
  if (given == nullptr) return options;
  if (given->size < sizeof(size_t)) fail("options.size must be set to the size of the struct");
  const std::span bytes(reinterpret_cast<const uint8_t*>(given), given->size);
  const size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](uint8_t byte) { return byte != 0; }))
    fail("an option is set that Quern {} does not have", kQuernVersion);
  std::memcpy(&options, given, known);
  return options;
}

ModelSource source_named(std::string_view name) {
  if (name.empty()) fail("the model's name is empty");
  ModelSource source;
  if (name.starts_with(kHubPrefix)) {
    source.hub.repo = name.substr(kHubPrefix.size());
  } else {
    source.path = name;
  }
  return source;
}

ModelOptions model_options(std::string_view name, const quern_load_options& given) {
  if (given.threads < 0) fail("threads must be 0 or more, not {}", given.threads);
  ModelOptions options = {.source = source_named(name), .draft = {.automatic = true}};
  if (given.draft_model != nullptr) options.draft.source = source_named(given.draft_model);
  if (given.projector != nullptr) options.projector.path = given.projector;
  if (given.projector == nullptr) options.projector.search = ProjectorOptions::Search::kIfFree;
  options.cpu.thread_config.threads = given.threads;
  options.engine.context = given.context;
  options.engine.sequences = given.sequences != 0 ? given.sequences : kDefaultSequences;
  options.engine.speculation.lookup = true;
  for (size_t i = 0; i < given.adapter_count; ++i)
    options.adapters.push_back({required(required(given.adapters, "adapters")[i], "an adapter's path")});
  if (given.cpu_only != 0) options.device.vendor = "none";
  return options;
}

bool is_raised(const quern_cancel* cancel) { return cancel != nullptr && cancel->raised; }

JobOptions until(const quern_cancel* cancel) {
  return {.cancelled = [cancel] { return is_raised(cancel); }};
}

std::optional<Grammar> read_grammar(const quern_reply_options& options) {
  if (options.grammar != nullptr && options.json_schema != nullptr)
    throw FieldError("json_schema", "give a grammar or a JSON schema, not both");
  if (options.grammar != nullptr) return with_field("grammar", [&] { return Grammar::from_gbnf(options.grammar); });
  if (options.json_schema == nullptr) return std::nullopt;
  const auto schema = parse_json(options.json_schema, "json_schema");
  return with_field("json_schema", [&] { return grammar_from_schema(schema); });
}

GenerationRequest request_for(const quern_reply_options& options) {
  if (options.max_tokens < 0)
    throw FieldError("max_tokens", fmt::format("max_tokens must be 0 or more, not {}", options.max_tokens));
  GenerationRequest request = {.max_tokens = options.max_tokens != 0 ? options.max_tokens : -1,
                               .sampling = {.repeat_penalty = options.repeat_penalty != 0 ? options.repeat_penalty : 1,
                                            .top_k = options.top_k,
                                            .top_p = options.top_p != 0 ? options.top_p : 1,
                                            .min_p = options.min_p,
                                            .temperature = options.temperature,
                                            .seed = options.seed}};
  for (size_t i = 0; i < options.stop_count; ++i)
    request.stops.emplace_back(required(required(options.stops, "stops")[i], "a stop text"));
  return request;
}

void add_pictures(const quern_reply_options& options, nlohmann::ordered_json& messages) {
  if (options.picture_count == 0) return;
  const std::vector<Field> all = Field(&messages, "messages").items();
  if (all.empty() || all.back()["role"].text() != "user" || !all.back()["content"].is_text())
    throw FieldError("pictures", "pictures go with the last message, which must be a text from the user");
  auto parts = nlohmann::ordered_json::array();
  for (const auto& [data, size] : std::span(required(options.pictures, "pictures"), options.picture_count))
    parts.push_back(chat::picture_part("", {static_cast<const char*>(required(data, "a picture's data")), size}));
  parts.push_back({{"type", "text"}, {"text", all.back()["content"].text()}});
  messages.back()["content"] = std::move(parts);
}

GenerationRequest chat_request(quern_model& model, nlohmann::ordered_json messages,
                               const quern_reply_options& options) {
  if (!model.prompts) throw Error(model.why_no_chat);
  add_pictures(options, messages);
  if (options.tools != nullptr) required(options.on_tool_call, "on_tool_call");
  const auto tools = parse_json(options.tools != nullptr ? options.tools : "null", "tools");
  const auto variables =
      parse_json(options.template_variables != nullptr ? options.template_variables : "null", "template_variables");
  PromptOptions prompt = {.tools = &tools, .variables = &variables, .content_grammar = read_grammar(options)};
  if (options.reasoning_budget < 0)
    throw FieldError("reasoning_budget",
                     fmt::format("reasoning_budget must be 0 or more, not {}", options.reasoning_budget));
  if (options.reasoning_budget > 0) prompt.reasoning.budget = std::min<int64_t>(options.reasoning_budget, INT32_MAX);
  if (options.tool_choice != nullptr) prompt.choose_tool(options.tool_choice);
  GenerationRequest request = request_for(options);
  request.set_chat(PromptPictures(model.model.view()).render(*model.prompts, messages, prompt));
  return request;
}

// Calls the user's functions on this thread, while the engine goes on.
void generate(quern_model& model, GenerationRequest request, const quern_reply_options& options, quern_on_text on_text,
              void* user, quern_outcome* outcome) {
  required(on_text, "on_text");
  const auto deliver = [&](const ReplyDelta& part) {
    const auto& [kind, text, call] = part;
    return 0 == (kind == ReplyDelta::Kind::kCall
                     ? options.on_tool_call(user, call.id.c_str(), call.name.c_str(), call.arguments.c_str())
                     : on_text(user, text.c_str(), text.size(), kind == ReplyDelta::Kind::kReasoning));
  };
  quern_outcome result = {QUERN_CANCELLED, static_cast<int32_t>(request.prompts[0].tokens.size())};
  JobOptions job = until(options.cancel);
  if (const float* scales = options.adapter_scales)
    job.adapter_scales.assign(scales, scales + model.model.program().adapters.size());
  Stream stream = runtime_of(model).generate(std::move(request), std::move(job));
  // The engine may be ahead, and the outcome counts only what the caller saw.
  bool wanted = true;
  while (const std::optional<GenerationEvent> event = stream.next()) {
    if (event->summary) result.cached_tokens = event->summary->cached_tokens;
    wanted = wanted && !is_raised(options.cancel);
    if (wanted) result.reply_tokens += std::ssize(event->output.tokens);
    wanted = wanted && std::ranges::all_of(event->output.parts, deliver);
    if (!wanted) stream.cancel();
    if (!wanted || !event->summary) continue;
    const FinishReason reason = event->summary->finish_reason;
    result.finish = reason == FinishReason::kContextFull ? QUERN_CONTEXT_FULL
                    : reason == FinishReason::kLength    ? QUERN_MAX_TOKENS
                                                         : QUERN_ENDED;
  }
  if (outcome != nullptr) *outcome = result;
}

void pool(quern_model& model, PoolingRequest request, const quern_cancel* cancel, float* values) {
  size_t left = request.inputs.size();
  Stream stream = runtime_of(model).pool(std::move(request), until(cancel));
  for (; left > 0; --left) {
    const std::optional<PooledOutput> output = stream.next();
    if (!output) fail("the call was cancelled");
    std::ranges::copy(output->values, values + output->index * output->values.size());
  }
}

std::optional<Pooling> read_pooling(const quern_model& model, int32_t pooling) {
  if (pooling == QUERN_POOLING_MEAN) return Pooling::kMean;
  if (pooling == QUERN_POOLING_LAST) return Pooling::kLast;
  if (pooling == QUERN_POOLING_FIRST) return Pooling::kFirst;
  if (pooling != QUERN_POOLING_DEFAULT) throw FieldError("pooling", fmt::format("pooling {} is not known", pooling));
  if (model.model.program().pooler.embeds()) return std::nullopt;
  throw FieldError("pooling", "this is not an embedding model; name a pooling to use it all the same");
}

// `encode` gives the input for one of the texts, which errors call `name`.
template <class Encode>
void pool_texts(quern_model& model, PoolingRequest request, std::string_view name, std::span<const char* const> texts,
                const quern_cancel* cancel, float* values, const Encode& encode) {
  for (const char* text : texts) {
    with_field(fmt::format("{}[{}]", name, request.inputs.size()),
               [&] { model.model.check_fits(request.inputs.emplace_back(encode(required(text, "the text"))).tokens); });
  }
  if (!texts.empty()) pool(model, std::move(request), cancel, required(values, "the array for the results"));
}

}  // namespace
}  // namespace quern::capi

using namespace quern::capi;

const char* quern_version() { return quern::kQuernVersion; }

const char* quern_error_message(const quern_error* error) { return error != nullptr ? error->message.c_str() : ""; }

const char* quern_error_field(const quern_error* error) { return error != nullptr ? error->field.c_str() : ""; }

void quern_error_free(quern_error* error) {
  if (error != &out_of_memory) delete error;
}

quern_error* quern_load(const char* name, const quern_load_options* options, quern_model** model) {
  return attempt([&] {
    *required(model, "model") = nullptr;
    // All later arithmetic is done by the threads that start here.
    const quern::DefaultFloatMode mode;
    const quern_load_options given = read_options(options);
    const quern::Progress::Watch watch([&given] {
      if (given.cancel != nullptr && given.cancel->raised) quern::fail("loading was cancelled");
    });
    *model = new quern_model(model_options(required(name, "name"), given));
  });
}

void quern_free(quern_model* model) {
  // After a fork, there are no threads to stop and join.
  if (model != nullptr && model->process == quern::process_id()) delete model;
}

int32_t quern_context_size(const quern_model* model) { return model != nullptr ? model->model.context() : 0; }

int32_t quern_vocabulary_size(const quern_model* model) {
  return model != nullptr ? model->model.program().vocabulary() : 0;
}

int32_t quern_embedding_size(const quern_model* model) {
  return model != nullptr ? model->model.program().embedding_width() : 0;
}

quern_error* quern_tokenize(const quern_model* model, const char* text, size_t length, int special, int32_t* tokens,
                            size_t capacity, size_t* count) {
  return attempt([&] {
    const std::string_view whole(length > 0 ? required(text, "text") : "", length);
    const auto all = required(model, "model")->model.tokenizer().encode(whole, {special != 0, special != 0});
    *required(count, "count") = all.size();
    if (capacity > 0) std::copy_n(all.begin(), std::min(capacity, all.size()), required(tokens, "tokens"));
  });
}

const char* quern_token_text(const quern_model* model, int32_t token, size_t* length) {
  const std::string_view piece = model != nullptr ? model->model.tokenizer().piece(token, true) : "";
  if (length != nullptr) *length = piece.size();
  return piece.empty() ? "" : piece.data();
}

quern_error* quern_complete(quern_model* model, const char* prompt, const quern_reply_options* options,
                            quern_on_text on_text, void* user, quern_outcome* outcome) {
  return attempt([&] {
    const quern_reply_options given = read_options(options);
    if (given.tools != nullptr || given.tool_choice != nullptr || given.template_variables != nullptr ||
        given.picture_count != 0)
      quern::fail("tools, tool_choice, pictures and template_variables are only for chats");
    quern::GenerationRequest request = request_for(given);
    request.prompts.push_back({required(model, "model")->model.tokenizer().encode(required(prompt, "prompt"))});
    request.grammar = read_grammar(given);
    generate(*model, std::move(request), given, on_text, user, outcome);
  });
}

quern_error* quern_chat(quern_model* model, const quern_message* messages, size_t count,
                        const quern_reply_options* options, quern_on_text on_text, void* user, quern_outcome* outcome) {
  return attempt([&] {
    required(model, "model");
    auto list = nlohmann::ordered_json::array();
    for (const auto& [role, content] : std::span(required(messages, "messages"), count))
      list.push_back(
          {{"role", required(role, "a message's role")}, {"content", required(content, "a message's content")}});
    const quern_reply_options given = read_options(options);
    generate(*model, chat_request(*model, std::move(list), given), given, on_text, user, outcome);
  });
}

quern_error* quern_chat_json(quern_model* model, const char* messages, const quern_reply_options* options,
                             quern_on_text on_text, void* user, quern_outcome* outcome) {
  return attempt([&] {
    required(model, "model");
    const auto list = quern::parse_json(required(messages, "messages"), "messages");
    const quern_reply_options given = read_options(options);
    generate(*model, chat_request(*model, list, given), given, on_text, user, outcome);
  });
}

quern_error* quern_logits(quern_model* model, const int32_t* tokens, size_t count, const quern_cancel* cancel,
                          float* logits) {
  return attempt([&] {
    required(tokens, "tokens");
    quern::PoolingRequest request = {.kind = quern::PoolingRequest::kLogits};
    request.inputs.push_back({{tokens, tokens + count}});
    pool(*required(model, "model"), std::move(request), cancel, required(logits, "logits"));
  });
}

quern_error* quern_embed(quern_model* model, const char* text, int32_t pooling, const quern_cancel* cancel,
                         float* embedding) {
  return attempt([&] {
    const auto chosen = read_pooling(*required(model, "model"), pooling);
    quern::PoolingRequest request = quern::embedding_request(model->model.program(), chosen);
    request.inputs.push_back({model->model.tokenizer().encode(required(text, "text"))});
    pool(*model, std::move(request), cancel, required(embedding, "embedding"));
  });
}

quern_error* quern_embed_all(quern_model* model, const char* const* texts, size_t count,
                             const quern_embed_options* options, float* embeddings) {
  return attempt([&] {
    const quern_embed_options given = read_options(options);
    const quern::Model& loaded = required(model, "model")->model;
    pool_texts(*model, quern::embedding_request(loaded.program(), read_pooling(*model, given.pooling)), "texts",
               {count > 0 ? required(texts, "texts") : texts, count}, given.cancel, embeddings, [&](const char* text) {
                 quern::EncoderInput input = {loaded.tokenizer().encode(text)};
                 if (given.truncate != 0) quern::truncate(input.tokens, loaded.context(), loaded.tokenizer());
                 return input;
               });
  });
}

quern_error* quern_rerank(quern_model* model, const char* query, const char* const* documents, size_t count,
                          const quern_embed_options* options, float* scores) {
  return attempt([&] {
    const quern_embed_options given = read_options(options);
    const quern::Model& loaded = required(model, "model")->model;
    quern::PoolingRequest request = quern::score_request(loaded.program());
    const quern::RerankQuery pairs(loaded.file().metadata(), loaded.tokenizer(), required(query, "query"),
                                   given.truncate != 0 ? std::optional(loaded.context()) : std::nullopt);
    pool_texts(*model, std::move(request), "documents",
               {count > 0 ? required(documents, "documents") : documents, count}, given.cancel, scores,
               [&](const char* text) { return pairs.with(text); });
  });
}

quern_error* quern_write_imatrix(const char* name, const quern_load_options* options, const char* text,
                                 const char* path) {
  return attempt([&] {
    constexpr int kDefaultChunk = 512;
    const quern::DefaultFloatMode mode;
    quern::ModelOptions load = model_options(required(name, "name"), read_options(options));
    load.draft.off = true;
    if (load.engine.context == 0) load.engine.context = kDefaultChunk;
    quern::write_importance(load, {.text = required(text, "text"), .dataset = "text"}, required(path, "path"));
  });
}

quern_cancel* quern_cancel_new() { return new (std::nothrow) quern_cancel; }

void quern_cancel_raise(quern_cancel* cancel) {
  if (cancel != nullptr) cancel->raised = true;
}

void quern_cancel_free(quern_cancel* cancel) { delete cancel; }
