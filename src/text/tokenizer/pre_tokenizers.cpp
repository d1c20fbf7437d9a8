#include "text/tokenizer/pre_tokenizers.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"

namespace quern::tokenizer {
namespace {

// The patterns repeat only single characters, never groups, so matching a long word takes no more stack than a short
// one. WordSplitter gives \s and \p{Han} the meaning they have in the original tokenizers.

constexpr std::string_view kContraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr std::string_view kLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr std::string_view kSpaces = R"([\s]*[\r\n]+|[\s]+(?![^\s])|[\s]+)";

constexpr std::string_view kGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|[\s]+(?![^\s])|[\s]+)";

// The original cuts out each digit and then applies GPT-2's pattern, to which a digit looks like the end of the text.
constexpr std::string_view kSmolLm =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|[\s]+(?![^\s\p{N}])|[\s]+)";

// Llama 3's pattern and Qwen's variations on it.
PreTokenizer like_llama3(std::string_view letters, uint8_t max_digits) {
  return {fmt::format(R"({0}|{1}[{2}]+|\p{{N}}{{1,{3}}}| ?[^\s{2}\p{{N}}]+[\r\n]*|{4})", kContraction, kLead, letters,
                      max_digits, kSpaces),
          {.max_digits = max_digits}};
}

PreTokenizer with_nfc(PreTokenizer pre) {
  pre.nfc = true;
  return pre;
}

PreTokenizer with_whole_words(PreTokenizer pre) {
  pre.whole_words = true;
  return pre;
}

PreTokenizer with_whole_words_and_bos(PreTokenizer pre) {
  pre.whole_words = pre.adds_bos = true;
  return pre;
}

// Words that end where lower case turns to upper.
std::string cased_words(std::string_view upper, std::string_view lower, std::string_view ending) {
  return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", kLead, upper, lower, ending);
}

std::string tekken_pattern() {
  const std::string words = cased_words(R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", "");
  return words + R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|)" + std::string(kSpaces);
}

std::string kimi_pattern() {
  // Tekken's classes less Han. PCRE2 cannot subtract classes, so these list what is left out.
  const std::string words =
      cased_words(R"([^\p{Han}\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}])", R"([^\p{Han}\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}])",
                  std::string(kContraction) + "?");
  return R"(\p{Han}+|)" + words + R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)" + std::string(kSpaces);
}

// The original cuts around each run of line feeds and then applies Qwen's pattern.
PreTokenizer laguna() {
  return {fmt::format(R"({}|{}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+\r*|\n+|[\h]*\r+|[\h]+(?![^\s])|[\h]+)",
                      kContraction, kLead),
          {.max_digits = 1, .lines_apart = true}};
}

// Files from before the key existed, and some converters since, name no pre-tokenizer. It is then inferred from the
// family or the special tokens, or else from the vocabulary, since no token spans a place where the pattern splits.
std::string_view likely_name(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const std::string_view family = metadata.text("general.architecture").value_or("");
  const auto has = [&](std::string_view text) { return vocabulary.find(text) != kNoToken; };
  if (family.starts_with("qwen35")) return "qwen35";
  if (family.starts_with("qwen")) return "qwen2";
  if (family.starts_with("kimi")) return "kimi-k2";
  if (family.starts_with("lfm2") || has("<|begin_of_text|>")) return "llama-bpe";
  const bool joins_digits = has("00") || has("11");
  if (!has(".\n")) return joins_digits || family == "gpt2" ? "gpt-2" : "smollm";
  if (joins_digits) return "dbrx";
  return has("[INST]") ? "tekken" : "qwen2";
}

}  // namespace

PreTokenizer find_pre_tokenizer(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  std::string_view name = metadata.text("tokenizer.ggml.pre").value_or("");
  if (name.empty() || name == "default") name = likely_name(metadata, vocabulary);
  const auto is = [name](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };

  if (is({"gpt-2", "phi-2", "mpt", "olmo", "jais", "trillion", "granite-docling", "exaone4", "gigachat", "a.x-4.0",
          "mellum", "modern-bert", "roberta-bpe", "jina-es", "jina-de", "jina-v1-en", "jina-v2-es", "jina-v2-de",
          "jina-v2-code"})) {
    return {std::string(kGpt2), {.like_gpt2 = true}};
  }
  if (is({"smollm", "starcoder", "refact", "command-r", "cohere2_moe", "codeshell", "exaone", "minerva-7b",
          "mellum2"})) {
    return {std::string(kSmolLm), {.like_gpt2 = true, .max_digits = 1}};
  }
  if (is({"llama-bpe", "llama3", "llama-v3", "lfm2", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano"})) {
    return with_whole_words_and_bos(like_llama3(R"(\p{L})", 3));
  }
  if (is({"dbrx", "smaug-bpe", "chatglm-bpe"})) return like_llama3(R"(\p{L})", 3);
  if (is({"glm4", "glm5"})) return with_whole_words(like_llama3(R"(\p{L})", 3));
  if (name == "laguna") return laguna();
  if (is({"qwen2", "deepseek-r1-qwen"})) return with_nfc(like_llama3(R"(\p{L})", 1));
  if (is({"stablelm2", "hunyuan", "solar-open", "megrez", "kormo", "openpangu", "f2llmv2", "grok-2"})) {
    return like_llama3(R"(\p{L})", 1);
  }
  if (name == "qwen35") return with_nfc(like_llama3(R"(\p{L}\p{M})", 1));
  if (is({"tekken", "pixtral"})) {
    return with_whole_words_and_bos({tekken_pattern(), {.max_digits = 1, .split_case = true, .slash_trails = true}});
  }
  if (name == "kimi-k2") {
    return with_whole_words(
        {.pattern = kimi_pattern(), .ascii = {.max_digits = 3, .split_case = true}, .ranks_by_id = true});
  }
  fail("the pre-tokenizer {} (tokenizer.ggml.pre) is not supported", gguf::describe(std::string(name)));
}

}  // namespace quern::tokenizer
