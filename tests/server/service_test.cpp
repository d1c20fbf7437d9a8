// The whole server in one process, on a back end whose steps the test can hold, count and spoil.
#include "server/service.h"
#include "runtime/runtime.h"
#include "server/routes/context.h"

#include <list>
#include <mutex>

#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"
#include "server/http_client.h"
#include "server/json.h"
#include "tokenizer/vocabularies.h"

namespace quern::test {
namespace {

using server::Json;

class WatchedBackend final : public Backend {
 public:
  std::string description() const override { return inner_->description(); }
  std::string state_format() const override { return inner_->state_format(); }
  MemoryNeed memory_need(const Program& program, const Capacity& capacity) const override {
    return inner_->memory_need(program, capacity);
  }
  int64_t free_memory() const override { return inner_->free_memory(); }
  void load(const Program& program, const Capacity& capacity) override { inner_->load(program, capacity); }
  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override { inner_->save(pool, id, bytes); }
  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override { inner_->restore(pool, id, bytes); }

  Logits run(const Step& step) override {
    ++steps;
    eventually([this] { return steps <= last_free_step; });
    if (fails.exchange(false)) fail("the device broke");
    tokens += std::ssize(step.tokens);
    return inner_->run(step);
  }

  void release() { last_free_step = std::numeric_limits<int>::max(); }

  std::atomic<int> last_free_step = std::numeric_limits<int>::max();
  std::atomic<int> steps = 0;
  std::atomic<int> tokens = 0;
  std::atomic<bool> fails = false;

 private:
  std::unique_ptr<Backend> inner_ = make_cpu_backend({.thread_config = {2}});
};

// Lets a test know that the server has seen a client leave.
class WatchedService final : public server::HttpHandler {
 public:
  explicit WatchedService(std::unique_ptr<HttpHandler> inner) : inner_(std::move(inner)) {}

  std::optional<server::HttpResponse> screen(const server::HttpRequest& head, server::Headers& common) override {
    return inner_->screen(head, common);
  }
  void handle(server::HttpRequest request, std::shared_ptr<server::Exchange> exchange) override {
    const std::lock_guard lock(mutex_);
    exchanges_.push_back(exchange);
    inner_->handle(std::move(request), std::move(exchange));
  }
  server::HttpResponse refuse(const server::HttpRequest& head, int status, const std::string& reason) override {
    return inner_->refuse(head, status, reason);
  }

  bool has_seen(size_t requests, int gone) {
    const std::lock_guard lock(mutex_);
    return exchanges_.size() == requests && std::ranges::count_if(exchanges_, &server::Exchange::gone) == gone;
  }

 private:
  std::unique_ptr<HttpHandler> inner_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<server::Exchange>> exchanges_;
};

struct Served {
  explicit Served(const EngineOptions& engine_options, const std::string& family = "lfm2", int max_requests = 1024)
      : model(family),
        engine(model.program(), backend, with_stopped_clock(engine_options)),
        context({{metadata, model.program(), tokenizer, engine}}, {.max_requests = max_requests, .metrics = true}),
        service(server::make_service({context, runtime}, "127.0.0.1", true)),
        thread([this] { http.run(service); }) {}
  ~Served() {
    backend.release();
    http.drain();
    http.drain();
  }

  Json complete(const Json& body) const {
    return Json::parse(Socket(port).post("/completion", body.dump()).read().body);
  }

  double metric(const std::string& name) const {
    const std::string text = Socket(port).get("/metrics").read().body;
    return std::stod(text.substr(text.find("\n" + name + " ") + name.size() + 2));
  }

  bool becomes_idle() const {
    return eventually(
        [this] { return metric("llamacpp:requests_processing") + metric("llamacpp:requests_deferred") == 0; });
  }

  Loaded model;
  gguf::Metadata metadata = VocabularyBuilder("gpt2").set("pre", std::string("gpt-2")).merge({"a b"}).metadata();
  Tokenizer tokenizer{metadata};
  WatchedBackend backend;
  Engine engine;
  server::ServerContext context;
  Runtime runtime{context.model};
  server::HttpServer http{{.port = 0}};
  int port = http.port();
  WatchedService service;
  std::jthread thread;
};

Json asking(const Tokens& prompt, int count, bool stream = false) {
  return {{"prompt", prompt}, {"n_predict", count}, {"stream", stream}, {"seed", 7}, {"return_tokens", true}};
}

std::vector<Json> events_of(const std::string& body) {
  std::vector<Json> events;
  for (size_t at = body.find("data: "); at != std::string::npos; at = body.find("\n\ndata: ", at)) {
    at = body.find('{', at);
    events.push_back(Json::parse(body.substr(at, body.find("\n\n", at) - at)));
  }
  return events;
}

class Leaving : public ::testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(StreamedOrNot, Leaving, ::testing::Bool());

TEST_P(Leaving, DuringThePromptEndsWorkWithThatStepAndKeepsWhatWasDone) {
  Served served({.step_tokens = 64});
  const Json request = asking(random_tokens(400), 1, GetParam());
  served.backend.last_free_step = 2;
  std::optional<Socket> socket(served.port);
  socket->post("/completion", request.dump());
  ASSERT_TRUE(eventually([&] { return served.backend.steps == 3; }));
  EXPECT_EQ(Socket(served.port).get("/health").read().status, 200);
  socket.reset();
  ASSERT_TRUE(eventually([&] { return served.service.has_seen(1, 1); }));
  served.backend.release();
  ASSERT_TRUE(served.becomes_idle());
  EXPECT_EQ(served.backend.steps, 3);

  const int done = served.backend.tokens;
  EXPECT_EQ(served.complete(asking(random_tokens(400), 1))["timings"]["cache_n"], done);
}

TEST_P(Leaving, WhileQueuedCostsNothing) {
  Served served({.sequences = 1});
  served.backend.last_free_step = 0;
  Socket first(served.port);
  first.post("/completion", asking(random_tokens(10), 1).dump());
  ASSERT_TRUE(eventually([&] { return served.backend.steps == 1; }));
  Socket(served.port).post("/completion", asking(random_tokens(100, 1), 1, GetParam()).dump());
  ASSERT_TRUE(eventually([&] { return served.service.has_seen(2, 1); }));
  served.backend.release();
  EXPECT_EQ(first.read().status, 200);
  EXPECT_EQ(served.complete(asking(random_tokens(5, 2), 1))["tokens_predicted"], 1);
  EXPECT_EQ(served.backend.tokens, 15);
}

TEST(Service, AFullQueueRefusesAtOnceAndRecovers) {
  Served served({}, "lfm2", 1);
  served.backend.last_free_step = 0;
  const std::string body = asking(random_tokens(10), 1).dump();
  Socket first(served.port);
  first.post("/completion", body);
  ASSERT_TRUE(eventually([&] { return served.backend.steps == 1; }));
  const Response refused = Socket(served.port).post("/completion", body).read();
  EXPECT_EQ(refused.status, 429);
  EXPECT_THAT(refused.head, HasSubstr("Retry-After"));
  served.backend.release();
  EXPECT_EQ(first.read().status, 200);
  EXPECT_TRUE(eventually([&] { return first.post("/completion", body).read().status == 200; }));
}

TEST(Service, ASlowReaderIsPausedAndThenGetsTheSameReply) {
  Served served({.sequences = 1});
  Json request = asking(random_tokens(20), 150);
  const Json expected = served.complete(request)["tokens"];
  request.update({{"stream", true}, {"n_probs", 100}});
  Socket slow(served.port);
  slow.post("/completion", request.dump());
  ASSERT_TRUE(eventually([&] { return served.metric("quern:requests_paused") == 1; }));
  EXPECT_EQ(served.complete(asking(random_tokens(9, 1), 3))["tokens_predicted"], 3);

  Json tokens = Json::array();
  for (const Json& event : events_of(slow.read().body)) {
    for (const Json& token : event["tokens"]) tokens.push_back(token);
  }
  EXPECT_EQ(tokens, expected);
}

TEST(Service, ARequestThatFailsWhileGeneratingDisturbsNoOther) {
  Served served({.sequences = 2});
  const Json good = asking(random_tokens(20), 30);
  const Json expected = served.complete(good)["tokens"];
  Json bad = asking(random_tokens(20, 1), 5, true);
  for (Token token = 0; token < kTinyVocabulary; ++token) bad["logit_bias"].push_back({token, false});

  Socket other(served.port);
  other.post("/completion", good.dump());
  EXPECT_THAT(Socket(served.port).post("/completion", bad.dump()).read().body, HasSubstr("ban every token"));
  EXPECT_EQ(Json::parse(other.read().body)["tokens"], expected);
}

TEST(Service, AFailedStepIsReportedAndTheServerGoesOn) {
  Served served({});
  served.backend.fails = true;
  const Json error = served.complete(asking(random_tokens(20), 2))["error"];
  EXPECT_EQ(error["code"], 500);
  EXPECT_EQ(error["message"], "the device broke");
  EXPECT_EQ(served.complete(asking(random_tokens(20), 2))["tokens"],
            Served({}).complete(asking(random_tokens(20), 2))["tokens"]);
}

TEST(Service, StoppingCutsOffRunningAndWaitingReplies) {
  std::optional<Served> served(std::in_place, EngineOptions{.sequences = 2});
  std::list<Socket> sockets;
  for (int i = 0; i < 4; ++i) {
    sockets.emplace_back(served->port).post("/completion", asking(random_tokens(9, i), 1000, true).dump());
  }
  for (Socket& socket : sockets) EXPECT_THAT(socket.read_through("\r\n\r\n"), HasSubstr("200 OK"));
  served.reset();
  EXPECT_EQ(sockets.back().read_through("\"stop\":true"), "");
}

class Crowd : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Families, Crowd, ::testing::Values("llama", "qwen35", "gemma4"));

// The pool holds fewer positions than the clients need together, and the cache next to nothing.
TEST_P(Crowd, EachReplyHasTheBitsOfThatRequestAloneOnAColdServer) {
  constexpr int kClients = 4;
  constexpr int kRounds = 4;
  std::mt19937 random(1);
  std::vector<Json> requests;
  std::vector<Json> expected;
  const Served alone({}, GetParam());
  for (int i = 0; i < kClients * kRounds; ++i) {
    const Tokens shared = first(random_tokens(80, i % 2), random() % 80);
    Json& request = requests.emplace_back(asking(joined(shared, random_tokens(1 + random() % 9, 9 + i)), 12));
    request.update({{"n_probs", 2}, {"cache_prompt", false}});
    expected.push_back(alone.complete(request)["completion_probabilities"]);
    ASSERT_EQ(expected.back().size(), 12);
    request["cache_prompt"] = true;
  }

  Served served({.context = 192, .sequences = 3, .step_tokens = 24, .cache_bytes = 256 << 10}, GetParam());
  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (int client = 0; client < kClients; ++client) {
    clients.emplace_back([&, client] {
      for (int i = client; i < kClients * kRounds; i += kClients) {
        Json quitter = requests[(i + 5) % requests.size()];
        quitter["stream"] = true;
        Socket(served.port).post("/completion", quitter.dump()).read_through(i % 2 == 0 ? "\r\n\r\n" : "data: ");
        EXPECT_EQ(served.complete(requests[i])["completion_probabilities"], expected[i]) << i;
      }
    });
  }
  clients.clear();
  EXPECT_TRUE(served.becomes_idle());
  EXPECT_EQ(served.metric("llamacpp:kv_cache_tokens"), 0);
}

}  // namespace
}  // namespace quern::test
