// Pipelines whose ranks are threads.
#include "backends/pipeline/pipeline.h"

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "backends/pipeline/message.h"
#include "engine/harness.h"
#include "program/cut.h"

namespace quern::test {
namespace {

std::unique_ptr<Backend> cpu() { return make_cpu_backend({.thread_config = {1}}); }

class ThreadRing final : public pipeline::Ring {
 public:
  ThreadRing(int rank, std::deque<ThreadRing>& all) : rank_(rank), all_(all) {}

  int rank() const override { return rank_; }
  int ranks() const override { return std::ssize(all_); }
  void send(pipeline::Bytes message) override {
    max_on_their_way = std::max(max_on_their_way, ++on_their_way_);
    ThreadRing& next = all_[(rank_ + 1) % ranks()];
    const std::lock_guard lock(next.mutex_);
    next.inbox_.push_back(std::move(message));
    next.filled_.notify_one();
  }
  pipeline::Bytes receive() override {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !inbox_.empty(); });
    pipeline::Bytes message = std::move(inbox_.front());
    inbox_.pop_front();
    --on_their_way_;
    return message;
  }

  int max_on_their_way = 0;  // of rank 0's messages

 private:
  int rank_;
  std::deque<ThreadRing>& all_;
  int on_their_way_ = 0;
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<pipeline::Bytes> inbox_;
};

struct Job {
  Job(const Loaded& model, int ranks, const EngineOptions& options) {
    for (int rank = 0; rank < ranks; ++rank) rings.emplace_back(rank, rings);
    const auto stage_of = [&](int rank) {
      pipeline::Stage stage(model.program(), rings[rank]);
      stage.backend = cpu();
      return stage;
    };
    for (int rank = 1; rank < ranks; ++rank)
      followers.emplace_back([this, rank, stage = stage_of(rank)] { pipeline::follow(rings[rank], stage); });
    runner.emplace(model, options, pipeline::lead(rings[0], stage_of(0), {}));
  }
  ~Job() { pipeline::dismiss(rings[0]); }

  std::deque<ThreadRing> rings;
  std::list<std::jthread> followers;
  std::optional<Runner> runner;
};

TEST(Pipeline, GivesEveryFamilysBits) {
  const Tokens prompt = random_tokens(70);
  for (const std::string& name : tiny_model_names()) {
    const Loaded model(name);
    const Rows expected = Runner(model, {}, cpu()).logits(prompt, 20);
    const std::vector<size_t> cuts = layer_cuts(model.program());
    for (int ranks = 2; ranks <= (cuts.front() == cuts.back() ? 2 : 3); ++ranks)
      EXPECT_TRUE(same_bits(Job(model, ranks, {.step_tokens = 9}).runner->logits(prompt, 20), expected)) << name;
  }
}

TEST(Pipeline, RefusesTooManyRanksAndAnotherModel) {
  const Loaded model("llama");
  EXPECT_THAT(error_of([&] { part_of(model.program(), 0, 50); }), HasSubstr("not 50"));

  std::deque<ThreadRing> rings;
  for (const int rank : {0, 1}) rings.emplace_back(rank, rings);
  const Loaded other("mixtral");
  pipeline::Stage stage(other.program(), rings[1]);
  stage.backend = cpu();
  const std::string theirs = pipeline::Stage(model.program(), rings[0]).signature;
  rings[0].send(pipeline::Message(pipeline::Kind::kGreet).add_list(theirs).release());
  EXPECT_THAT(error_of([&] { pipeline::follow(rings[1], stage); }), HasSubstr("but rank 0 runs"));
}

class PipelineState : public ::testing::TestWithParam<std::string> {
 protected:
  Loaded model_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Pipeline, PipelineState, ::testing::Values("llama", "gemma3", "lfm2moe"));

TEST_P(PipelineState, SurvivesARestart) {
  const TempFolder folder;
  const Tokens prompt = random_tokens(100);
  Job before(model_, 3, {});
  before.runner->prefill(first(prompt, 90));
  before.runner->engine.save_cache(folder / "cache");
  Job after(model_, 3, {});
  after.runner->engine.load_cache(folder / "cache");
  EXPECT_TRUE(same_bits(after.runner->logits(prompt, 3), Runner(model_, {}, cpu()).logits(prompt, 3)));
  EXPECT_EQ(after.runner->cached, 90);
}

TEST_P(PipelineState, KeepsEveryRankBusyWithStreams) {
  Job job(model_, 3, {.sequences = 6});
  Engine& engine = job.runner->engine;
  for (int i = 0; i < 6; ++i) engine.submit({.prompt = random_tokens(2, i), .max_tokens = 30});
  for (int i = 0; i < 10; ++i) engine.step();
  job.rings[0].max_on_their_way = 0;
  engine.run();
  EXPECT_EQ(job.rings[0].max_on_their_way, 3);
}

// Random arrivals, forks, drafts and cancels, with so few pages that requests give way to each other.
TEST_P(PipelineState, UnderPressureEveryReplyHasTheBitsOfOneProcess) {
  struct Client {
    RequestId id = 0;
    Tokens all;
    Rows logits;
    std::optional<Outcome> outcome;
  };
  constexpr int kContext = 4 * kPageTokens;
  int gave_way = 0;
  int drafted = 0;
  for (int seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
    Job job(model_, 2 + seed % 2,
            {.context = kContext,
             .sequences = 4,
             .step_tokens = seed < 2 ? 7 : 90,
             .snapshots = seed,
             .speculation = {.lookup = true, .max_draft = 4, .adaptive = false}});
    Engine& engine = job.runner->engine;
    std::vector<Client> clients(14);
    for (size_t i = 0; i < clients.size(); ++i) {
      Client& client = clients[i];
      const Tokens& other = clients[below(i + 1)].all;
      client.all = joined(first(other, below(std::min<size_t>(other.size(), 70) + 1)), random_tokens(1 + below(60), i));
      Request request{.prompt = client.all, .max_tokens = 30 + below(90), .sampling = {.top_k = 2, .seed = i}};
      request.on_logits = [&client](int, std::span<const float> row) {
        client.logits.insert(client.logits.end(), row.begin(), row.end());
      };
      request.on_token = [&client](Token token) { return client.all.emplace_back(token) >= 0; };
      request.on_finish = [&client](Outcome outcome) { client.outcome = outcome; };
      client.id = engine.submit(std::move(request));
      if (below(5) == 0) engine.cancel(clients[below(i + 1)].id);
      for (int steps = i + 1 < clients.size() ? below(30) : 100'000; steps > 0; --steps) {
        const int waiting = engine.stats().waiting;
        if (!engine.step()) break;
        gave_way += engine.stats().waiting > waiting ? 1 : 0;
      }
    }

    Runner alone(model_, {.context = kContext}, cpu());
    for (const Client& client : clients) {
      ASSERT_TRUE(client.outcome);
      drafted += client.outcome->drafted_tokens;
      if (client.logits.empty()) continue;
      alone.engine.clear_cache();
      const Tokens read = first(client.all, std::ssize(client.all) - 1);
      EXPECT_TRUE(same_bits(client.logits, alone.logits(read, client.outcome->generated_tokens)));
    }
    engine.clear_cache();
    EXPECT_EQ(engine.stats().cached_bytes, 0);
  }
  EXPECT_GT(gave_way, 0);
  EXPECT_GT(drafted, 0);
}

}  // namespace
}  // namespace quern::test
