// The functions of quern.h. No exception leaves one.
#include "quern.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/float_mode.h"
#include "base/version.h"
#include "capi/shared_engine.h"
#include "runtime/model.h"
#include "runtime/suppressed.h"
#include "text/chat/conversation.h"
#include "text/reply_stream.h"

struct quern_error {
  std::string message;
};

struct quern_cancel {
  std::atomic<bool> raised = false;
};

struct quern_model {
  explicit quern_model(const quern::ModelOptions& options) : model(options), engine(model.engine()) {
    const quern::Tokenizer& tokenizer = model.tokenizer();
    // All but chat works without a template.
    try {
      auto own = quern::ChatTemplate::from_metadata(model.file().metadata());
      if (own) prompts.emplace(std::move(*own), tokenizer);
    } catch (const quern::Error& error) {
      why_no_chat = error.what();
    }
  }

  quern::Model model;
  std::optional<quern::PromptBuilder> prompts;
  std::string why_no_chat = "this model has no chat template";
  quern::library::SharedEngine engine;
};

namespace quern::library {
namespace {

constexpr int kDefaultSequences = 8;
constexpr std::string_view kHubPrefix = "hf:";

quern_error out_of_memory{"out of memory"};  // short enough to need none itself

template <class Action>
quern_error* attempt(const Action& action) {
  try {
    try {
      action();
      return nullptr;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return new quern_error{error.what()};
    }
  } catch (...) {
    // A thread that exits inside a callback, as Python's daemon threads do, unwinds with no C++ exception.
    if (!std::current_exception()) throw;
    return &out_of_memory;
  }
}

template <class Pointer>
Pointer required(Pointer pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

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

ModelOptions model_options(std::string_view name, const quern_load_options& given) {
  ModelOptions options;
  if (name.empty()) fail("the model's name is empty");
  if (given.threads < 0) fail("threads must be 0 or more, not {}", given.threads);
  if (name.starts_with(kHubPrefix)) {
    options.source.hub.repo = name.substr(kHubPrefix.size());
  } else {
    options.source.path = name;
  }
  options.cpu.thread_config.threads = given.threads;
  options.engine.context = given.context;
  options.engine.sequences = given.sequences != 0 ? given.sequences : kDefaultSequences;
  options.engine.speculation.lookup = true;
  if (given.cpu_only != 0) options.device.vendor = "none";
  return options;
}

const std::atomic<bool>* flag_of(const quern_cancel* cancel) { return cancel != nullptr ? &cancel->raised : nullptr; }

Request request_for(ChatPrompt& prompt, const quern_reply_options& options) {
  if (options.max_tokens < 0) fail("max_tokens must be 0 or more, not {}", options.max_tokens);
  return {.prompt = std::move(prompt.tokens),
          .max_tokens = options.max_tokens != 0 ? options.max_tokens : -1,
          .sampling = {.repeat_penalty = options.repeat_penalty != 0 ? options.repeat_penalty : 1,
                       .top_k = options.top_k,
                       .top_p = options.top_p != 0 ? options.top_p : 1,
                       .min_p = options.min_p,
                       .temperature = options.temperature,
                       .seed = options.seed},
          .boundaries = std::move(prompt.boundaries)};
}

// Turns tokens into calls of the user's function.
class Speaker {
 public:
  Speaker(const Tokenizer& tokenizer, const ReplyFormat& format, std::vector<std::string> stops, quern_on_text on_text,
          void* user)
      : tokenizer_(tokenizer),
        format_(format),
        stream_(std::move(stops)),
        parser_(format),
        on_text_(on_text),
        user_(user) {}

  // Returns whether to go on. A message's first token loses the space that SentencePiece puts before a text.
  bool take(Token token, bool starts_message) {
    if (tokenizer_.ends_generation(token)) return false;
    say(parser_.push(starts_message && !tokenizer_.is_control(token) ? stream_.push(tokenizer_.decode({&token, 1}))
                                                                     : stream_.push(format_.piece(tokenizer_, token))));
    return !stream_.stopped() && !refused_;
  }
  void finish() {
    say(parser_.push(stream_.flush()));
    say(parser_.finish());
  }
  bool refused() const { return refused_; }

 private:
  void say(const std::vector<ReplyDelta>& parts) {
    for (const auto& [kind, text, call] : parts) {
      if (!refused_) refused_ = on_text_(user_, text.c_str(), text.size(), kind == ReplyDelta::Kind::kReasoning) != 0;
    }
  }

  const Tokenizer& tokenizer_;
  const ReplyFormat& format_;
  ReplyStream stream_;
  ReplyParser parser_;
  quern_on_text on_text_;
  void* user_;
  bool refused_ = false;
};

quern_outcome reply_to(quern_model& model, ChatPrompt prompt, bool starts_message, const quern_reply_options& options,
                       quern_on_text on_text, void* user) {
  std::vector<std::string> stops(options.stop_count);
  for (size_t i = 0; i < stops.size(); ++i) stops[i] = required(required(options.stops, "stops")[i], "a stop text");
  prompt.format.calls = CallSyntax::kNone;  // no tools were offered
  Speaker speaker(model.model.tokenizer(), prompt.format, std::move(stops), required(on_text, "on_text"), user);
  const auto prompt_tokens = static_cast<int32_t>(prompt.tokens.size());
  Request request = request_for(prompt, options);
  ban_suppressed(model.model, request.sampling);
  request.on_token = [&](Token token) { return speaker.take(token, std::exchange(starts_message, false)); };

  const Outcome outcome = model.engine.run(std::move(request), flag_of(options.cancel));
  if (outcome.finish != Finish::kCancelled) speaker.finish();
  const int32_t finish = speaker.refused() || outcome.finish == Finish::kCancelled ? QUERN_CANCELLED
                         : outcome.finish == Finish::kContextFull                  ? QUERN_CONTEXT_FULL
                         : outcome.finish == Finish::kLength                       ? QUERN_MAX_TOKENS
                                                                                   : QUERN_ENDED;
  return {finish, prompt_tokens, outcome.cached_tokens, outcome.generated_tokens};
}

ChatPrompt chat_prompt(const quern_model& model, std::span<const quern_message> messages) {
  if (!model.prompts) throw Error(model.why_no_chat);
  auto list = nlohmann::ordered_json::array();
  for (const auto& [role, content] : messages) {
    list.push_back(
        {{"role", required(role, "a message's role")}, {"content", required(content, "a message's content")}});
  }
  return model.prompts->build(list);
}

}  // namespace
}  // namespace quern::library

using namespace quern::library;

const char* quern_version() { return quern::kQuernVersion; }

const char* quern_error_message(const quern_error* error) { return error != nullptr ? error->message.c_str() : ""; }

void quern_error_free(quern_error* error) {
  if (error != &out_of_memory) delete error;
}

quern_error* quern_load(const char* name, const quern_load_options* options, quern_model** model) {
  return attempt([&] {
    *required(model, "model") = nullptr;
    // All later arithmetic is done by the threads that start here.
    const quern::DefaultFloatMode mode;
    *model = new quern_model(model_options(required(name, "name"), read_options(options)));
  });
}

void quern_free(quern_model* model) {
  // After a fork, there are no threads to stop and join.
  if (model != nullptr && !model->engine.is_forked()) delete model;
}

int32_t quern_context_size(const quern_model* model) { return model != nullptr ? model->model.context() : 0; }

int32_t quern_vocabulary_size(const quern_model* model) {
  return model != nullptr ? model->model.program().vocabulary() : 0;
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
    auto tokens = required(model, "model")->model.tokenizer().encode(required(prompt, "prompt"));
    const auto result = reply_to(*model, {.tokens = std::move(tokens)}, false, read_options(options), on_text, user);
    if (outcome != nullptr) *outcome = result;
  });
}

quern_error* quern_chat(quern_model* model, const quern_message* messages, size_t count,
                        const quern_reply_options* options, quern_on_text on_text, void* user, quern_outcome* outcome) {
  return attempt([&] {
    quern::ChatPrompt prompt = chat_prompt(*required(model, "model"), {required(messages, "messages"), count});
    const bool starts_message = !prompt.format.continues;
    const auto result = reply_to(*model, std::move(prompt), starts_message, read_options(options), on_text, user);
    if (outcome != nullptr) *outcome = result;
  });
}

quern_error* quern_logits(quern_model* model, const int32_t* tokens, size_t count, const quern_cancel* cancel,
                          float* logits) {
  return attempt([&] {
    required(tokens, "tokens");
    required(logits, "logits");
    bool written = false;
    quern::Request request{.prompt = {tokens, tokens + count}, .max_tokens = 0};
    request.on_logits = [&](int /*position*/, std::span<const float> row) {
      std::ranges::copy(row, logits);
      written = true;
    };
    required(model, "model")->engine.run(std::move(request), flag_of(cancel));
    if (!written) quern::fail("the call was cancelled");
  });
}

quern_cancel* quern_cancel_new() { return new (std::nothrow) quern_cancel; }

void quern_cancel_raise(quern_cancel* cancel) {
  if (cancel != nullptr) cancel->raised = true;
}

void quern_cancel_free(quern_cancel* cancel) { delete cancel; }
