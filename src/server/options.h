#pragma once

#include <optional>
#include <string>

#include "runtime/model_view.h"
#include "runtime/pooling.h"
#include "server/access_control.h"
#include "server/request_log.h"

namespace quern::server {

// It must outlive the service, which alone uses the engine meanwhile.
struct ServedModel : ModelView {
  std::string path;
  int64_t parameters = 0;
  int64_t bytes = 0;
};

struct ServiceOptions {
  std::string name;  // of the model, in responses
  AccessOptions access;
  int max_requests = 1024;  // that run or wait
  bool metrics = false;
  bool page = true;
  bool slots = true;
  bool embeddings = false;  // even from a model that is no embedder
  LogOptions log;

  std::optional<std::string> chat_template;  // Jinja, in place of the model's own
  std::string template_variables = "{}";     // a JSON object

  // For what a request leaves out.
  SamplingOptions sampling;
  bool random_seed = true;
  int max_tokens = -1;
  bool cache_prompt = true;
  bool prefill = true;
  std::optional<Pooling> pooling;  // the model's own, or else the mean
};

}  // namespace quern::server
