#include <algorithm>
#include <random>
#include <thread>

#include "text/tokenizer/nfc.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/word_splitter.h"
#include "tokenizer/vocabularies.h"

namespace quern::test {
namespace {

TEST(ByteLevel, MergesByRankAndLeftmostOnATie) {
  const Tokenizer tokenizer = VocabularyBuilder("gpt2").merge({"b c", "a b", "a a", "Ġ a"}).build();
  EXPECT_THAT(pieces(tokenizer, "abc"), ElementsAre("a", "bc"));
  EXPECT_THAT(pieces(tokenizer, "aaa"), ElementsAre("aa", "a"));
  EXPECT_THAT(pieces(tokenizer, "ab a"), ElementsAre("ab", " a"));
  EXPECT_THAT(pieces(tokenizer, ""), ElementsAre());
}

TEST(ByteLevel, OnlySomeFamiliesTakeAWordWhole) {
  auto builder = VocabularyBuilder("gpt2").add({"abc"});
  EXPECT_THAT(pieces(builder.set("pre", "lfm2").build(), "abc"), ElementsAre("abc"));
  for (const char* pre : {"glm4", "glm5", "pixtral", "kimi-k2", "gpt-4o", "smaug-bpe"}) {
    EXPECT_THAT(pieces(builder.set("pre", pre).build(), "abc"), ElementsAre("abc")) << pre;
  }
  for (const char* pre : {"qwen2", "laguna", "dbrx", "minimax-m2"}) {
    EXPECT_THAT(pieces(builder.set("pre", pre).build(), "abc"), ElementsAre("a", "b", "c")) << pre;
  }
  EXPECT_THAT(pieces(builder.set("pre", "qwen2").set("ignore_merges", true).build(), "abc"), ElementsAre("abc"));
  EXPECT_THAT(pieces(builder.set("pre", "tekken").set("ignore_merges", false).build(), "abc"),
              ElementsAre("a", "b", "c"));
}

TEST(LongestWord, IsWhatTheTokenizerItselfMergesAsAWhole) {
  EXPECT_EQ(VocabularyBuilder("gpt2").set("pre", "qwen2").build().longest_word("12345678 abcd."), 5U);
  EXPECT_EQ(VocabularyBuilder("gpt2").set("pre", "superbpe").build().longest_word("by the way 1"), 11U);
  const Tokenizer crossing = VocabularyBuilder("llama").add({"a", ".", "a.", ".a"}).build();
  EXPECT_EQ(crossing.longest_word("a.a.a.a."), 8U);
}

TEST(ByteLevel, InfersAnAbsentPreTokenizer) {
  auto builder = VocabularyBuilder("gpt2").merge({"1 1", "11 11"});
  EXPECT_THAT(pieces(builder.build(), "1111"), ElementsAre("1111"));

  gguf::Metadata qwen = builder.metadata();
  qwen.set("general.architecture", "qwen3");
  EXPECT_THAT(pieces(Tokenizer(qwen), "1111"), ElementsAre("1", "1", "1", "1"));

  builder.add({"<|begin_of_text|>"}, kControl).set("pre", "default");
  EXPECT_THAT(pieces(builder.build(), "1111"), ElementsAre("11", "1", "1"));
}

TEST(ByteLevel, InfersAPreTokenizerFromTheTokens) {
  const auto pattern_of = [](const Texts& tokens, const char* pre) {
    const gguf::Metadata metadata = VocabularyBuilder("gpt2").add(tokens).set("pre", pre).metadata();
    return tokenizer::find_pre_tokenizer(metadata, {metadata, tokenizer::Spelling::kByteLevel}).steps;
  };
  EXPECT_EQ(pattern_of({"00"}, "default"), pattern_of({}, "gpt-2"));
  EXPECT_EQ(pattern_of({}, "default"), pattern_of({}, "smollm"));
  EXPECT_EQ(pattern_of({".Ċ", "00"}, "default"), pattern_of({}, "llama-bpe"));
  EXPECT_EQ(pattern_of({".Ċ"}, "default"), pattern_of({}, "qwen2"));
  EXPECT_EQ(pattern_of({".Ċ", "[INST]"}, "default"), pattern_of({}, "tekken"));
}

TEST(AnyModel, NormalizesIfTheFileSaysSo) {
  for (const char* model : {"gpt2", "llama"}) {
    const Tokenizer tokenizer = VocabularyBuilder(model).set("normalizer.nfc", true).build();
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("e\u0301\xFF\u0301e\u0301")), "é\xFF\u0301é");
  }
  const Tokenizer qwen = VocabularyBuilder("gpt2").set("pre", "qwen2").set("normalizer.nfc", false).build();
  EXPECT_EQ(qwen.decode(qwen.encode("e\u0301")), "e\u0301");
}

TEST(AnyModel, PutsSpacesWhereTheFileSays) {
  auto builder = VocabularyBuilder("llama").add({"</s>"}, kControl).add({"▁a", "▁", "a"});
  const auto with = [&](const char* scheme, std::string_view text) {
    return pieces(builder.set("metaspace.prepend_scheme", scheme).build(), text);
  };
  EXPECT_THAT(with("always", "a</s>a</s> a"), ElementsAre(" a", "</s>", " a", "</s>", " a"));
  EXPECT_THAT(with("first", "a</s>a</s> a"), ElementsAre(" a", "</s>", "a", "</s>", " a"));
  EXPECT_THAT(with("first", " a"), ElementsAre(" a"));
  EXPECT_THAT(with("never", "a"), ElementsAre("a"));
  EXPECT_THAT(error_of([&] { with("often", "a"); }), HasSubstr("prepend_scheme is \"often\""));

  auto bytes = VocabularyBuilder("gpt2").set("add_space_prefix", true);
  EXPECT_THAT(pieces(bytes.set("pre", "gpt-2").build(), "a"), ElementsAre(" ", "a"));
  EXPECT_THAT(pieces(bytes.set("pre", "tekken").build(), "a"), ElementsAre("a"));
}

TEST(ByteLevel, KimiRanksByIdWhateverTheMerges) {
  EXPECT_THAT(pieces(VocabularyBuilder("gpt2").add({"bc"}).merge({"a b"}).set("pre", "kimi-k2").build(), "abc"),
              ElementsAre("a", "bc"));
  gguf::Metadata metadata = VocabularyBuilder("gpt2").add({"bc", "ab", "bcd"}).set("pre", "kimi-k2").metadata();
  metadata.erase("tokenizer.ggml.merges");
  EXPECT_THAT(pieces(Tokenizer(metadata), "abcd"), ElementsAre("a", "bcd"));
}

TEST(SentencePiece, PutsASpaceBeforeTheTextAndAfterSpecialTokens) {
  auto builder = VocabularyBuilder("llama").add({"<s>", "</s>"}, kControl).add({"▁a", "▁", "a"});
  const Tokenizer tokenizer = builder.build();
  EXPECT_THAT(pieces(tokenizer, "a</s>aé"), ElementsAre("<s>", " a", "</s>", " a", "\xC3", "\xA9"));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(" a</s>a"), true), "<s> a</s>a");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a a")), "a a");
  EXPECT_THAT(pieces(builder.set("add_space_prefix", false).build(), "a"), ElementsAre("<s>", "a"));
}

TEST(SentencePiece, ScoresDecideAndTheLeftmostWinsATie) {
  auto builder = VocabularyBuilder("llama").add({"a", "b", "c", "bc", "ab"}).set("add_space_prefix", false);
  std::vector<float> scores(builder.tokens.size(), 0.0F);
  scores.back() = -0.0F;
  EXPECT_THAT(pieces(builder.set("scores", scores).build(), "abc"), ElementsAre("ab", "c"));
  scores[scores.size() - 2] = 0.5F;
  EXPECT_THAT(pieces(builder.set("scores", scores).build(), "abc"), ElementsAre("a", "bc"));
}

TEST(Gemma4, TakesRunsOfNewlinesWholeAndAlwaysAddsBos) {
  auto builder = VocabularyBuilder("gemma4").add({"<bos>"}, kControl).add({"a", "▁", "\n", "\n\n\n"});
  const Tokenizer tokenizer = builder.merge({"a \n", "  a"}).set("add_bos_token", false).build();
  EXPECT_THAT(pieces(tokenizer, "a\n\n\n a\n\n"), ElementsAre("<bos>", "a", "\n\n\n", " a", "\n", "\n"));
}

Texts words(std::string_view name, std::string_view text) {
  const tokenizer::WordSplitter splitter(tokenizer::pre_tokenizer_named(name)->steps, false);
  Texts found;
  tokenizer::WordSplitter::Scanner(splitter).split(text, [&](std::string_view word) { found.emplace_back(word); });
  return found;
}

TEST(PreTokenizers, EachNameHasOneMeaning) {
  for (const tokenizer::PreTokenizer& pre : tokenizer::pre_tokenizers()) {
    for (const std::string_view name : pre.names) EXPECT_EQ(tokenizer::pre_tokenizer_named(name), &pre) << name;
    EXPECT_TRUE(!pre.ascii || pre.steps.size() == 1) << pre.names[0];
  }
}

TEST(PreTokenizers, EachStepCutsWhatTheLastHasLeft) {
  EXPECT_THAT(words("deepseek-v3", "a  1234中文x\xFF."), ElementsAre("a", "  ", "123", "4", "中文", "x", "\xFF", "."));
  EXPECT_THAT(words("laguna", "a;\r\n\n b \nc"), ElementsAre("a", ";", "\r\n\n", " b", " ", "\n", "c"));
  EXPECT_THAT(words("tiny_aya", "1234567 1234a"), ElementsAre("1", "234", "567", " ", "123", "4", "a"));
  EXPECT_THAT(words("superbpe", "by the way ١٢٣٤"), ElementsAre("by the way ", "١", "٢٣٤"));
}

// Most of the original patterns take quadratic time on one of these, or stack for each character.
TEST(PreTokenizers, SplitVeryLongRuns) {
  const auto repeated = [](std::string_view unit, std::string_view end) {
    std::string text;
    for (int i = 0; i < 300'000; ++i) text += unit;
    return text.append(end);
  };
  EXPECT_EQ(words("deepseek-llm", repeated(" ", "1")).size(), 2U);
  EXPECT_EQ(words("jais-2", repeated(" ", " a")).size(), 300'000U / 512 + 4 + 1);
  EXPECT_EQ(words("tiny_aya", repeated("1", "a")).size(), 100'001U);
  EXPECT_EQ(words("tekken-num3", repeated("1", "1")).size(), 100'001U);
  EXPECT_EQ(words("laguna", repeated("\r\n", "a")).size(), 2U);
  EXPECT_EQ(words("exaone-moe", repeated("a ", "1")).size(), 3U);
}

TEST(ByteLevel, NemotronsEmbedderDropsAJoinerAfterABracket) {
  const Tokenizer tokenizer = VocabularyBuilder("gpt2").set("pre", "nemotron-3.5-embed").build();
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("[\u200CA<\u200C\u200Cb\u200C")), "[A<\u200Cb\u200C");
}

TEST(Characters, SomePreTokenizersOfTheModelGpt2MergeThem) {
  auto builder = VocabularyBuilder("gemma4").add({"a", "▁", "\n", "1", "é"}).merge({"a ▁", "▁ a", "1 1"});
  builder.set("model", "gpt2").set("token_type", std::vector<int32_t>(builder.tokens.size(), kNormal));
  const auto with = [&](const char* pre, std::string_view text) {
    return pieces(builder.set("pre", pre).build(), text);
  };
  EXPECT_THAT(with("sarvam-moe", "a aéÉ"), ElementsAre("a ", "a", "é", "\xC3", "\x89"));
  EXPECT_THAT(with("mmbert", "a a\na"), ElementsAre(" a", " a", "\n", " a"));
  EXPECT_THAT(with("soprano", "A\t\nÉ11"), ElementsAre("a", " ", "é", "1", "1"));
}

std::string random_text(std::mt19937& random, size_t length, const Texts& alphabet) {
  std::string text;
  for (size_t i = 0; i < length; ++i) text += alphabet[random() % alphabet.size()];
  return text;
}

Texts merge_naively(const std::string& word, const Texts& merges) {
  Texts parts;
  for (const char c : word) parts.emplace_back(1, c);
  for (size_t rank = 0; rank < merges.size();) {
    const auto is_rule = [&](std::string left, auto& right) { return left.append(" ").append(right) == merges[rank]; };
    const auto pair = std::ranges::adjacent_find(parts, is_rule);
    if (pair == parts.end()) {
      ++rank;
    } else {
      *pair += pair[1];
      parts.erase(pair + 1);
      rank = 0;
    }
  }
  return parts;
}

TEST(Merging, AgreesWithTheDefinitionAtEveryLength) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    Texts known = {"a", "b", "c"};
    Texts merges;
    while (merges.size() < 25) {
      const std::string left = known[random() % known.size()];
      const std::string right = known[random() % known.size()];
      if (left.size() + right.size() > 5) continue;
      merges.push_back(fmt::format("{} {}", left, right));
      known.push_back(left + right);
    }
    std::shuffle(merges.begin(), merges.end(), random);  // a merge may now enable one of lower rank
    const Tokenizer tokenizer = VocabularyBuilder("gpt2").merge(merges).build();
    for (size_t length = 1; length < 120; length += 3) {
      const std::string word = random_text(random, length, {"a", "b", "c"});
      ASSERT_EQ(pieces(tokenizer, word), merge_naively(word, merges)) << word;
    }
  }
}

TEST(AsciiWords, AgreeWithEveryPattern) {
  std::mt19937 random(4);
  Texts scraps = {"é", "É", "中", "\u0301", "\u00A0", "٧", "ſ", "—", "'s", "'LL", "'", "\n", "/", "lengthier", "1234"};
  for (const char* common : {" ", "a", "A", "1", ".", "\t", "\r\n", "         "})
    scraps.insert(scraps.end(), 5, common);
  Texts all_scraps = scraps;
  for (int c = 0; c < 128; ++c) all_scraps.emplace_back(1, static_cast<char>(c));
  const std::string text = random_text(random, 20'000, scraps) + random_text(random, 20'000, all_scraps);

  std::vector<std::string> checked;
  for (const tokenizer::PreTokenizer& pre : tokenizer::pre_tokenizers()) {
    if (!pre.ascii || std::ranges::count(checked, pre.steps[0].pattern) > 0) continue;
    checked.push_back(pre.steps[0].pattern);
    const tokenizer::WordSplitter splitter(pre.steps, true);
    tokenizer::WordSplitter::Scanner scanner(splitter);
    size_t decided = 0;
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(first_char(rest).length)) {
      const std::string_view part = rest.substr(0, valid_utf8_length(rest.substr(0, 4 + random() % 24)));
      const size_t end = tokenizer::AsciiWords(*pre.ascii, part).word_end(0);
      if (end == tokenizer::AsciiWords::kUndecided) continue;
      ASSERT_EQ(end, scanner.word_length(part)) << pre.names[0] << ": " << ::testing::PrintToString(part);
      ++decided;
    }
    EXPECT_GT(decided, text.size() / 2);
  }
}

std::vector<Tokenizer> one_of_each() {
  std::vector<Tokenizer> all;
  for (const char* pre : {"gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "tekken", "kimi-k2", "laguna"}) {
    all.push_back(VocabularyBuilder("gpt2").merge({"a a", "Ġ a", "ä ¸", "Ġ Ġ"}).set("pre", pre).build());
  }
  for (const char* model : {"llama", "gemma4"}) {
    auto builder = VocabularyBuilder(model).add({"<bos>"}, kControl).add({"a", "▁", "中"});
    all.push_back(builder.merge({"a a", "▁ a", "中 中"}).build());
  }
  return all;
}

TEST(AnyModel, KeepsInvalidUtf8) {
  std::mt19937 random(2);
  const Texts scraps = {"a", " ", "\n", "中", "\xE4", "\xB8", "\xFF", "\xC0\x80", "\xED\xA0\x80", "\xF0\x9F", {'\0'}};
  for (const Tokenizer& tokenizer : one_of_each()) {
    for (size_t length = 0; length < 200; ++length) {
      const std::string text = random_text(random, length, scraps);
      ASSERT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
    }
  }
}

TEST(AnyModel, EncodesVeryLongWords) {
  for (const Tokenizer& tokenizer : one_of_each()) {
    for (const char* character : {"a", "A", " ", "\n", "\xFF"}) {
      const std::string text(200'000, *character);
      ASSERT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << character;
    }
  }
}

TEST(AnyModel, ServesManyThreads) {
  std::mt19937 random(3);
  const std::string text = random_text(random, 20'000, {"a", "aa", " ", "中", ".", "1"});
  for (const Tokenizer& tokenizer : one_of_each()) {
    std::vector<std::vector<Token>> results(4);
    std::vector<std::thread> threads;
    threads.reserve(results.size());
    for (auto& result : results) threads.emplace_back([&] { result = tokenizer.encode(text); });
    for (std::thread& thread : threads) thread.join();
    EXPECT_EQ(std::ranges::count(results, tokenizer.encode(text)), 4);
  }
}

TEST(Nfc, ComposesAndOrdersMarks) {
  EXPECT_EQ(tokenizer::to_nfc("\u0301e\u0301 \u212B \u1112\u1161\u11AB \uAC00\u11A8"),
            "\u0301\u00E9 \u00C5 \uD55C \uAC01");

  std::string mixed = "x";
  std::string below;
  std::string above;
  for (int i = 0; i < 100'000; ++i) {
    mixed += "\u0301\u0323";
    below += "\u0323";
    above += "\u0301";
  }
  EXPECT_TRUE(tokenizer::to_nfc(mixed) == "x" + below + above);
}

}  // namespace
}  // namespace quern::test
