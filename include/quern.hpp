// quern.h for C++17, with ownership and exceptions. That header says what each call does.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quern.h"

namespace quern {
inline namespace v4 {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(const std::string& message, std::string field) : std::runtime_error(message), field_(std::move(field)) {}
  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

struct LoadOptions : quern_load_options {
  LoadOptions() : quern_load_options{} { size = sizeof(quern_load_options); }
};

struct ReplyOptions : quern_reply_options {
  ReplyOptions() : quern_reply_options{} { size = sizeof(quern_reply_options); }
};

struct EmbedOptions : quern_embed_options {
  EmbedOptions() : quern_embed_options{} { size = sizeof(quern_embed_options); }
};

struct Message {
  std::string role;
  std::string content;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;
};

struct Reply : quern_outcome {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;  // the wrapper sets `on_tool_call` itself
};

// Returns whether to go on. An exception ends the reply and comes out of the call.
using OnText = std::function<bool(std::string_view text, bool is_reasoning)>;

class Cancel {
 public:
  Cancel() : handle_(quern_cancel_new(), quern_cancel_free) {
    if (!handle_) throw std::bad_alloc();
  }
  void raise() { quern_cancel_raise(handle_.get()); }
  const quern_cancel* get() const { return handle_.get(); }

 private:
  std::unique_ptr<quern_cancel, void (*)(quern_cancel*)> handle_;
};

class Model {
 public:
  explicit Model(const std::string& name, const LoadOptions& options = {}) {
    quern_model* model = nullptr;
    check(quern_load(name.c_str(), &options, &model));
    handle_.reset(model);
  }

  int32_t context_size() const { return quern_context_size(handle_.get()); }
  int32_t vocabulary_size() const { return quern_vocabulary_size(handle_.get()); }

  std::vector<int32_t> tokenize(std::string_view text, bool special = true) const {
    std::vector<int32_t> tokens;
    for (size_t count = text.size() / 2 + 8; count != tokens.size();) {
      tokens.resize(count);
      check(quern_tokenize(handle_.get(), text.data(), text.size(), special, tokens.data(), tokens.size(), &count));
      if (count < tokens.size()) tokens.resize(count);
    }
    return tokens;
  }

  std::string_view token_text(int32_t token) const {
    size_t length = 0;
    const char* text = quern_token_text(handle_.get(), token, &length);
    return {text, length};
  }

  Reply complete(const std::string& prompt, const ReplyOptions& options = {}, const OnText& on_text = {}) {
    Listener listener{on_text, {}, {}};
    return listener.result(
        quern_complete(handle_.get(), prompt.c_str(), &options, Listener::take, &listener, &listener.reply));
  }

  Reply chat(const std::vector<Message>& messages, const ReplyOptions& options = {}, const OnText& on_text = {}) {
    std::vector<quern_message> plain;
    plain.reserve(messages.size());
    for (const Message& message : messages) plain.push_back({message.role.c_str(), message.content.c_str()});
    Listener listener{on_text, {}, {}};
    const ReplyOptions own = Listener::with_tool_calls(options);
    return listener.result(
        quern_chat(handle_.get(), plain.data(), plain.size(), &own, Listener::take, &listener, &listener.reply));
  }

  Reply chat_json(const std::string& messages, const ReplyOptions& options = {}, const OnText& on_text = {}) {
    Listener listener{on_text, {}, {}};
    const ReplyOptions own = Listener::with_tool_calls(options);
    return listener.result(
        quern_chat_json(handle_.get(), messages.c_str(), &own, Listener::take, &listener, &listener.reply));
  }

  std::vector<float> embed(const std::string& text, int32_t pooling = QUERN_POOLING_DEFAULT,
                           const quern_cancel* cancel = nullptr) {
    std::vector<float> embedding(static_cast<size_t>(quern_embedding_size(handle_.get())));
    check(quern_embed(handle_.get(), text.c_str(), pooling, cancel, embedding.data()));
    return embedding;
  }

  // The embeddings follow one another.
  std::vector<float> embed_all(const std::vector<std::string>& texts, const EmbedOptions& options = {}) {
    std::vector<float> embeddings(texts.size() * static_cast<size_t>(quern_embedding_size(handle_.get())));
    check(quern_embed_all(handle_.get(), pointers_to(texts).data(), texts.size(), &options, embeddings.data()));
    return embeddings;
  }

  std::vector<float> rerank(const std::string& query, const std::vector<std::string>& documents,
                            const EmbedOptions& options = {}) {
    std::vector<float> scores(documents.size());
    check(quern_rerank(handle_.get(), query.c_str(), pointers_to(documents).data(), documents.size(), &options,
                       scores.data()));
    return scores;
  }

  std::vector<float> logits(const std::vector<int32_t>& tokens, const quern_cancel* cancel = nullptr) {
    std::vector<float> row(static_cast<size_t>(vocabulary_size()));
    check(quern_logits(handle_.get(), tokens.data(), tokens.size(), cancel, row.data()));
    return row;
  }

 private:
  static std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
    std::vector<const char*> pointers;
    pointers.reserve(texts.size());
    for (const std::string& text : texts) pointers.push_back(text.c_str());
    return pointers;
  }

  static void check(quern_error* error) {
    const std::unique_ptr<quern_error, void (*)(quern_error*)> owner(error, quern_error_free);
    if (error != nullptr) throw Error(quern_error_message(error), quern_error_field(error));
  }

  struct Listener {
    const OnText& on_text;
    Reply reply;
    std::exception_ptr thrown;

    static int take(void* user, const char* text, size_t length, int is_reasoning) {
      Listener& self = *static_cast<Listener*>(user);
      try {
        (is_reasoning != 0 ? self.reply.reasoning : self.reply.text).append(text, length);
        return !self.on_text || self.on_text({text, length}, is_reasoning != 0) ? 0 : 1;
      } catch (...) {
        self.thrown = std::current_exception();
        if (!self.thrown) throw;  // the thread is exiting
        return 1;
      }
    }

    static int take_call(void* user, const char* id, const char* name, const char* arguments) {
      Listener& self = *static_cast<Listener*>(user);
      try {
        self.reply.tool_calls.push_back({id, name, arguments});
        return 0;
      } catch (const std::bad_alloc&) {
        self.thrown = std::current_exception();
        return 1;
      }
    }

    static ReplyOptions with_tool_calls(ReplyOptions options) {
      options.on_tool_call = take_call;
      return options;
    }

    Reply result(quern_error* error) {
      check(error);
      if (thrown) std::rethrow_exception(thrown);
      return std::move(reply);
    }
  };

  std::unique_ptr<quern_model, void (*)(quern_model*)> handle_{nullptr, quern_free};
};

}  // namespace v4
}  // namespace quern
