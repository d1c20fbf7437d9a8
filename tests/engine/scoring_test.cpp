// Prompts that are scored share their start, and its logprobs.
#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"

namespace quern::test {
namespace {

struct Scored {
  Rows values;  // of each token and its alternatives
  int cached = -1;
};

void submit(Engine& engine, Request request, Scored& scored) {
  request.max_tokens = 0;
  request.on_prompt_logprobs = [&scored](const TokenLogprobs& each) {
    scored.values.push_back(each.chosen.logprob);
    for (const Logprob other : each.top_k)
      scored.values.insert(scored.values.end(), {other.logprob, 1.0F * other.token});
  };
  request.on_finish = [&scored](const Outcome& outcome) { scored.cached = outcome.cached_tokens; };
  engine.submit(std::move(request));
}

Scored score(Engine& engine, Request request) {
  Scored scored;
  submit(engine, std::move(request), scored);
  engine.run();
  return scored;
}

class Scoring : public ::testing::TestWithParam<std::string> {
 protected:
  Runner runner() const {
    return Runner(model_, {.context = 512, .sequences = 4, .step_tokens = 32},
                  make_cpu_backend({.thread_config = {1}}));
  }

  const Loaded model_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Engine, Scoring, ::testing::Values("llama", "gemma3", "qwen35"));

TEST_P(Scoring, PromptsThatDifferAtTheEndComputeTheirStartOnce) {
  Runner shared = runner();
  Runner cold = runner();
  const Tokens start = random_tokens(70);
  std::vector<Scored> results(4);
  for (Token last = 0; last < 4; ++last) submit(shared.engine, {.prompt = joined(start, {last})}, results[last]);
  shared.engine.run();
  for (Token last = 0; last < 4; ++last) {
    EXPECT_TRUE(same_bits(results[last].values,
                          score(cold.engine, {.prompt = joined(start, {last}), .reuse_limit = 0}).values));
    EXPECT_EQ(results[last].cached, last == 0 ? 0 : 69);
  }
}

TEST_P(Scoring, AnyMixGivesTheBitsOfAColdEngine) {
  Runner shared = runner();
  Runner cold = runner();
  std::mt19937 random(1);
  const Tokens start = random_tokens(60);
  for (int round = 0; round < 3; ++round) {
    std::vector<Request> requests(3);
    std::vector<Scored> results(3);
    for (int i = 0; i < 3; ++i) {
      requests[i].prompt = joined(first(start, 2 + random() % 59), random_tokens(random() % 3, round + i));
      requests[i].top_logprobs = random() % 4 == 0 ? 2 : 0;
      submit(shared.engine, requests[i], results[i]);
    }
    shared.engine.run();
    for (int i = 0; i < 3; ++i) {
      requests[i].reuse_limit = 0;
      EXPECT_TRUE(same_bits(results[i].values, score(cold.engine, requests[i]).values)) << round << " " << i;
    }
  }
}

TEST_P(Scoring, AnotherOwnerSharesNothing) {
  Runner shared = runner();
  Request request = {.prompt = random_tokens(40)};
  score(shared.engine, request);
  EXPECT_GT(score(shared.engine, request).cached, 30);
  request.owner[0] = 1;
  EXPECT_EQ(score(shared.engine, request).cached, 0);
}

}  // namespace
}  // namespace quern::test
