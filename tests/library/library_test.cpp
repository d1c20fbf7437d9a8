// The public API, through its C++ wrapper and directly.
#include <gmock/gmock.h>

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <filesystem>
#include <future>
#include <numeric>

#include "library/tiny_chat_model.h"
#include "quern.hpp"

namespace quern::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

auto fails_with(const char* text) { return ThrowsMessage<v4::Error>(HasSubstr(text)); }

std::string message_of(quern_error* error) {
  std::string message = quern_error_message(error);
  quern_error_free(error);
  return message;
}

ReplyOptions at_most(int tokens, uint64_t seed = 0) {
  ReplyOptions options;
  options.max_tokens = tokens;
  options.temperature = 1;
  options.seed = seed;
  return options;
}

class Library : public ::testing::Test {
 protected:
  static LoadOptions small() {
    LoadOptions options;
    options.context = 200;
    options.sequences = 3;
    options.cpu_only = 1;
    return options;
  }

  std::string path_ = tiny_chat_model();
  Model model_{path_, small()};
};

TEST_F(Library, TokenizesAndSpellsTokens) {
  EXPECT_EQ(model_.context_size(), 200);
  const std::string text = "a long text with more tokens than half of its bytes<|im_end|>";
  std::string spelled;
  for (const int32_t token : model_.tokenize(text)) spelled += model_.token_text(token);
  EXPECT_EQ(spelled, text);
  EXPECT_EQ(model_.tokenize("<|im_end|>").size(), 1U);
  EXPECT_EQ(model_.tokenize("<|im_end|>", false).size(), 10U);
  EXPECT_THAT(model_.tokenize(""), ::testing::IsEmpty());
  EXPECT_EQ(model_.token_text(-1), "");
}

TEST_F(Library, AGreedyReplyFollowsTheLogits) {
  std::vector<int32_t> tokens = model_.tokenize("abc");
  std::string expected;
  for (int i = 0; i < 5; ++i) {
    const std::vector<float> logits = model_.logits(tokens);
    tokens.push_back(std::ranges::max_element(logits) - logits.begin());
    expected += model_.token_text(tokens.back());
  }
  ReplyOptions options;
  options.max_tokens = 5;
  const Reply reply = model_.complete("abc", options);
  EXPECT_EQ(reply.text, expected);
  EXPECT_EQ(reply.finish, QUERN_MAX_TOKENS);
  EXPECT_EQ(reply.reply_tokens, 5);
  EXPECT_EQ(reply.prompt_tokens, 3);
}

TEST_F(Library, ThreadsGetWhatEachWouldAlone) {
  const auto ask = [](Model& model, int i) { return model.chat({{"user", std::string(i + 1, 'a')}}, at_most(20, i)); };
  std::vector<std::future<Reply>> replies(10);
  for (int i = 0; i < 10; ++i) replies[i] = std::async(std::launch::async, ask, std::ref(model_), i);
  Model alone(path_, small());
  for (int i = 0; i < 10; ++i) EXPECT_EQ(replies[i].get().text, ask(alone, i).text);
  EXPECT_NE(ask(alone, 0).text, ask(alone, 1).text);
}

TEST_F(Library, RequestsShareAQueueAndAFaultIsAResponse) {
  quern_model* model = nullptr;
  const LoadOptions options = small();
  ASSERT_EQ(quern_load(path_.c_str(), &options, &model), nullptr);
  quern_requests* requests = nullptr;
  ASSERT_EQ(quern_requests_new(model, &requests), nullptr);
  const auto add = [&](const char* route, std::string_view body, int64_t tag) {
    return message_of(quern_requests_add(requests, route, body.data(), body.size(), tag));
  };
  EXPECT_THAT(add("/absent", "{}", 0), HasSubstr("no route"));
  EXPECT_EQ(add("/v1/completions", R"({"prompt": "abc", "max_tokens": 3, "ignore_eos": true})", 0), "");
  EXPECT_EQ(add("/v1/completions", "{", 1), "");
  EXPECT_EQ(add("/v1/completions", R"({"prompt": "abc", "max_tokens": 3, "stream": true})", 2), "");

  std::string texts[3];
  const quern_response* response = nullptr;
  for (int running = 3; running > 0; running -= response->is_last) {
    ASSERT_EQ(quern_requests_next(requests, 60'000, &response), nullptr);
    ASSERT_NE(response, nullptr);
    EXPECT_EQ(response->status, response->tag == 1 ? 400 : 200);
    texts[response->tag].append(response->text, response->length);
  }
  EXPECT_THAT(texts[0], HasSubstr(R"("completion_tokens":3)"));
  EXPECT_THAT(texts[2], ::testing::EndsWith("data: [DONE]\n\n"));
  ASSERT_EQ(quern_requests_next(requests, 0, &response), nullptr);
  EXPECT_EQ(response, nullptr);

  EXPECT_EQ(add("/v1/completions", R"({"prompt": "left running", "ignore_eos": true})", 3), "");
  quern_requests_free(requests);
  quern_free(model);
}

TEST_F(Library, AChatReusesItsEarlierTurns) {
  const Reply first = model_.chat({{"user", "abc"}}, at_most(5));
  const Reply second = model_.chat({{"user", "abc"}, {"assistant", first.text}, {"user", "d"}}, at_most(5));
  EXPECT_GE(second.cached_tokens, first.prompt_tokens);
}

TEST_F(Library, EndsAtAStopTextOrAFullContext) {
  const Reply whole = model_.complete("abc", at_most(0));
  EXPECT_EQ(whole.finish, QUERN_CONTEXT_FULL);
  const std::string stop = whole.text.substr(9, 3);
  const char* stops[] = {stop.c_str()};
  ReplyOptions options = at_most(0);
  options.stops = stops;
  options.stop_count = 1;
  const Reply cut = model_.complete("abc", options);
  EXPECT_EQ(cut.text, whole.text.substr(0, whole.text.find(stop)));
  EXPECT_EQ(cut.finish, QUERN_ENDED);
}

TEST_F(Library, ACallbackMayStopThrowOrCallAgain) {
  const Reply stopped = model_.complete("abc", at_most(0), [](std::string_view, bool) { return false; });
  EXPECT_EQ(stopped.finish, QUERN_CANCELLED);
  EXPECT_EQ(stopped.reply_tokens, 1);
  EXPECT_THROW(model_.complete("abc", at_most(0), [](std::string_view, bool) -> bool { throw std::logic_error(""); }),
               std::logic_error);
  std::string inner;
  const Reply outer = model_.complete("abc", at_most(4), [&](std::string_view, bool) {
    inner = model_.complete("abc", at_most(4)).text;
    return true;
  });
  EXPECT_EQ(inner, outer.text);
}

TEST_F(Library, AThreadMayExitInsideACallback) {
  const auto talk = [](void* model) -> void* {
    static_cast<Model*>(model)->complete("a", at_most(50),
                                         [](std::string_view, bool) -> bool { pthread_exit(nullptr); });
    return model;
  };
  pthread_t thread = {};
  void* result = &thread;
  ASSERT_EQ(pthread_create(&thread, nullptr, talk, &model_), 0);
  pthread_join(thread, &result);
  EXPECT_EQ(result, nullptr);
  EXPECT_EQ(model_.complete("a", at_most(3)).reply_tokens, 3);
}

TEST_F(Library, TheHostsFloatModeChangesNoBitAndIsLeftAsItWas) {
  const std::vector<int32_t> tokens = model_.tokenize("the miller turns the stone");
  std::fesetround(FE_TOWARDZERO);
  const std::vector<float> logits = Model(path_, small()).logits(tokens);
  EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(logits, model_.logits(tokens));
}

TEST_F(Library, AForkedChildGetsAnErrorInsteadOfWaiting) {
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = ::testing::Value([&] { model_.complete("a", at_most(3)); }, fails_with("before a fork"));
    {
      const Model freed = std::move(model_);
    }
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Library, AnotherThreadCancels) {
  Cancel cancel;
  ReplyOptions options = at_most(0);
  options.cancel = cancel.get();
  const Reply reply = model_.complete("abc", options, [&](std::string_view, bool) {
    std::async(std::launch::async, [&] { cancel.raise(); }).wait();
    return true;
  });
  EXPECT_EQ(reply.finish, QUERN_CANCELLED);
  EXPECT_EQ(reply.reply_tokens, 1);
  EXPECT_EQ(model_.complete("abc", options).reply_tokens, 0);
  EXPECT_THAT([&] { model_.logits({1}, cancel.get()); }, fails_with("cancelled"));
}

TEST_F(Library, NamesEachFaultAndGoesOn) {
  EXPECT_THAT([&] { Model("absent.gguf").context_size(); }, fails_with("absent.gguf"));
  EXPECT_THAT([&] { model_.complete(std::string(300, 'a')); }, fails_with("context holds 200"));
  EXPECT_THAT([&] { model_.complete(""); }, fails_with("empty"));
  EXPECT_THAT([&] { model_.chat({{"wizard", "a"}}); }, fails_with("role"));
  EXPECT_THAT([&] { model_.logits({100'000}); }, fails_with("token 100000"));
  ReplyOptions options;
  options.top_p = 2;
  EXPECT_THAT([&] { model_.complete("a", options); }, fails_with("top"));
  EXPECT_EQ(message_of(quern_complete(nullptr, "a", nullptr, nullptr, nullptr, nullptr)), "model is NULL");
  EXPECT_EQ(model_.complete("a", at_most(2)).reply_tokens, 2);
}

TEST_F(Library, FollowsAGrammarOrASchema) {
  ReplyOptions options = at_most(50);
  options.grammar = R"(root ::= [0-9]{3} "!")";
  EXPECT_THAT(model_.complete("a", options).text, ::testing::MatchesRegex("[0-9]{3}!"));
  options.json_schema = R"({"enum": [17, 18]})";
  EXPECT_THAT([&] { model_.complete("a", options); }, fails_with("not both"));
  options.grammar = nullptr;
  options.template_variables = R"({"enable_thinking": false})";
  const Reply reply = model_.chat({{"user", "a"}}, options);
  EXPECT_THAT(reply.text, ::testing::MatchesRegex("\\s*1[78]\\s*"));

  // The grammar lets this model's reasoning run on, so only the budget leads to the answer.
  options.template_variables = nullptr;
  options.reasoning_budget = 2;
  options.max_tokens = 40;
  const char* thinking = R"([{"role": "user", "content": "a"}, {"role": "assistant", "reasoning_content": "b"}])";
  EXPECT_THAT(model_.chat_json(thinking, options).text, ::testing::MatchesRegex("1[78]"));
  options.reasoning_budget = -1;
  EXPECT_THAT([&] { model_.chat_json(thinking, options); }, fails_with("reasoning_budget"));
}

TEST_F(Library, AnErrorCarriesItsField) {
  const auto field_of = [&](const std::string& messages, const ReplyOptions& options) -> std::string {
    try {
      model_.chat_json(messages, options);
    } catch (const v4::Error& error) {
      return error.field();
    }
    return "(no error)";
  };
  const std::string good = R"([{"role": "user", "content": "a"}])";
  ReplyOptions options = at_most(1);
  EXPECT_EQ(field_of(good, options), "(no error)");
  EXPECT_EQ(field_of("[", options), "messages");
  EXPECT_EQ(field_of(R"([{"role": "user", "content": 5}])", options), "messages[0].content");
  options.tools = R"([{"function": {"name": "a b"}}])";
  EXPECT_EQ(field_of(good, options), "tools[0].function.name");
}

TEST_F(Library, EmbedsWithThePoolingThatIsNamed) {
  EXPECT_THAT([&] { model_.embed("abc"); }, fails_with("not an embedding model"));
  const std::vector<float> mean = model_.embed("abc", QUERN_POOLING_MEAN);
  EXPECT_NEAR(std::inner_product(mean.begin(), mean.end(), mean.begin(), 0.0), 1, 1e-5);
  EXPECT_NE(mean, model_.embed("abc", QUERN_POOLING_LAST));
  EXPECT_EQ(model_.embed("a", QUERN_POOLING_MEAN), model_.embed("a", QUERN_POOLING_LAST));
}

TEST_F(Library, EmbedsManyTextsAsEachAlone) {
  Model bert(tiny_bert(false), small());
  std::vector<float> expected;
  for (const char* text : {"abc", "a", "abcdefghijklmn"})
    std::ranges::copy(bert.embed(text), std::back_inserter(expected));
  const std::vector<std::string> texts = {"abc", "a", "abcdefghijklmnop"};
  EXPECT_THAT([&] { bert.embed_all(texts); },
              fails_with("texts[2]: the prompt has 18 tokens, but the context holds 16"));
  EmbedOptions options;
  options.truncate = 1;
  EXPECT_EQ(bert.embed_all(texts, options), expected);
  EXPECT_THAT(bert.embed_all({}), ::testing::IsEmpty());
  EXPECT_THAT([&] { bert.complete("abc"); }, fails_with("is an encoder"));
}

TEST_F(Library, ReranksWithAReranker) {
  Model reranker(tiny_bert(true), small());
  const std::vector<float> scores = reranker.rerank("ab", {"cd", "efg"});
  EXPECT_NE(scores[0], scores[1]);
  EXPECT_EQ(reranker.rerank("ab", {"efg"}), std::vector{scores[1]});
  EXPECT_THAT([&] { model_.rerank("ab", {"cd"}); }, fails_with("not a reranker"));
}

TEST_F(Library, EachReplyScalesTheAdapters) {
  const std::string adapter = tiny_adapter();
  const char* adapters = adapter.c_str();
  LoadOptions load = small();
  load.adapters = &adapters;
  load.adapter_count = 1;
  Model adapted(path_, load);
  ReplyOptions options = at_most(20);
  const std::string plain = model_.complete("abc", options).text;
  EXPECT_NE(adapted.complete("abc", options).text, plain);
  const float off = 0;
  options.adapter_scales = &off;
  EXPECT_EQ(adapted.complete("abc", options).text, plain);
}

TEST_F(Library, WritesAnImportanceMatrix) {
  const LoadOptions options = small();
  const std::string output = path_ + ".imatrix";
  const auto write = [&](const std::string& text) {
    return message_of(quern_write_imatrix(path_.c_str(), &options, text.c_str(), output.c_str()));
  };
  EXPECT_THAT(write("abc"), HasSubstr("fewer than one chunk of 200"));
  EXPECT_EQ(write(std::string(200, 'a')), "");
  EXPECT_GT(std::filesystem::file_size(output), 1000U);
}

TEST_F(Library, ADraftModelChangesNoText) {
  LoadOptions options = small();
  options.draft_model = path_.c_str();
  EXPECT_EQ(Model(path_, options).complete("abc", at_most(40)).text, model_.complete("abc", at_most(40)).text);
  options.draft_model = "absent.gguf";
  EXPECT_THAT([&] { Model(path_, options).context_size(); }, fails_with("the draft model"));
}

TEST_F(Library, ACallerThatFallsFarBehindGetsTheSameReply) {
  LoadOptions large = small();
  large.context = 1400;
  large.sequences = 1;
  Model model(path_, large);
  std::string inner;
  // With one sequence, the inner call runs only once the outer has been paused or has ended.
  const Reply outer = model.complete("abc", at_most(1300), [&](std::string_view, bool) {
    if (inner.empty()) inner = model.complete("abc", at_most(1300)).text;
    return true;
  });
  EXPECT_EQ(outer.reply_tokens, 1300);
  EXPECT_EQ(outer.text, inner);
}

TEST_F(Library, TakesOptionsFromOlderAndNewerHeaders) {
  struct {
    quern_load_options known;
    int64_t later;
  } options = {{.context = 64, .threads = -1, .cpu_only = 1}, 0};
  quern_model* model = nullptr;
  const auto load = [&](size_t size) {
    options.known.size = size;
    quern_free(model);
    return message_of(quern_load(path_.c_str(), &options.known, &model));
  };
  EXPECT_THAT(load(0), HasSubstr("size"));
  EXPECT_EQ(load(offsetof(quern_load_options, threads)), "");
  EXPECT_EQ(quern_context_size(model), 64);
  options.known.threads = 1;
  EXPECT_EQ(load(sizeof options), "");
  options.later = 1;
  EXPECT_THAT(load(sizeof options), HasSubstr("does not have"));
  EXPECT_EQ(model, nullptr);
}

}  // namespace
}  // namespace quern::test
