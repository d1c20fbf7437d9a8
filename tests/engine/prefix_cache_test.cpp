// What requests reuse, and that reuse never changes a bit.
#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"

namespace quern::test {
namespace {

constexpr int64_t kAmple = 256 << 20;

// Plain attention, a window, a recurrence, and both of those together.
class Reuse : public ::testing::TestWithParam<std::string> {
 protected:
  Runner runner(const EngineOptions& options = {.cache_bytes = kAmple}) const {
    return Runner(model_, options, make_cpu_backend({.thread_config = {1}}));
  }
  static int recomputed(Runner& runner, const Tokens& prompt, const std::vector<int>& boundaries = {}) {
    return std::ssize(prompt) - runner.run({.prompt = prompt, .max_tokens = 3, .boundaries = boundaries}).cached_tokens;
  }

  const Loaded model_{GetParam()};
  const TempFolder folder_;
};
INSTANTIATE_TEST_SUITE_P(Engine, Reuse, ::testing::Values("llama", "gemma3", "qwen35", "lfm2"),
                         [](const auto& test) { return test.param; });

TEST_P(Reuse, ARepeatedRequestRecomputesAtMostFourTokens) {
  Runner warm = runner();
  for (const int length : {2, 5, 20, 64, 65, 300}) {
    const Tokens prompt = random_tokens(length, length);
    recomputed(warm, prompt);
    EXPECT_LE(recomputed(warm, prompt), 4) << length;
    const int64_t bytes = warm.engine.stats().cached_bytes;
    recomputed(warm, prompt);
    EXPECT_EQ(warm.engine.stats().cached_bytes, bytes) << "a snapshot at the same place replaces the old one";
  }
}

TEST_P(Reuse, APromptThatOnlyFillsTheCacheServesTheSameRequest) {
  Runner warm = runner();
  warm.run({.prompt = random_tokens(100), .max_tokens = 0});
  EXPECT_LE(recomputed(warm, random_tokens(100)), 4);
}

TEST_P(Reuse, AnEmbeddingLeavesOnlyWhatAnotherCanStartFrom) {
  Runner warm = runner();
  Rows rows;
  const auto embed = [&](int pooled) {
    Request request = Runner::asking(random_tokens(30), pooled, rows);
    request.embeddings = true;
    return warm.run(request).cached_tokens;
  };
  embed(30);
  EXPECT_EQ(warm.engine.stats().cached_bytes, 0);
  embed(1);
  EXPECT_EQ(warm.engine.stats().cached_bytes > 0, GetParam() == "llama");
  EXPECT_EQ(embed(1), GetParam() == "llama" ? 29 : 0);
}

TEST_P(Reuse, OwnersShareNothingWhileRunningCachedOrSaved) {
  const auto cached = [](Runner& runner, uint8_t owner) {
    return runner.run({.prompt = random_tokens(100), .max_tokens = 2, .owner = {owner}}).cached_tokens;
  };
  Runner warm = runner({.sequences = 2, .step_tokens = 40, .cache_bytes = kAmple});
  warm.engine.submit({.prompt = random_tokens(100), .max_tokens = 50, .owner = {1}});
  EXPECT_EQ(cached(warm, 2), 0);
  EXPECT_EQ(cached(warm, 0), 0);
  EXPECT_GE(cached(warm, 1), 96);
  warm.engine.save_cache(folder_ / "cache");

  Runner after = runner();
  after.engine.load_cache(folder_ / "cache");
  for (const uint8_t owner : {0, 1, 2}) EXPECT_GE(cached(after, owner), 96);
  EXPECT_EQ(cached(after, 3), 0);
}

TEST_P(Reuse, PromptsThatDifferNearTheirEndShareTheRest) {
  Runner warm = runner();
  const Tokens opening = random_tokens(900);
  recomputed(warm, joined(opening, Tokens(30, 1)));
  EXPECT_LE(recomputed(warm, joined(opening, Tokens(30, 2))), 30 + 192);
  EXPECT_LE(recomputed(warm, joined(opening, Tokens(30, 3))), 30 + 8);
}

TEST_P(Reuse, AChatResumesAtTheFirstMessageThatChanged) {
  Runner warm = runner();
  const Tokens chat = random_tokens(400);
  recomputed(warm, chat, {130, 170, 301, 396});
  for (const int kept : {396, 130, 301, 170})
    EXPECT_EQ(recomputed(warm, joined(first(chat, kept), Tokens(9, chat[kept] ^ 1))), 9);
}

TEST_P(Reuse, UsersWhoComeTogetherComputeTheirCommonStartOnce) {
  Runner warm = runner({.sequences = 4, .step_tokens = 100, .cache_bytes = kAmple});
  const Tokens system = random_tokens(333);
  std::vector<int> cached;
  for (Token user = 0; user < 4; ++user) {
    warm.engine.submit({.prompt = joined(system, Tokens(20, user)), .max_tokens = 5, .on_finish = [&](Outcome outcome) {
                          cached.push_back(outcome.cached_tokens);
                        }});
  }
  warm.engine.run();
  EXPECT_THAT(cached, ElementsAre(0, 333, 333, 333));
}

TEST_P(Reuse, NothingIsEvictedWhileThereIsRoomAndTheUnusedGoFirst) {
  Runner ample = runner({.context = 200, .cache_bytes = kAmple});
  for (const int round : {0, 1}) {
    for (Token chat = 0; chat < 12; ++chat) EXPECT_EQ(recomputed(ample, Tokens(100, chat)) <= 4, round == 1);
  }
  Runner tight = runner({.context = 200, .cache_bytes = ample.engine.stats().cached_bytes / 3});
  recomputed(tight, Tokens(100, 0));
  for (Token chat = 1; chat < 40; ++chat) {
    recomputed(tight, Tokens(100, chat));
    EXPECT_LE(recomputed(tight, Tokens(100, 0)), 4) << chat;
  }
  EXPECT_EQ(recomputed(tight, Tokens(100, 1)), 100);
}

TEST_P(Reuse, ACacheFileHoldsEveryStateAndSharesTheirPages) {
  const Tokens a = random_tokens(300);
  const Tokens b = joined(first(a, 200), Tokens(50, a[200] ^ 1));
  Runner before = runner();
  for (const Tokens& prompt : {a, b}) recomputed(before, prompt, {200});
  before.engine.save_cache(folder_ / "cache");

  Runner after = runner();
  after.engine.load_cache(folder_ / "cache");
  EXPECT_EQ(after.engine.stats().cached_bytes, before.engine.stats().cached_bytes);
  for (const Tokens& prompt : {a, b}) {
    EXPECT_TRUE(same_bits(after.logits(prompt, 1), runner().logits(prompt, 1)));
    EXPECT_GE(after.cached, std::ssize(prompt) - 4);
  }

  Runner small = runner({.context = 260, .snapshots = 1});
  small.engine.load_cache(folder_ / "cache");
  EXPECT_TRUE(same_bits(small.logits(b, 1), runner().logits(b, 1)));
  small.engine.clear_cache();
  EXPECT_EQ(small.engine.stats().cached_bytes, 0);
}

// Random arrivals, forks and cancels, with so few pages that requests wait, give way and evict each other's states.
TEST_P(Reuse, EveryReplyHasTheBitsOfAColdRunAndNothingLeaks) {
  constexpr int kContext = 5 * kPageTokens;
  struct Client {
    Request request;
    RequestId id = 0;
    Rows logits;
    Tokens all;
    std::optional<Outcome> outcome;
  };
  int gave_way = 0;
  for (int seed = 0; seed < 3; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
    Runner busy = runner({.context = kContext,
                          .sequences = 4,
                          .step_tokens = seed == 0 ? 3 : 90,
                          .snapshots = seed,
                          .cache_bytes = seed * 100'000});
    std::vector<Client> clients(30);
    for (size_t i = 0; i < clients.size(); ++i) {
      Client& client = clients[i];
      const Tokens& other = clients[below(i + 1)].all;
      const Tokens prompt =
          joined(first(other, below(2) == 0 ? other.size() : below(other.size() + 1)), random_tokens(1 + below(90), i));
      client.all = first(prompt, std::min<int>(std::ssize(prompt), 200));
      client.request = {.prompt = client.all,
                        .max_tokens = 1 + below(110),
                        .sampling = {.seed = i},
                        .boundaries = {below(200), below(200)}};
      Request request = client.request;
      request.on_logits = [&client](int, std::span<const float> row) {
        client.logits.insert(client.logits.end(), row.begin(), row.end());
      };
      request.on_token = [&client](Token token) { return client.all.emplace_back(token) >= 0; };
      request.on_finish = [&client](Outcome outcome) { client.outcome = outcome; };
      client.id = busy.engine.submit(std::move(request));
      if (below(5) == 0) busy.engine.cancel(clients[below(i + 1)].id);
      for (int steps = i + 1 < clients.size() ? below(40) : 100'000; steps > 0; --steps) {
        const int waiting = busy.engine.stats().waiting;
        if (!busy.engine.step()) break;
        gave_way += busy.engine.stats().waiting > waiting ? 1 : 0;
      }
    }

    Runner cold = runner({.context = kContext});
    for (Client& client : clients) {
      ASSERT_TRUE(client.outcome);
      if (client.outcome->finish != Finish::kCancelled) {
        EXPECT_EQ(client.outcome->generated_tokens, client.request.max_tokens);
      }
      if (client.logits.empty()) continue;
      cold.engine.clear_cache();
      EXPECT_TRUE(same_bits(
          client.logits, cold.logits(first(client.all, std::ssize(client.all) - 1), client.outcome->generated_tokens)));
    }
    busy.engine.clear_cache();
    for (const Pool pool : kPools) EXPECT_EQ(busy.engine.store().in_use(pool), 0);
  }
  EXPECT_GT(gave_way, 0);
}

TEST(CacheFile, IsRefusedIfDamagedOrForeign) {
  const Loaded model("llama");
  const TempFolder folder;
  Runner runner(model);
  runner.prefill(random_tokens(20));
  runner.engine.save_cache(folder / "good");
  const std::string good = read_file(folder / "good");
  const auto error = [&](Runner&& other, const std::string& bytes) {
    write_file(folder / "file", bytes);
    std::string message = error_of([&] { other.engine.load_cache(folder / "file"); });
    EXPECT_EQ(other.engine.stats().cached_bytes, 0);
    return message;
  };
  const auto changed = [&](size_t at) { return std::string(good).replace(at, 1, 1, static_cast<char>(good[at] ^ 2)); };
  EXPECT_THAT(error(Runner(model), changed(good.size() / 2)), HasSubstr("damaged"));
  EXPECT_THAT(error(Runner(model), good.substr(0, good.size() - 1)), HasSubstr("cut off"));
  EXPECT_THAT(error(Runner(model), ""), HasSubstr("cut off"));
  EXPECT_THAT(error(Runner(model), changed(0)), HasSubstr("not a saved cache"));
  EXPECT_THAT(error(Runner(model), changed(9)), HasSubstr("version 514"));
  EXPECT_THAT(error(Runner(model, {.key_type = WeightType::kQ8_0}), good), HasSubstr("another model"));
  EXPECT_THAT(error(Runner(Loaded("mixtral")), good), HasSubstr("another model"));
}

}  // namespace
}  // namespace quern::test
