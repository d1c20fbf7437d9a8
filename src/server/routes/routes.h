// Each route reads a request's body on a worker's thread, and throws a Refusal if it is at fault.
#pragma once

#include "server/routes/site.h"
#include "server/tasks/task.h"

namespace quern::server {

// Either work for the engine or a finished body.
struct Answer {
  std::shared_ptr<Task> task;
  std::string body;
};

Answer chat_completions(const Site& site, const Field& body);
Answer apply_template(const Site& site, const Field& body);
Answer text_completions(const Site& site, const Field& body);
Answer llama_completion(const Site& site, const Field& body);
Answer responses(const Site& site, const Field& body);
Answer messages(const Site& site, const Field& body);
Answer count_tokens(const Site& site, const Field& body);
Answer openai_embeddings(const Site& site, const Field& body);
Answer llama_embeddings(const Site& site, const Field& body);
Answer tokenize(const Site& site, const Field& body);
Answer detokenize(const Site& site, const Field& body);

std::string describe_properties(const Site& site);
std::string describe_models(const Site& site);
std::string describe_model(const Site& site);
std::string describe_slots(const Site& site, int64_t busy);

}  // namespace quern::server
