#pragma once

#include <thread>

#include "runtime/generation.h"
#include "runtime/model_view.h"
#include "runtime/pooling.h"

namespace quern {

// The engine thread, and the one way in for the command line, the server and the library. Any thread may start jobs;
// they share a batch and the prefix cache. Front ends only translate: they build a request, and format its stream on
// threads of their own.
class Runtime {
 public:
  // The model must outlive it, and nothing else may use its engine meanwhile.
  explicit Runtime(const ModelView& model);
  // Cancels every job, and leaves the engine idle.
  ~Runtime();

  // A fault in the request, such as a prompt that does not fit, comes out of the stream.
  Stream<GenerationEvent> generate(GenerationRequest request, JobOptions options = {});
  Stream<PooledOutput> pool(PoolingRequest request, JobOptions options = {});

  Metrics metrics() const;

 private:
  const GrammarVocabulary& grammar_vocabulary();
  void start(std::unique_ptr<Job> job);
  void run();
  void read_engine_metrics();
  bool await_work(bool busy);
  bool step();

  ModelView model_;
  TokenTexts texts_;
  std::vector<Token> end_tokens_;
  std::mutex vocabulary_mutex_;
  std::optional<GrammarVocabulary> grammar_vocabulary_;  // made for the first grammar

  // Only the engine thread touches these two.
  std::list<std::unique_ptr<Job>> jobs_;
  Metrics metrics_;

  mutable std::mutex mutex_;  // guards the three below
  std::list<std::unique_ptr<Job>> arrivals_;
  Metrics published_;
  bool stopping_ = false;
  std::condition_variable changed_;

  std::jthread thread_;
};

}  // namespace quern
