// The engine on the reference back end, which fails on a step that breaks its Capacity or reads unwritten state.
#include <limits>

#include "engine/harness.h"

namespace quern::test {
namespace {

Tokens generate(Runner& runner, Request request) {
  Tokens made;
  request.on_token = [&](Token token) {
    made.push_back(token);
    return true;
  };
  runner.run(std::move(request));
  return made;
}

class EngineTest : public ::testing::Test {
 protected:
  const Loaded model_{"llama"};
};

TEST_F(EngineTest, SaysWhyARequestEnded) {
  Runner runner(model_, {.context = 10});
  const Outcome length = runner.run({.prompt = {1, 2}, .max_tokens = 3});
  EXPECT_EQ(length.finish, Finish::kLength);
  EXPECT_EQ(length.generated_tokens, 3);

  const Outcome full = runner.run({.prompt = {1, 2}});
  EXPECT_EQ(full.finish, Finish::kContextFull);
  EXPECT_EQ(full.generated_tokens, 9);

  const Outcome stopped = runner.run({.prompt = {1, 2}, .on_token = [](Token) { return false; }});
  EXPECT_EQ(stopped.finish, Finish::kStopped);
  EXPECT_EQ(stopped.generated_tokens, 1);
}

TEST_F(EngineTest, RefusesBadPrompts) {
  Runner runner(model_, {.context = 10});
  EXPECT_THAT(error_of([&] { runner.engine.submit({}); }), HasSubstr("empty"));
  EXPECT_THAT(error_of([&] { runner.engine.submit({Tokens(11)}); }), AllOf(HasSubstr("11 tokens"), HasSubstr("10")));
  EXPECT_THAT(error_of([&] { runner.engine.submit({{kTinyVocabulary}}); }), HasSubstr("token 101"));
  EXPECT_FALSE(runner.engine.step());
}

TEST_F(EngineTest, RefusesBadOptions) {
  const auto error = [](const Loaded& model, const EngineOptions& options) {
    return error_of([&] { const Runner runner(model, options); });
  };
  EXPECT_THAT(error(model_, {.context = -1}), HasSubstr("context"));
  EXPECT_THAT(error(model_, {.sequences = 0}), HasSubstr("sequences"));
  EXPECT_THAT(error(model_, {.step_tokens = 0}), HasSubstr("batch size"));
  EXPECT_THAT(error(model_, {.key_type = WeightType::kQ5_0}), HasSubstr("Q5_0"));
  EXPECT_THAT(error(model_, {.snapshots = -1}), HasSubstr("snapshots"));
  EXPECT_THAT(error(model_, {.context = 1 << 30}), HasSubstr("not enough memory"));
  EXPECT_THAT(error(Loaded("gpt2"), {.context = kTinyContext + 1}), HasSubstr("only 1024 positions"));
}

TEST_F(EngineTest, ShrinksOnlyAContextThatNobodyAskedFor) {
  EXPECT_EQ(Runner(model_).engine.capacity().context, kTinyContext);
  TinyModel vast = make_tiny_model("llama");
  vast.set("context_length", uint32_t{1} << 30);
  const Loaded model(vast);
  EXPECT_LT(plan_capacity(model.program(), *make_reference_backend(), {}).context, 1 << 30);
}

TEST_F(EngineTest, NamesATensorThatHoldsNaN) {
  TinyModel damaged = make_tiny_model("llama");
  damaged.tensors["blk.1.attn_k.weight"].type = WeightType::kF32;
  damaged.tensors["blk.1.attn_k.weight"].values[5] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_THAT(error_of([&] { Runner(Loaded(damaged)).logits({1, 2}, 1); }), HasSubstr("blk.1.attn_k.weight"));
}

TEST_F(EngineTest, KeepsWhatACancelledRequestComputed) {
  Runner runner(model_, {.step_tokens = 16});
  const Tokens prompt = random_tokens(40);
  Outcome outcome;
  const RequestId id = runner.engine.submit({.prompt = prompt, .on_finish = [&](Outcome end) { outcome = end; }});
  EXPECT_TRUE(runner.engine.step());
  runner.engine.cancel(id);
  EXPECT_FALSE(runner.engine.step());
  EXPECT_EQ(outcome.finish, Finish::kCancelled);
  EXPECT_EQ(runner.prefill(prompt), 16);
}

TEST_F(EngineTest, ReusesAnyCommonStartUpToTheLimit) {
  Runner runner(model_);
  const Tokens prompt = random_tokens(80);
  const Rows cold = runner.logits(prompt, 1);
  EXPECT_TRUE(same_bits(runner.logits(prompt, 1), cold));
  EXPECT_EQ(runner.cached, 79);
  EXPECT_EQ(runner.prefill(prompt), 80);
  EXPECT_EQ(runner.prefill(joined(first(prompt, 70), {prompt[70] ^ 1, 3})), 70);
  EXPECT_EQ(runner.run({.prompt = prompt, .max_tokens = 1, .reuse_limit = 9}).cached_tokens, 9);
}

TEST_F(EngineTest, KeepsEachOfSeveralConversations) {
  Runner runner(model_, {.sequences = 2});
  const Tokens a = joined({1}, random_tokens(29, 1));
  const Tokens b = joined({2}, random_tokens(29, 2));
  runner.prefill(first(a, 10));
  runner.prefill(first(b, 10));
  EXPECT_EQ(runner.prefill(first(b, 20)), 10);
  EXPECT_EQ(runner.prefill(b), 20);
  EXPECT_EQ(runner.prefill(a), 10);
}

TEST_F(EngineTest, QueuesRequestsAndTakesNewOnesFromCallbacks) {
  Runner runner(model_, {.sequences = 2});
  std::vector<int> order;
  const auto request = [&](int name, int tokens) {
    return Request{.prompt = {name}, .max_tokens = tokens, .on_finish = [&, name](Outcome) { order.push_back(name); }};
  };
  Request parent = request(1, 1);
  parent.on_token = [&](Token) { return runner.engine.submit(request(4, 1)) > 0; };
  runner.engine.submit(parent);
  runner.engine.submit(request(2, 9));
  runner.engine.submit(request(3, 2));
  runner.engine.run();
  EXPECT_THAT(order, ElementsAre(1, 3, 4, 2));
}

TEST_F(EngineTest, EndsOnlyTheRequestThatFailed) {
  Runner runner(model_, {.sequences = 2});
  std::string message;
  Outcome failed;
  runner.engine.submit({.prompt = {1},
                        .mask = std::make_shared<ForcingMask>([](auto) -> Token { fail("no token fits"); }),
                        .on_finish = [&](Outcome outcome) { failed = outcome; },
                        .on_error = [&](const Error& error) { message = error.what(); }});
  EXPECT_EQ(runner.run({.prompt = {2}, .max_tokens = 5}).generated_tokens, 5);
  EXPECT_EQ(failed.finish, Finish::kFailed);
  EXPECT_EQ(message, "no token fits");
}

TEST_F(EngineTest, SamplesOnSeveralThreadsWhatOneWould) {
  const auto replies_with = [&](int threads) {
    Runner runner(model_, {.sequences = 8, .sampling_threads = {threads}});
    std::vector<Tokens> replies(8);
    std::vector<Rows> logprobs(8);
    int failures = 0;
    for (int i = 0; i < 8; ++i) {
      Request request = {.prompt = random_tokens(5, i), .max_tokens = 12, .sampling = {.temperature = 5, .seed = 1}};
      if (i == 2) request.mask = std::make_shared<ForcingMask>([](auto) { return 7; });
      if (i == 5) request.mask = std::make_shared<ForcingMask>([](auto) -> Token { fail("no token fits"); });
      request.on_logprobs = [&, i](const TokenLogprobs& each) { logprobs[i].push_back(each.chosen.logprob); };
      request.on_token = [&, i](Token token) {
        replies[i].push_back(token);
        return true;
      };
      request.on_error = [&](const Error&) { ++failures; };
      runner.engine.submit(std::move(request));
    }
    runner.engine.run();
    EXPECT_EQ(failures, 1);
    EXPECT_EQ(replies[2], Tokens(12, 7));
    EXPECT_EQ(logprobs[0].size(), 12);
    return std::pair(replies, logprobs);
  };
  EXPECT_EQ(replies_with(3), replies_with(1));
}

TEST_F(EngineTest, SizesPrefillBesideAStreamByItsMeasuredCost) {
  // The tokens in each step of a long prompt, on a machine that takes this long for each token.
  const auto chunks_at = [&](double token_seconds) {
    const auto backend = make_reference_backend();
    std::optional<Engine> engine;
    const auto clock = [&, calls = 0, tokens = int64_t{0}, now = 0.0]() mutable {
      // The engine reads the clock as a step starts and as it ends, and by both times has counted its tokens.
      if (++calls % 2 == 0)
        now += token_seconds * (engine->stats().tokens - std::exchange(tokens, engine->stats().tokens));
      return now;
    };
    engine.emplace(model_.program(), *backend,
                   EngineOptions{.context = 512, .sequences = 2, .pool_tokens = 1024, .clock = clock});
    engine->submit({.prompt = {1}});
    engine->step();
    engine->submit({.prompt = random_tokens(450)});
    std::vector<int64_t> chunks;
    for (int step = 0; step < 2; ++step) {
      const int64_t before = engine->stats().tokens;
      engine->step();
      chunks.push_back(engine->stats().tokens - before - 1);
    }
    return chunks;
  };
  EXPECT_THAT(chunks_at(1.0 / 512), ElementsAre(128, 51));
  EXPECT_THAT(chunks_at(1e-6), ElementsAre(128, 450 - 128));
}

TEST_F(EngineTest, GivesEmbeddingsBesideLogits) {
  const auto embed = [](Rows& rows) {
    Request request = Runner::asking(random_tokens(9), 9, rows);
    request.embeddings = true;
    return request;
  };
  Rows alone;
  Runner(model_).run(embed(alone));
  EXPECT_EQ(std::ssize(alone), 9 * model_.program().embedding.width);

  Runner runner(model_, {.sequences = 2, .step_tokens = 4});
  Rows beside;
  runner.engine.submit(embed(beside));
  EXPECT_TRUE(same_bits(runner.logits(random_tokens(7, 1), 3), Runner(model_).logits(random_tokens(7, 1), 3)));
  EXPECT_TRUE(same_bits(beside, alone));
}

TEST_F(EngineTest, KeepsAStreamFlowingBesideALongPrompt) {
  Runner runner(model_, {.sequences = 2});
  int streamed = 0;
  runner.engine.submit({.prompt = {1}, .on_token = [&](Token) { return ++streamed < 100; }});
  runner.engine.step();
  int streamed_at_end = 0;
  runner.run({.prompt = random_tokens(500), .on_token = [&](Token) { return (streamed_at_end = streamed) < 0; }});
  EXPECT_GE(streamed_at_end, 5);
}

TEST(WindowedEngine, HoldsOnlyTheWindow) {
  const Loaded model("gemma3");
  Runner runner(model, {.step_tokens = 32, .snapshots = 0});
  EXPECT_EQ(runner.engine.capacity().window_pages, 3);
  runner.prefill(random_tokens(5 * kPageTokens));
  EXPECT_EQ(runner.engine.store().in_use(Pool::kPages), 5);
  EXPECT_EQ(runner.engine.store().in_use(Pool::kWindowPages), 1);
}

// Plain attention, a window, a recurrence, and both of those together.
class EveryKindOfState : public ::testing::TestWithParam<std::string> {
 protected:
  Rows cold_logits(const Tokens& prompt) const { return Runner(model_).logits(prompt, 1); }

  const Loaded model_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Engine, EveryKindOfState, ::testing::Values("llama", "gemma3", "lfm2moe", "lfm2"),
                         [](const auto& test) { return test.param; });

TEST_P(EveryKindOfState, GivesTheRightLogitsAfterPartingFromAKeptSequence) {
  Runner runner(model_);
  const Tokens earlier = random_tokens(200);
  runner.prefill(earlier);
  const Tokens prompt = joined(first(earlier, 70), {earlier[70] ^ 1});
  EXPECT_TRUE(same_bits(runner.logits(prompt, 1), cold_logits(prompt)));
  EXPECT_EQ(runner.cached, GetParam() == "llama" ? 70 : 0);
}

// As `quern bench -d` does, in a context with no room to spare.
TEST_P(EveryKindOfState, ReturnsToAPrefilledDepthAgainAndAgain) {
  constexpr int kDepth = 120;
  Runner runner(model_, {.context = kDepth + 72});
  const Tokens depth = random_tokens(kDepth);
  for (int repeat = 0; repeat < 4; ++repeat) {
    EXPECT_EQ(runner.prefill(depth), repeat == 0 ? 0 : kDepth);
    const Tokens prompt = joined(depth, random_tokens(70, repeat + 1));
    EXPECT_EQ(runner.run({.prompt = prompt, .max_tokens = 3, .reuse_limit = kDepth}).cached_tokens, kDepth);
  }
}

// As `quern batched-bench -pps` does, with states of earlier rounds still about.
TEST_P(EveryKindOfState, StartsManySequencesFromOnePrompt) {
  Runner runner(model_, {.context = 80, .sequences = 6, .pool_tokens = 6 * 80});
  for (int round = 0; round < 2; ++round) {
    const Tokens shared = random_tokens(70, round);
    runner.prefill(shared);
    int cached = 0;
    for (Token token = 0; token < 6; ++token) {
      runner.engine.submit({.prompt = joined(shared, {token}), .max_tokens = 2, .on_finish = [&](Outcome outcome) {
                              cached += outcome.cached_tokens;
                            }});
    }
    runner.engine.run();
    EXPECT_EQ(cached, 6 * 70);
  }
}

// The template drops the end of the last prompt, and the reply with it, as Qwen's does with `<think>`.
TEST_P(EveryKindOfState, ReusesAChatUpToTheRewrittenReply) {
  Runner runner(model_);
  Tokens history;
  Tokens prompt;
  for (int turn = 0; turn < 3; ++turn) {
    const int earlier = std::ssize(history);
    history = joined(history, random_tokens(50, turn));
    prompt = joined(history, {1, 2, 3, 4});
    EXPECT_GE(runner.run({.prompt = prompt, .max_tokens = 70}).cached_tokens, earlier - 4);
  }
  EXPECT_TRUE(same_bits(runner.logits(prompt, 1), cold_logits(prompt)));
  EXPECT_GE(runner.cached, std::ssize(prompt) - 8);
}

TEST_P(EveryKindOfState, ReusesAChatWithItsWholeReply) {
  Runner runner(model_);
  const Tokens prompt = random_tokens(50);
  const Tokens next = joined(joined(prompt, generate(runner, {.prompt = prompt, .max_tokens = 20})), {1, 2, 3});
  EXPECT_TRUE(same_bits(runner.logits(next, 1), cold_logits(next)));
  EXPECT_EQ(runner.cached, 69);
}

}  // namespace
}  // namespace quern::test
