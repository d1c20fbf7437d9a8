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
std::string llama3_pattern(std::string_view letters, std::string_view number) {
  return fmt::format(R"({0}|{1}[{2}]+|{3}| ?[^\s{2}\p{{N}}]+[\r\n]*|{4})", kContraction, kLead, letters, number,
                     kSpaces);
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

// Files from before the key existed, and some converters since, name no pre-tokenizer.
std::string_view likely_name(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const std::string_view family = metadata.text("general.architecture").value_or("");
  if (family.starts_with("qwen35")) return "qwen35";
  if (family.starts_with("qwen")) return "qwen2";
  if (family.starts_with("lfm2") || vocabulary.find("<|begin_of_text|>") != kNoToken) return "llama-bpe";
  return "gpt-2";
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
    return {.pattern = std::string(kGpt2)};
  }
  if (is({"smollm", "starcoder", "refact", "command-r", "cohere2_moe", "codeshell", "exaone", "minerva-7b",
          "mellum2"})) {
    return {.pattern = std::string(kSmolLm)};
  }
  if (is({"llama-bpe", "llama3", "llama-v3", "lfm2", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "laguna",
          "jina-v5-nano"})) {
    return {.pattern = llama3_pattern(R"(\p{L})", R"(\p{N}{1,3})"), .whole_words = true, .adds_bos = true};
  }
  if (is({"dbrx", "smaug-bpe", "glm4", "chatglm-bpe"})) return {.pattern = llama3_pattern(R"(\p{L})", R"(\p{N}{1,3})")};
  if (is({"qwen2", "deepseek-r1-qwen"})) return {.pattern = llama3_pattern(R"(\p{L})", R"(\p{N})"), .nfc = true};
  if (is({"stablelm2", "hunyuan", "solar-open", "megrez", "kormo", "openpangu", "f2llmv2", "grok-2"})) {
    return {.pattern = llama3_pattern(R"(\p{L})", R"(\p{N})")};
  }
  if (name == "qwen35") return {.pattern = llama3_pattern(R"(\p{L}\p{M})", R"(\p{N})"), .nfc = true};
  if (name == "tekken") return {.pattern = tekken_pattern(), .whole_words = true, .adds_bos = true};
  if (name == "kimi-k2") return {.pattern = kimi_pattern()};
  fail("the pre-tokenizer {} (tokenizer.ggml.pre) is not supported", gguf::describe(std::string(name)));
}

}  // namespace quern::tokenizer
