#pragma once

#include "server/adapter_scales.h"
#include "server/options.h"
#include "text/chat/conversation.h"
#include "text/infill_prompt.h"

namespace quern::server {

// What the routes know of the model and the flags. Every thread may use it, and only `adapters` changes.
struct ServerContext {
  // Fails if a template or a default that the user gave is faulty.
  ServerContext(const ServedModel& served, ServiceOptions given);

  ServedModel model;
  ServiceOptions options;
  int context;
  int sequences;
  int64_t started;
  Json template_variables;
  std::string template_source;
  std::optional<PromptBuilder> prompts;
  std::string why_no_chat;  // if there are no `prompts`
  std::optional<InfillPrompts> infill;
  mutable AdapterScales adapters;
};

}  // namespace quern::server
