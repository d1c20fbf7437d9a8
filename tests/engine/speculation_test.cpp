// Speculation spares steps and never changes a bit.
#include "backends/cpu/cpu_backend.h"
#include "engine/tiny_drafters.h"

namespace quern::test {
namespace {

using Weights = TinyModel::Weights;

std::unique_ptr<Backend> cpu() { return make_cpu_backend({.thread_config = {1}}); }

// The same model a little out of tune, so that it is right often but not always.
TinyModel detuned(TinyModel model) {
  std::mt19937 random(7);
  for (float& value : model.tensors.at("token_embd.weight").values) value *= 0.9F + (random() % 200) / 1000.0F;
  return model;
}

// Adds a copy of the attention layer as a draft block. Its input is `of_token` times the token's row of the table plus
// `of_embedding` times the embedding before.
TinyModel with_mtp_head(TinyModel model, float of_token = 1, float of_embedding = 0.2F) {
  model.set("block_count", uint32_t{4});
  model.set("nextn_predict_layers", uint32_t{1});
  for (const auto& [name, weights] : std::map(model.tensors)) {
    if (name.starts_with("blk.1.")) model.tensors["blk.3." + name.substr(6)] = weights;
  }
  const int64_t width = model.tensors.at("output_norm.weight").shape[0];
  const Weights ones = {WeightType::kF32, {width, 1, 1, 1}, std::vector(width, 1.0F)};
  model.tensors["blk.3.nextn.enorm.weight"] = model.tensors["blk.3.nextn.hnorm.weight"] = ones;
  Weights join = {WeightType::kF16, {2 * width, width, 1, 1}, std::vector(2 * width * width, 0.0F)};
  for (int64_t row = 0; row < width; ++row) {
    join.values[row * 2 * width + row] = of_token;
    join.values[row * 2 * width + width + row] = of_embedding;
  }
  model.tensors["blk.3.nextn.eh_proj.weight"] = join;
  return model;
}

struct Client {
  Request request;
  RequestId id = 0;
  Rows logits;
  Tokens reply;
  std::optional<Outcome> outcome;

  // `stop` ends the reply by its callback.
  void submit(Engine& engine, int stop = -1) {
    Request copy = request;
    copy.on_logits = [this](int, std::span<const float> row) { logits.insert(logits.end(), row.begin(), row.end()); };
    copy.on_token = [this, stop](Token token) {
      reply.push_back(token);
      return std::ssize(reply) != stop;
    };
    copy.on_finish = [this](Outcome result) { outcome = result; };
    id = engine.submit(std::move(copy));
  }
};

Client answered(Engine& engine, const Request& request, int stop = -1) {
  Client client = {request};
  client.submit(engine, stop);
  engine.run();
  return client;
}

void expect_no_leak(Engine& engine) {
  engine.clear_cache();
  for (const Pool pool : kPools) EXPECT_EQ(engine.store().in_use(pool), 0);
}

// With only a few tokens allowed, even a poor source guesses right at times.
SamplingOptions narrow(uint64_t seed, float temperature = 0.8F) {
  SamplingOptions options = {.temperature = temperature, .seed = seed};
  for (Token token = 0; token < 3; ++token) options.logit_bias.emplace_back(token, 30);
  return options;
}

// A model and a source of drafts: "lookup", "block", or the name of a trained drafter or a draft model.
class Speculation : public ::testing::TestWithParam<std::pair<std::string, std::string>> {
 protected:
  Speculation() : plain_(GetParam().first) {
    const auto& [name, source] = GetParam();
    if (source == "block") other_.emplace(with_mtp_head(make_tiny_model(name)), KeyOverrides(), true);
    if (source == "eagle3" || source == "dflash" || source == "assistant") drafted_.emplace(name, source);
    if (!other_ && !drafted_ && source != "lookup") other_.emplace(detuned(make_tiny_model(source)));
  }

  Runner speculating(EngineOptions options, int max_draft = 5, bool adaptive = false) {
    const std::string& source = GetParam().second;
    options.speculation = {.lookup = source == "lookup" || adaptive, .max_draft = max_draft, .adaptive = adaptive};
    if (drafted_) return Runner(*drafted_, options, cpu());
    if (source != "block" && source != "lookup") {
      options.speculation.draft_program = &other_->program();
      options.speculation.draft_backend = draft_backends_.emplace_back(cpu()).get();
    }
    return Runner(source == "block" ? *other_ : plain_, options, cpu());
  }

  const Loaded plain_;
  std::optional<Loaded> other_;
  std::optional<Drafted> drafted_;
  std::vector<std::unique_ptr<Backend>> draft_backends_;
};

const std::pair<std::string, std::string> kCases[] = {
    {"llama", "lookup"}, {"gemma3", "lookup"}, {"qwen35", "lookup"},    {"lfm2", "lookup"},
    {"llama", "llama"},  {"lfm2", "lfm2"},     {"gemma3", "qwen35"},    {"qwen35", "block"},
    {"llama", "eagle3"}, {"lfm2", "dflash"},   {"gemma4", "assistant"}, {"qwen4exp", "lookup"},
};
INSTANTIATE_TEST_SUITE_P(Engine, Speculation, ::testing::ValuesIn(kCases),
                         [](const auto& test) { return test.param.first + "_by_" + test.param.second; });

TEST_P(Speculation, EachRightGuessSparesAStep) {
  Runner fast = speculating({});
  Runner plain(plain_, {}, cpu());
  for (const float temperature : {0.0F, 1.5F}) {
    Client client = {{.prompt = random_tokens(30), .max_tokens = 120, .sampling = narrow(3, temperature)}};
    client.request.sampling.repeat_penalty = 1.01F;
    client.request.reuse_limit = 0;
    client.submit(fast.engine);
    int steps = 1;
    while (fast.engine.step()) ++steps;
    const Client expected = answered(plain.engine, client.request);
    EXPECT_EQ(client.reply, expected.reply);
    EXPECT_TRUE(same_bits(client.logits, expected.logits));
    EXPECT_GT(client.outcome->accepted_tokens, 0);
    EXPECT_LE(client.outcome->accepted_tokens, client.outcome->drafted_tokens);
    EXPECT_EQ(steps, 120 - client.outcome->accepted_tokens);
    EXPECT_EQ(expected.outcome->drafted_tokens, 0);
  }
}

TEST_P(Speculation, SamplersWithAMemoryOrADrawOfTheirOwnStayExact) {
  Runner fast = speculating({});
  Runner plain(plain_, {}, cpu());
  std::vector<SamplingOptions> samplers(3, narrow(5, 1.5F));
  samplers[0].mirostat = 2;
  samplers[0].mirostat_tau = 0.8F;
  samplers[1].adaptive_target = 0.4F;
  samplers[1].order.push_back(SamplerStage::kAdaptiveP);
  samplers[2].xtc_probability = 0.3F;
  samplers[2].dry_multiplier = 0.05F;
  samplers[2].dynatemp_range = 0.5F;
  int drafted = 0;
  for (const SamplingOptions& sampling : samplers) {
    const Request request = {.prompt = random_tokens(8), .max_tokens = 40, .sampling = sampling};
    const Client client = answered(fast.engine, request);
    EXPECT_EQ(client.reply, answered(plain.engine, request).reply);
    drafted += client.outcome->drafted_tokens;
  }
  EXPECT_GT(drafted, 0);
  EXPECT_EQ(fast.engine.draft_counts().tokens, drafted);
}

TEST_P(Speculation, AReplyEndsWhereItWouldAndLeavesTheSameState) {
  Runner plain(plain_, {.context = 70}, cpu());
  Runner fast = speculating({.context = 70});
  const Request request = {.prompt = random_tokens(50), .sampling = narrow(1, 0)};
  for (const int stop : {-1, 2, 9, 14, 15, 16}) {
    const Client client = answered(fast.engine, request, stop);
    EXPECT_EQ(client.reply, answered(plain.engine, request, stop).reply);
    EXPECT_EQ(client.outcome->finish, stop < 0 ? Finish::kContextFull : Finish::kStopped);
    if (stop > 0) {
      const Tokens next = joined(joined(request.prompt, client.reply), {7});
      EXPECT_TRUE(same_bits(fast.logits(next, 1), plain.logits(next, 1)));
      EXPECT_EQ(fast.cached, 50 + stop - 1);
    }
    expect_no_leak(fast.engine);
  }
}

// A grammar keeps state, so it must see each position once, in order, and never one that rests on a wrong guess.
TEST_P(Speculation, AMaskSeesOnlyTheTrueText) {
  const auto reply_of = [](Runner runner) {
    int calls = 0;
    Request request = {.prompt = random_tokens(9), .max_tokens = 60, .sampling = narrow(0)};
    const auto mask = std::make_shared<ForcingMask>([&](std::span<const float> logits) {
      return ++calls % 7 == 0 ? 50 : static_cast<Token>(std::ranges::max_element(logits.first(3)) - logits.begin());
    });
    request.mask = mask;
    Client client = answered(runner.engine, request);
    EXPECT_EQ(mask->accepted, client.reply);
    EXPECT_EQ(calls, 60);
    return client;
  };
  const Client client = reply_of(speculating({}));
  EXPECT_GT(client.outcome->accepted_tokens, 0);
  EXPECT_TRUE(same_bits(client.logits, reply_of(Runner(plain_, {}, cpu())).logits));
}

TEST_P(Speculation, AFailingCallbackLeaksNoState) {
  Runner fast = speculating({.sequences = 2});
  int tokens = 0;
  Request request = {.prompt = Tokens(20, 1), .sampling = narrow(0, 0)};
  request.on_token = [&](Token) {
    if (++tokens == 40) fail("the client left");
    return true;
  };
  const std::array ids = {fast.engine.submit(request), fast.engine.submit(request)};
  EXPECT_EQ(error_of([&] { fast.engine.run(); }), "the client left");
  for (const RequestId id : ids) fast.engine.cancel(id);
  fast.engine.run();
  expect_no_leak(fast.engine);
}

// Random arrivals, forks, stops and cancels, with so few pages that requests give way to each other.
TEST_P(Speculation, UnderPressureEveryReplyHasTheBitsOfAPlainRun) {
  constexpr int kContext = 4 * kPageTokens;
  int gave_way = 0;
  int accepted = 0;
  int drafted = 0;
  for (int seed = 0; seed < 3; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
    Runner busy = speculating({.context = kContext,
                               .sequences = 4,
                               .step_tokens = seed == 0 ? 9 : 90,
                               .snapshots = seed,
                               .cache_bytes = seed * 100'000},
                              3 + seed, seed == 2);
    std::vector<Client> clients(10);
    for (size_t i = 0; i < clients.size(); ++i) {
      Client& client = clients[i];
      const Client& other = clients[below(i + 1)];
      const Tokens earlier = joined(other.request.prompt, other.reply);
      const Tokens start = first(earlier, std::min<int>(below(3) == 0 ? earlier.size() : 0, 50));
      client.request = {.prompt = joined(start, random_tokens(30 + below(30), i)),
                        .max_tokens = 80 + below(66),
                        .sampling = narrow(i)};
      client.submit(busy.engine, below(4) == 0 ? 1 + below(30) : -1);
      if (below(6) == 0) busy.engine.cancel(clients[below(i + 1)].id);
      for (int steps = i + 1 < clients.size() ? below(8) : 100'000; steps > 0; --steps) {
        const int waiting = busy.engine.stats().waiting;
        if (!busy.engine.step()) break;
        gave_way += busy.engine.stats().waiting > waiting ? 1 : 0;
      }
    }

    Runner plain(plain_, {.context = kContext}, cpu());
    for (const Client& client : clients) {
      ASSERT_TRUE(client.outcome);
      accepted += client.outcome->accepted_tokens;
      drafted += client.outcome->drafted_tokens;
      if (client.reply.empty()) continue;
      plain.engine.clear_cache();
      const Client expected = answered(plain.engine, client.request, std::ssize(client.reply));
      EXPECT_EQ(client.reply, expected.reply);
      EXPECT_TRUE(same_bits(client.logits, expected.logits));
    }
    expect_no_leak(busy.engine);
  }
  EXPECT_GT(gave_way, 0);
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, drafted);
}

TEST(DraftModel, IsAlwaysRightIfItIsTheModelItself) {
  for (const char* name : {"llama", "lfm2"}) {
    const Loaded model(name);
    const auto backend = cpu();
    const SpeculationOptions by_itself = {
        .draft_program = &model.program(), .draft_backend = backend.get(), .max_draft = 4, .adaptive = false};
    Runner runner(model, {.speculation = by_itself}, cpu());
    Request request = {.prompt = random_tokens(70), .max_tokens = 101, .sampling = {.temperature = 1.2F, .seed = 5}};
    const Outcome outcome = runner.run(request);
    EXPECT_EQ(outcome.drafted_tokens, 80);
    EXPECT_EQ(outcome.accepted_tokens, 80);
    request.max_draft = 1;
    EXPECT_EQ(runner.run(request).accepted_tokens, 50);
  }
}

// Its logits are scaled, which leaves its likeliest token as it is and makes it sure or unsure of that.
TEST(DraftModel, GoesOnOnlyWhileItIsSure) {
  const Loaded model("llama");
  const auto first_draft = [&](float scale) {
    TinyModel scaled = make_tiny_model("llama");
    for (float& value : scaled.tensors.at("output_norm.weight").values) value *= scale;
    const Loaded draft(scaled);
    const auto backend = cpu();
    Runner runner(model, {.speculation = {.draft_program = &draft.program(), .draft_backend = backend.get()}}, cpu());
    const Request request = {.prompt = random_tokens(9), .sampling = {.temperature = 0}};
    return answered(runner.engine, request, 2).outcome->drafted_tokens;
  };
  EXPECT_EQ(first_draft(0.1F), 0);
  EXPECT_EQ(first_draft(1000), 16);
}

TEST(DraftModel, RunsNoRightGuessTwice) {
  const Loaded model("llama");
  const auto backend = cpu();
  const SpeculationOptions by_itself = {
      .draft_program = &model.program(), .draft_backend = backend.get(), .max_draft = 4, .adaptive = false};
  Runner runner(model, {.speculation = by_itself}, cpu());
  runner.run({.prompt = {1}, .max_tokens = 41});
  // Each token goes once through the first matmul, but for the last two of the reply.
  int64_t for_each_token = 0;
  for (const Tensor& matrix : matrices_of(model.program().ops[1])) for_each_token += matrix.weights();
  EXPECT_EQ(backend->take_profile()[1].multiply_adds, 40 * for_each_token);
}

TEST(DraftModel, IsNamedIfItIsDamagedAndThenLeftOut) {
  TinyModel damaged = make_tiny_model("llama");
  damaged.tensors.at("output_norm.weight").values[0] = std::numeric_limits<float>::quiet_NaN();
  const Loaded model("llama");
  const Loaded draft(damaged);
  const auto backend = cpu();
  Runner runner(model, {.speculation = {.draft_program = &draft.program(), .draft_backend = backend.get()}}, cpu());
  Client client = {{.prompt = {1, 2}, .max_tokens = 9}};
  client.submit(runner.engine);
  EXPECT_THAT(error_of([&] { runner.engine.run(); }), HasSubstr("the draft model: the model file is damaged"));
  runner.engine.run();
  Runner plain(model, {}, cpu());
  EXPECT_EQ(client.reply, answered(plain.engine, client.request).reply);
}

// Of every six tokens it leaves the first free, and forces the others. Its drafts are off by `error`, if it offers any.
class FormMask final : public LogitMask {
 public:
  explicit FormMask(std::optional<int> error) : error_(error) {}

  bool allows(Token token) override { return count_ % 6 == 0 || token == count_; }
  void apply(std::span<float> logits) override {
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (!allows(token)) logits[token] = -std::numeric_limits<float>::infinity();
    }
  }
  void accept(Token /*token*/) override { ++count_; }
  Tokens forced(int most) override {
    Tokens tokens;
    for (int at = count_; error_ && at % 6 != 0 && at < count_ + most; ++at) tokens.push_back(at + *error_);
    return tokens;
  }

 private:
  std::optional<int> error_;
  int count_ = 0;
};

TEST(ForcedDrafts, SpareStepsAndChangeNothing) {
  for (const char* name : {"llama", "lfm2"}) {
    const Loaded model(name);
    for (const SamplingOptions& sampling :
         {SamplingOptions{.temperature = 0}, SamplingOptions{.repeat_penalty = 1.5F, .temperature = 2, .seed = 3}}) {
      const auto answer = [&](bool speculates, std::optional<int> error) {
        Runner runner(model, {.speculation = {.lookup = speculates}}, cpu());
        const auto mask = std::make_shared<FormMask>(error);
        return answered(runner.engine, {.prompt = {70, 71}, .max_tokens = 61, .sampling = sampling, .mask = mask});
      };
      const Client plain = answer(false, 0);
      const Client unaided = answer(true, std::nullopt);
      const Client right = answer(true, 0);
      const Client wrong = answer(true, 1);
      for (const Client* client : {&unaided, &right, &wrong}) {
        EXPECT_EQ(client->reply, plain.reply);
        EXPECT_TRUE(client->logits == plain.logits);
      }
      // Each accepted token is a step spared.
      EXPECT_EQ(plain.outcome->drafted_tokens, 0);
      EXPECT_LT(unaided.outcome->accepted_tokens, 5);
      EXPECT_EQ(right.outcome->accepted_tokens, 50);
      EXPECT_LT(wrong.outcome->drafted_tokens, 100) << "of 150 that were offered";
    }
  }
}

TEST(Engine, ARequestCanKeepItsReplyOutOfTheCache) {
  for (const char* name : {"llama", "lfm2"}) {
    const Loaded model(name);
    Runner runner(model, {}, cpu());
    const Client client = answered(runner.engine, {.prompt = random_tokens(70), .max_tokens = 9, .cache_reply = false});
    EXPECT_EQ(runner.prefill(joined(client.request.prompt, client.reply)), 70);
  }
}

TEST(Engine, RefusesDraftLengthsOutOfRange) {
  const Loaded model("llama");
  EXPECT_THAT(error_of([&] { Runner(model, {.speculation = {.max_draft = 999}}); }), HasSubstr("longest draft"));
  EXPECT_THAT(error_of([&] { Runner(model, {.speculation = {.max_draft = 2, .min_draft = 3}}); }),
              HasSubstr("shortest draft"));
}

// A block that passes on the embedding before its token, and adds nothing, guesses that token again.
TEST(MtpHead, ReadsTheEmbeddingThatLedToTheLastToken) {
  TinyModel echo = with_mtp_head(make_tiny_model("qwen35"), 0, 1);
  for (const char* name : {"blk.3.attn_output.weight", "blk.3.ffn_down.weight"}) {
    std::ranges::fill(echo.tensors.at(name).values, 0.0F);
  }
  echo.tensors["blk.3.nextn.shared_head_norm.weight"] = echo.tensors.at("blk.3.nextn.hnorm.weight");
  const Loaded model(echo, {}, true);
  Runner runner(model, {.speculation = {.max_draft = 1, .adaptive = false}}, cpu());
  const Client client = answered(runner.engine, {.prompt = {5, 6}, .max_tokens = 80, .sampling = narrow(0, 0)});
  int repeats = 0;
  for (size_t i = 0; i + 2 < client.reply.size(); ++i) {
    if (client.reply[i + 1] != client.reply[i]) continue;
    ++repeats;
    ++i;
  }
  EXPECT_GT(repeats, 5);
  EXPECT_EQ(client.outcome->accepted_tokens, repeats);
}

// A prompt leaves the block the keys and values that drafting along the same text would, on either back end.
TEST(MtpHead, GuessesAlikeAfterAPromptAndAfterDecoding) {
  for (const char* name : {"qwen35", "qwen35moe"}) {
    const Loaded model(with_mtp_head(make_tiny_model(name), 1, 1), {}, true);
    const Tokens text = random_tokens(12);
    const std::array<int32_t, 1> pages = {0};
    const auto guess = [&](std::unique_ptr<Backend> backend, bool by_draft_steps) {
      backend->load(model.program(), {.step_tokens = 12, .step_outputs = 12, .context = 64, .slots = 1});
      const Logits all = backend->run({.tokens = text, .spans = {{0, 12, 12, pages, {}, 0}}});
      std::vector<Rows> embeddings(12);
      for (int i = 0; i < 12; ++i)
        embeddings[i].assign(all.embedding(i), all.embedding(i) + model.program().embedding.width);
      Logits last;
      for (int i = by_draft_steps ? 1 : 11; i < 12; ++i) {
        last = backend->run(
            {.tokens = {text[i]}, .spans = {{i, 1, 1, pages}}, .draft_inputs = {embeddings[i - 1].data()}});
      }
      return Rows(last.row(0).begin(), last.row(0).end());
    };
    const Rows logits = guess(cpu(), false);
    EXPECT_TRUE(same_bits(logits, guess(cpu(), true)));
    EXPECT_THAT(logits, ::testing::Pointwise(::testing::FloatNear(0.03F), guess(make_reference_backend(), false)));
  }
}

}  // namespace
}  // namespace quern::test
