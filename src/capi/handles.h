// What the handles of quern.h point to, and what all its functions share.
#pragma once

#include "base/json_field.h"
#include "base/os/process.h"
#include "quern.h"
#include "runtime/model.h"
#include "runtime/runtime.h"

struct quern_error {
  std::string message;
  std::string field;
};

struct quern_cancel {
  std::atomic<bool> raised = false;
};

struct quern_model {
  explicit quern_model(const quern::ModelOptions& options) : model(options), runtime(model.view()) {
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
  int64_t process = quern::process_id();  // a child of it has none of the threads
  quern::Runtime runtime;
  std::mutex service_mutex;
  std::shared_ptr<void> service;  // made for the first quern_requests
};

namespace quern::capi {

inline quern_error out_of_memory{"out of memory"};  // short enough to need none itself

template <class Action>
quern_error* attempt(const Action& action) {
  try {
    try {
      action();
      return nullptr;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const FieldError& error) {
      return new quern_error{error.what(), error.field()};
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

inline Runtime& runtime_of(quern_model& model) {
  if (model.process != process_id()) fail("the model was loaded before a fork; load it again in this process");
  return model.runtime;
}

}  // namespace quern::capi
