#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/version.h"
#include "runtime/model_view.h"
#include "runtime/pooling.h"
#include "server/access_control.h"
#include "server/request_log.h"
#include "text/chat/conversation.h"

namespace quern {
class Model;
}

namespace quern::server {

// It must outlive the service, which alone uses the engine meanwhile.
struct ServedModel : ModelView {
  std::string path;
  int64_t parameters = 0;
  int64_t bytes = 0;
  int64_t memory_limit = 0;
  bool on_gpu = false;
};

ServedModel served(Model& model);

struct ServiceOptions {
  std::string name;                  // of the model, in responses
  std::vector<std::string> aliases;  // other names, which are only listed
  std::vector<std::string> tags;
  std::string fingerprint = std::string("quern-") + kQuernVersion;
  // These six are the whole server's, and equal for all its models.
  std::string prefix;  // of every path: empty, or as "/llm"
  AccessOptions access;
  int max_requests = 1024;  // that run or wait
  bool metrics = false;
  bool page = true;
  bool slots = true;

  bool embeddings = false;   // even from a model that is no embedder
  bool truncate = false;     // the inputs of embeddings and reranking, unless a request says
  std::string media_folder;  // whose files a request may name as pictures; empty for none
  LogOptions log;

  std::optional<std::string> chat_template;  // Jinja, in place of the model's own
  std::string template_variables = "{}";     // a JSON object
  std::optional<std::time_t> now;            // for templates and responses, in place of the clock
  int infill_window = 2048;                  // in tokens, for the text around the cursor
  bool infill_suffix_first = false;
  bool show_control = false;

  // For what a request leaves out.
  std::string system;
  SamplingOptions sampling;
  bool random_seed = true;
  int max_tokens = -1;
  std::vector<std::string> stops;
  bool ignore_eos = false;
  bool cache_prompt = true;
  bool prefill = true;
  ReasoningOptions reasoning;
  std::optional<Pooling> pooling;  // the model's own, or else the mean
};

}  // namespace quern::server
