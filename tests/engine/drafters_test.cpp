// EAGLE-3, DFlash and Gemma 4's assistant guess what they should. speculation_test.cpp shows that they change no text.
#include "backends/cpu/cpu_backend.h"
#include "backends/split_backend.h"
#include "engine/tiny_drafters.h"

namespace quern::test {
namespace {

std::unique_ptr<Backend> cpu() { return make_cpu_backend({.thread_config = {1}}); }

struct Recording {
  const char* model;
  const char* drafter;
  Proposal after_4;  // random_tokens(4)
  Proposal after_62;
};

// From llama.cpp's common_speculative_draft on these files, with F32 caches.
const Recording kRecordings[] = {
    {"llama", "eagle3", {{0, 61, 61, 61, 61}, 2.8987F}, {{64, 64, 64, 64, 88}, 2.0968F}},
    {"qwen35", "eagle3-variant", {{24, 24, 91, 91, 54}, 2.1382F}, {{2, 90, 9, 9, 9}, 2.7752F}},
    {"qwen3", "dflash", {{74, 41, 41, 41, 60}, 2.0807F}, {{90, 90, 90, 90, 90}, 3.0372F}},
    {"qwen35", "dflash-variant", {{90, 90, 90, 90, 90}, 2.4510F}, {{13, 13, 13, 13, 13}, 2.4872F}},
    {"gemma4", "assistant", {{61, 25, 25, 33, 1}, 2.3203F}, {{18, 2, 99, 95, 2}, 2.7782F}},
};

TEST(TrainedDrafter, ProposesWhatLlamaCppDoes) {
  for (const auto& [name, drafter, after_4, after_62] : kRecordings) {
    const Drafted model(name, drafter);
    for (const auto& [length, expected] : {std::pair{4, after_4}, std::pair{62, after_62}}) {
      for (const auto& backend : {cpu(), make_reference_backend()}) {
        SCOPED_TRACE(fmt::format("{} by {} after {} on {}", name, drafter, length, backend->description()));
        const Proposal proposal = propose(model.program(), *backend, random_tokens(length), 5);
        EXPECT_EQ(proposal.tokens, expected.tokens);
        EXPECT_NEAR(proposal.last_logit, expected.last_logit, 0.005);
      }
    }
  }
}

constexpr int kAllowed = 3;
constexpr int kDraft = 3;
const SpeculationOptions kFixedDrafts = {.max_draft = kDraft, .adaptive = false};

// Greedy among so few tokens that random weights are often right.
Request narrow_request(const Tokens& prompt, int tokens, Tokens& reply) {
  Request request = {.prompt = prompt, .max_tokens = tokens, .sampling = {.temperature = 0}};
  for (Token token = 0; token < kAllowed; ++token) request.sampling.logit_bias.emplace_back(token, 30);
  request.on_token = [&reply](Token token) {
    reply.push_back(token);
    return true;
  };
  return request;
}

// Of the drafts that would be made with no earlier state.
int accepted_afresh(const Program& program, const Tokens& prompt, const Tokens& reply) {
  const auto backend = cpu();
  int accepted = 0;
  for (int done = 1; done + 1 < std::ssize(reply); ++done) {
    const int length = std::min<int>(kDraft, std::ssize(reply) - done - 1);
    const Tokens draft = propose(program, *backend, joined(prompt, first(reply, done)), length, kAllowed).tokens;
    const int right = common_prefix_length(draft, std::span(reply).subspan(done));
    accepted += right;
    done += right;
  }
  return accepted;
}

const std::pair<const char*, const char*> kPairs[] = {{"llama", "eagle3"},
                                                      {"qwen35", "eagle3-variant"},
                                                      {"lfm2", "dflash"},
                                                      {"gemma3", "dflash-variant"},
                                                      {"gemma4", "assistant"}};

// The drafter's state survives wrong guesses, batches, small steps, forks and a cache file.
TEST(TrainedDrafter, GuessesAlikeHoweverItsStateCameAbout) {
  for (const auto& [name, drafter] : kPairs) {
    SCOPED_TRACE(drafter);
    const Drafted model(name, drafter);
    const EngineOptions options = {.context = 128, .sequences = 2, .step_tokens = 20, .speculation = kFixedDrafts};
    const TempFolder folder;
    const Tokens start = random_tokens(50);
    Runner saver(model, options, cpu());
    saver.prefill(start);
    saver.engine.save_cache(folder / "cache");
    const Loaded alone(name);
    EXPECT_THAT(error_of([&] { Runner(alone, options, cpu()).engine.load_cache(folder / "cache"); }),
                HasSubstr("another model"));

    Runner runner(model, options, cpu());
    runner.engine.load_cache(folder / "cache");
    std::array<Tokens, 2> replies;
    std::array<Outcome, 2> outcomes;
    for (const int i : {0, 1}) {
      Request request = narrow_request(joined(start, random_tokens(4, i)), 24, replies[i]);
      request.on_finish = [&outcomes, i](const Outcome& outcome) { outcomes[i] = outcome; };
      runner.engine.submit(request);
    }
    runner.engine.run();
    for (const int i : {0, 1}) {
      EXPECT_EQ(outcomes[i].cached_tokens, 50);
      EXPECT_EQ(outcomes[i].accepted_tokens,
                accepted_afresh(model.program(), joined(start, random_tokens(4, i)), replies[i]));
    }
    EXPECT_GT(outcomes[0].accepted_tokens + outcomes[1].accepted_tokens, 0);
  }
}

TEST(TrainedDrafter, JoinsEveryFamilyAndLeavesItsBits) {
  const auto read_the_last_output = [](TinyModel& drafter) {
    std::vector<int32_t> layers =
        std::get<std::vector<int32_t>>(*drafter.metadata.find(drafter.family + ".target_layers"));
    ++layers[0];
    drafter.set("target_layers", layers);
  };
  const Tokens prompt = random_tokens(5);
  bool odd = false;
  for (const std::string& name : tiny_model_names()) {
    SCOPED_TRACE(name);
    odd = !odd;
    const Drafted model(name, odd ? "eagle3" : "dflash", read_the_last_output);
    const Loaded alone(name);
    EXPECT_TRUE(same_bits(Runner(model, {.context = 8}, cpu()).logits(prompt, 2),
                          Runner(alone, {.context = 8}, cpu()).logits(prompt, 2)));
    EXPECT_TRUE(std::isfinite(propose(model.program(), *cpu(), prompt, 2).last_logit));
  }
}

TEST(TrainedDrafter, StaysWithItsCachesWhereverTheModelIsCut) {
  for (const auto& [name, drafter] : kPairs) {
    const Drafted model(name, drafter);
    const Tokens text = random_tokens(9);
    const Proposal whole = propose(model.program(), *cpu(), text, kDraft);
    for (const size_t at : layer_cuts(model.program())) {
      if (at == 0) continue;
      const auto split = make_split_backend(cut(model.program(), at), cpu(), cpu(), {}, "");
      EXPECT_EQ(propose(model.program(), *split, text, kDraft).last_logit, whole.last_logit) << drafter << " " << at;
    }
  }
}

TEST(TrainedDrafter, IsRefusedIfItDoesNotFit) {
  const auto refusal = [](const char* model, const char* drafter, const std::function<void(TinyModel&)>& change) {
    return error_of([&] { Drafted(model, drafter, change); });
  };
  const auto setting = [](const char* key, const gguf::Value& value) {
    return [=](TinyModel& drafter) { drafter.set(key, value); };
  };
  const auto adding = [](const char* name) {
    return [=](TinyModel& drafter) { drafter.tensors[name] = drafter.tensors.at("output_norm.weight"); };
  };
  const std::pair<std::string, const char*> cases[] = {
      {refusal("llama", "eagle3", setting("target_layers", std::vector{0, 1, 9})), "the model has 2 layers"},
      {refusal("llama", "eagle3", setting("target_layers", std::vector{0, 1})), "fc.weight has the shape"},
      {refusal("llama", "dflash", setting("target_layers", std::vector<int32_t>{})), "it must list"},
      {refusal("llama", "eagle3", setting("target_hidden_size", 32U)), "the drafter is for another"},
      {refusal("llama", "dflash", setting("embedding_length", 32U)), "the drafter is for another"},
      {refusal("llama", "dflash", setting("block_size", 1U)), "dflash.block_size"},
      {refusal("llama", "dflash", setting("hidden_activation", std::string("relu"))), "hidden_activation"},
      {refusal("llama", "dflash", adding("markov_w1.weight")), "DSpark"},
      {refusal("llama", "eagle3", adding("novel.weight")), "a variant that Quern does not know"},
      {refusal("llama", "dflash",
               [](TinyModel& drafter) { drafter.metadata.set("tokenizer.ggml.mask_token_id", 101U); }),
       "mask_token_id"},
      {refusal("llama", "eagle3-variant", [](TinyModel& drafter) { drafter.tensors.at("d2t").values[5] = 101; }),
       "holds token 101"},
      {refusal("llama", "eagle3-variant", [](TinyModel& drafter) { drafter.tensors.erase("token_embd.weight"); }),
       "the model's embedding table"},
      {refusal("gemma3", "assistant", {}), "it drafts for Gemma 4"},
      {refusal("gemma4", "assistant", setting("embedding_length_out", 32U)), "the drafter is for another"},
  };
  for (const auto& [message, cause] : cases) EXPECT_THAT(message, HasSubstr(cause));
}

TEST(TrainedDrafter, ThatIsHardlyEverRightIsHardlyEverRun) {
  constexpr int kTokens = 150;
  const Drafted model("llama", "eagle3");
  Runner runner(model, {}, cpu());
  runner.run(
      {.prompt = {4, 5}, .max_tokens = kTokens, .sampling = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 9}});
  size_t op = model.program().drafter->first_op;
  while (matrices_of(model.program().ops[op]).empty()) ++op;
  int64_t for_each_pass = 0;
  for (const Tensor& matrix : matrices_of(model.program().ops[op])) for_each_pass += matrix.weights();
  const int64_t passes = runner.backend->take_profile()[op].multiply_adds / for_each_pass;
  EXPECT_GT(passes, 0);
  EXPECT_LT(passes, kTokens / 4);
}

TEST(TrainedDrafter, ThatGivesNanIsDroppedAndTheReplyGoesOn) {
  const Drafted model("llama", "dflash", [](TinyModel& drafter) {
    drafter.tensors.at("output_norm.weight").values[0] = std::numeric_limits<float>::quiet_NaN();
  });
  std::vector<std::string> errors;
  SpeculationOptions speculation = kFixedDrafts;
  speculation.on_drafter_error = [&](const Error& error) { errors.emplace_back(error.what()); };
  Tokens reply;
  Tokens expected;
  Runner(model, {.speculation = speculation}, cpu()).run(narrow_request({4, 5}, 9, reply));
  const Loaded alone("llama");
  Runner(alone, {}, cpu()).run(narrow_request({4, 5}, 9, expected));
  EXPECT_EQ(reply, expected);
  EXPECT_THAT(errors, ElementsAre(HasSubstr("NaN")));
}

}  // namespace
}  // namespace quern::test
