#include <cmath>

#include "tokenizer/vocabularies.h"

namespace quern::test {
namespace {

constexpr Token kBos = 256;
constexpr Token kEos = 257;

VocabularyBuilder chat_vocabulary() {
  return VocabularyBuilder("gpt2")
      .add({"<s>", "</s>", "<|im_end|>", "<x>", "<x>y"}, kControl)
      .add({"</think>", "  ", "Oslo"}, kUserDefined)
      .add({"[PAD1]"}, kUnused)
      .merge({"a b"})
      .set("bos_token_id", kBos)
      .set("eos_token_id", kEos);
}

TEST(SpecialTokens, ControlTokensNeedPermission) {
  const Tokenizer tokenizer = chat_vocabulary().build();
  EXPECT_THAT(pieces(tokenizer, "<x></think>"), ElementsAre("<x>", "</think>"));
  EXPECT_THAT(pieces(tokenizer, "<x></think>", {.parse_special = false}), ElementsAre("<", "x", ">", "</think>"));
}

TEST(SpecialTokens, TheLongestThatIsAllowedWins) {
  const Tokenizer tokenizer = chat_vocabulary().build();
  EXPECT_THAT(pieces(tokenizer, "<<x>y<x"), ElementsAre("<", "<x>y", "<", "x"));
  EXPECT_THAT(pieces(tokenizer, MarkedText{"<x>y", {{3, 4}}}), ElementsAre("<x>", "y"));
}

TEST(SpecialTokens, AnyOverlapWithALiteralRangeMakesAMarkerOrdinary) {
  const Tokenizer tokenizer = chat_vocabulary().build();
  for (const std::string marker : {"<|im_end|>", "</think>"}) {
    const std::string text = "ab" + marker + "ab";
    for (size_t begin = 0; begin < text.size(); ++begin) {
      for (size_t end = begin + 1; end <= text.size(); ++end) {
        const bool overlaps = end > 2 && begin < 2 + marker.size();
        const auto tokens = tokenizer.encode(MarkedText{text, {{begin, end}}});
        EXPECT_EQ(tokens.size(), 2 + (overlaps ? marker.size() : 1)) << begin << " to " << end;
        EXPECT_EQ(tokenizer.decode(tokens, true), text);
      }
    }
  }
}

TEST(SpecialTokens, AddedWordsAndSpacesCountInLiteralRanges) {
  EXPECT_THAT(pieces(chat_vocabulary().build(), MarkedText{"  Oslo", {{1, 6}}}), ElementsAre("  ", "Oslo"));

  auto gemma = VocabularyBuilder("gemma4").add({"<bos>"}, kControl);
  const Tokenizer tokenizer = gemma.add({"<blockquote>", "</b>", "▁▁", "<x|>"}, kUserDefined).build();
  EXPECT_THAT(pieces(tokenizer, MarkedText{"</b>  <x|>", {{0, 10}}}),
              ElementsAre("<bos>", "</b>", "  ", "<", "x", "|", ">"));
}

TEST(SpecialTokens, MergesCannotSpellOne) {
  for (const char* model : {"llama", "gemma4"}) {
    auto builder = VocabularyBuilder(model).add({"<bos>", "<x>"}, kControl).add({"<", "x", ">", "<x"});
    const Tokenizer tokenizer = builder.set("merges", Texts{"< x", "<x >"}).set("add_space_prefix", false).build();
    EXPECT_THAT(pieces(tokenizer, MarkedText{"<x>", {{0, 3}}}, {.add_special = false}), ElementsAre("<x", ">"));
  }
}

TEST(SpecialTokens, BosAndEosAreAddedOnce) {
  EXPECT_FALSE(chat_vocabulary().build().adds_bos());
  EXPECT_TRUE(chat_vocabulary().set("pre", "llama-bpe").build().adds_bos());

  const Tokenizer tokenizer = chat_vocabulary().set("add_bos_token", true).set("add_eos_token", true).build();
  EXPECT_THAT(tokenizer.encode("a"), ElementsAre(kBos, 'a', kEos));
  EXPECT_THAT(tokenizer.encode("<s>a</s>"), ElementsAre(kBos, 'a', kEos));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre(kBos, kEos));
  EXPECT_THAT(tokenizer.encode("a", {.add_special = false}), ElementsAre('a'));
  EXPECT_THAT(tokenizer.encode(MarkedText{"<s>", {{0, 3}}}), ElementsAre(kBos, '<', 's', '>', kEos));
}

TEST(Vocabulary, GivesPiecesAndFindsThem) {
  const Tokenizer tokenizer = chat_vocabulary().build();
  EXPECT_EQ(tokenizer.size(), 266);
  for (int byte = 0; byte < 256; ++byte) EXPECT_EQ(tokenizer.piece(byte), std::string(1, static_cast<char>(byte)));
  for (Token token = 0; token < tokenizer.size(); ++token)
    EXPECT_EQ(tokenizer.find(tokenizer.piece(token, true)), token);
  EXPECT_EQ(tokenizer.find("absent"), std::nullopt);
  EXPECT_EQ(tokenizer.decode(std::vector{kBos, *tokenizer.find("</think>"), *tokenizer.find("[PAD1]"), -1, 266}),
            "</think>");
}

TEST(Vocabulary, KnowsEveryTokenThatEndsGeneration) {
  auto builder = chat_vocabulary().add({"<turn|>"}).set("eot_token_id", 259).set("eom_token_id", int32_t{'\n'});
  const Tokenizer tokenizer = builder.build();
  Texts endings;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) endings.emplace_back(tokenizer.piece(token, true));
  }
  EXPECT_THAT(endings, ElementsAre("\n", "</s>", "<|im_end|>", "<x>", "<turn|>"));
  EXPECT_TRUE(tokenizer.is_control(*tokenizer.find("<turn|>")));
  EXPECT_FALSE(tokenizer.is_control('\n'));
}

bool ends_generation(const VocabularyBuilder& builder, std::string_view text) {
  const Tokenizer tokenizer = builder.build();
  return tokenizer.ends_generation(tokenizer.find(text).value());
}

TEST(Vocabulary, KnowsEndingsThatTheFileDoesNotName) {
  for (const char* text : {"<|end|>", "</s>", "[EOT]", "<|file_sep|>", "<|fim_pad|>"}) {
    for (const TokenType type : {kNormal, kControl, kUserDefined}) {
      EXPECT_TRUE(ends_generation(VocabularyBuilder("gpt2").add({text}, type), text)) << text << type;
    }
  }
  const auto harmony = VocabularyBuilder("gpt2").add({"<|end|>", "<|return|>", "<|call|>"}, kControl);
  EXPECT_FALSE(ends_generation(harmony, "<|end|>"));
  EXPECT_TRUE(ends_generation(harmony, "<|return|>") && ends_generation(harmony, "<|call|>"));
  EXPECT_FALSE(ends_generation(
      VocabularyBuilder("llama").add({"<eos>", "<blockquote>", "</s>"}, kUserDefined).set("eos_token_id", 256),
      "</s>"));
  EXPECT_THAT(pieces(VocabularyBuilder("gpt2").add({"</s>"}).build(), "</s>"), ElementsAre("<", "/", "s", ">"));
}

TEST(Vocabulary, TellsTheEndOfAMessageFromTheEndOfAReply) {
  const auto with = [](const Texts& markers) { return VocabularyBuilder("gpt2").add(markers, kControl); };
  EXPECT_FALSE(ends_generation(with({"<|end|>", "<|return|>", "<|call|>"}).set("eot_token_id", 256), "<|end|>"));

  const auto muse = with({"<|eom|>", "<|eot|>", "<|start|>", "<|message|>"}).set("eom_token_id", 256);
  EXPECT_FALSE(ends_generation(muse, "<|eom|>"));
  EXPECT_TRUE(ends_generation(muse, "<|eot|>"));
  EXPECT_TRUE(ends_generation(with({"<|eom|>", "<|eot|>", "<|header_start|>"}), "<|eom|>"));  // Llama 4

  const auto glm = with({"<|user|>", "<|observation|>"});
  EXPECT_TRUE(ends_generation(glm, "<|user|>") && ends_generation(glm, "<|observation|>"));
  EXPECT_FALSE(ends_generation(with({"<|user|>", "<|end|>"}), "<|user|>"));  // Phi-3
  EXPECT_TRUE(ends_generation(with({"\u3008|EOS|\u3009", "</assistant>"}), "</assistant>"));
  EXPECT_FALSE(ends_generation(with({"</assistant>"}), "</assistant>"));
  EXPECT_TRUE(ends_generation(with({"[e~["}), "[e~["));
}

TEST(SpecialTokens, Phi3sSwallowTheSpacesAfterThem) {
  auto builder = VocabularyBuilder("llama").add({"<|user|>", "<|endoftext|>"}, kControl).set("add_space_prefix", false);
  const auto decoded = [&](const char* key, const char* value) {
    gguf::Metadata metadata = builder.metadata();
    metadata.set(key, value);
    const Tokenizer tokenizer(metadata);
    return tokenizer.decode(tokenizer.encode(" <|user|>\n a<|endoftext|>\nb"), true);
  };
  EXPECT_EQ(decoded("general.architecture", "phi3"), " <|user|>a<|endoftext|>\nb");
  EXPECT_EQ(decoded("general.name", "My Phi-3 as Llama"), " <|user|>a<|endoftext|>\nb");
  EXPECT_EQ(decoded("general.name", "Zephyr"), " <|user|>\n a<|endoftext|>\nb");
  builder.set("rstrip_token_ids", std::vector<int32_t>());
  EXPECT_EQ(decoded("general.architecture", "phi3"), " <|user|>\n a<|endoftext|>\nb");
}

TEST(Vocabulary, TakesTheTokensThatKeysName) {
  const auto builder = VocabularyBuilder("gpt2").add({"<a>"});
  for (const char* key : {"fim_pad_token_id", "fim_rep_token_id", "fim_sep_token_id"}) {
    EXPECT_TRUE(ends_generation(VocabularyBuilder(builder).set(key, 256), "<a>")) << key;
  }
  EXPECT_TRUE(ends_generation(VocabularyBuilder(builder).set("eos_token_ids", std::vector{7, 256}), "<a>"));
  for (const char* key : {"fim_pre_token_id", "fim_suf_token_id", "fim_mid_token_id"}) {
    const Tokenizer tokenizer = VocabularyBuilder(builder).set(key, 256).build();
    EXPECT_THAT(tokenizer.encode("<a>"), ElementsAre(256)) << key;
    EXPECT_FALSE(tokenizer.ends_generation(256)) << key;
  }
  const Tokenizer tokenizer = VocabularyBuilder(builder).set("suppress_tokens", std::vector{7, 256, 257}).build();
  EXPECT_THAT(tokenizer.suppressed(), ElementsAre(7, 256));
}

TEST(SpecialTokens, AMarkerThatATemplateWritesIsOneTokenWhateverItsType) {
  auto builder = VocabularyBuilder("llama").add({"<start_of_turn>", "[INST]", "[i]"}).set("add_space_prefix", false);
  const Tokenizer tokenizer = builder.build();
  EXPECT_THAT(tokenizer.encode_chat({"<start_of_turn>[INST][i]"}), ElementsAre(256, 257, '[', 'i', ']'));
  EXPECT_EQ(tokenizer.encode_chat({"[INST]", {{0, 6}}}).size(), 6U);
  EXPECT_EQ(tokenizer.encode("[INST]").size(), 6U);

  gguf::Metadata metadata = builder.metadata();
  metadata.set("tokenizer.chat_template", "{{ '[INST]' }}");
  EXPECT_THAT(Tokenizer(metadata).encode("[INST]"), ElementsAre(257));
}

TEST(SpecialTokens, AChatHasExactlyOneBosIfTheModelWantsIt) {
  const Tokenizer tokenizer = chat_vocabulary().set("add_bos_token", true).set("add_eos_token", true).build();
  EXPECT_THAT(tokenizer.encode_chat({"a"}), ElementsAre(kBos, 'a'));
  EXPECT_THAT(tokenizer.encode_chat({"<s>a"}), ElementsAre(kBos, 'a'));
  EXPECT_THAT(tokenizer.encode_chat({"\n<s>a"}), ElementsAre('\n', kBos, 'a'));
  EXPECT_THAT(chat_vocabulary().build().encode_chat({"a"}), ElementsAre('a'));
}

std::string error_with(const std::string& key, gguf::Value value, const std::string& model = "gpt2") {
  return error_of([&] { VocabularyBuilder(model).set(key, std::move(value)).build(); });
}

TEST(Vocabulary, NamesWhatIsUnsupportedOrMissing) {
  EXPECT_THAT(error_with("model", "rwkv"), HasSubstr("\"rwkv\" (tokenizer.ggml.model) is not supported"));
  EXPECT_THAT(error_with("pre", "novel"), HasSubstr("\"novel\" (tokenizer.ggml.pre) is not supported"));
  EXPECT_THAT(error_with("add_bos_token", true), HasSubstr("bos_token_id is missing"));
  for (const std::string key : {"tokenizer.ggml.model", "tokenizer.ggml.tokens", "tokenizer.ggml.merges"}) {
    gguf::Metadata metadata = VocabularyBuilder("gpt2").metadata();
    metadata.erase(key);
    EXPECT_THAT(error_of([&] { return Tokenizer(metadata); }), HasSubstr(key + " is missing"));
  }
}

TEST(Vocabulary, NamesAKeyThatNothingReads) {
  for (const std::string key : {"normalizer.lowercase", "remove_extra_whitespaces", "never_heard_of"}) {
    EXPECT_THAT(error_with(key, true), HasSubstr("key tokenizer.ggml." + key + " is true"));
    EXPECT_EQ(error_with(key, false), "(no error)");
  }
  EXPECT_EQ(error_with("clean_spaces", true), "(no error)");
  EXPECT_EQ(error_with("mask_token_id", 5), "(no error)");
}

TEST(Vocabulary, RejectsInconsistentKeys) {
  EXPECT_THAT(error_with("eos_token_id", 256), HasSubstr("eos_token_id is 256, but the vocabulary has 256 tokens"));
  EXPECT_THAT(error_with("bos_token_id", -2), HasSubstr("bos_token_id is -2"));
  EXPECT_THAT(error_with("token_type", std::vector{1, 1}), HasSubstr("2 entries for 256 tokens"));
  EXPECT_THAT(error_with("token_type", std::vector(256, 9)), HasSubstr("unknown type 9"));
  EXPECT_THAT(error_with("token_type", std::vector(256, 6)), HasSubstr("form <0x41>"));
  EXPECT_THAT(error_with("scores", std::vector{1.0F}, "llama"), HasSubstr("1 entries for 256 tokens"));
  EXPECT_THAT(error_with("scores", std::vector(256, NAN), "llama"), HasSubstr("not a number"));
  EXPECT_THAT(error_with("merges", Texts{"ab"}), HasSubstr("is not two tokens"));
  EXPECT_THAT(error_with("merges", Texts{"ab c"}), HasSubstr("\"ab c\", needs a token"));
  EXPECT_THAT(error_with("merges", Texts{"a b"}), HasSubstr("\"a b\", makes a token"));
}

TEST(Vocabulary, RejectsMissingByteTokens) {
  VocabularyBuilder bytes("gpt2");
  bytes.tokens['e'] = "ee";
  EXPECT_THAT(error_of([&] { bytes.build(); }), HasSubstr("no token for the byte 0x65"));

  VocabularyBuilder characters("llama");
  characters.tokens[0xC3] = "<0x00>";
  EXPECT_THAT(error_of([&] { characters.build(); }), HasSubstr("lacks the byte token <0xC3>"));
}

}  // namespace
}  // namespace quern::test
