#pragma once

#include "server/tasks/reply.h"
#include "server/tasks/task.h"
#include "text/grammar/grammar.h"

namespace quern::server {

struct Prompt {
  std::vector<Token> tokens;
  std::vector<int> boundaries;
};

// All that a request says about generating, in no API's terms.
struct GenerationRequest {
  std::vector<Prompt> prompts;
  int choices = 1;  // for each prompt; choice i adds i to the seed
  int max_tokens = -1;
  SamplingOptions sampling;
  std::vector<std::string> stops;
  std::optional<Grammar> grammar;
  std::optional<int> top_logprobs;  // if set, each token's odds are reported with this many of the likeliest
  bool prompt_logprobs = false;     // and so are those of the prompt's tokens but the first
  bool use_cache = true;
  bool stream = false;

  ReplyFormat format;
  bool starts_message = false;  // the space that SentencePiece puts before a text is dropped
  bool single_call = false;     // the reply ends with its first tool call
};

// The tokenizer and the vocabulary must outlive the task.
std::shared_ptr<Task> make_generation_task(GenerationRequest generation, std::unique_ptr<ReplyWriter> writer,
                                           const Tokenizer& tokenizer, const GrammarVocabulary& vocabulary);

}  // namespace quern::server
