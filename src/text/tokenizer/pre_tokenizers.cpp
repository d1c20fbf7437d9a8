#include "text/tokenizer/pre_tokenizers.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "text/tokenizer/normalizers.h"

namespace quern::tokenizer {
namespace {

using enum PreTokenizer::Option;
using enum SplitStep::Cut;

// Patterns are spelled as in each model's tokenizer.json, by which the converter recognises them. One that would take
// more than linear time is rewritten.

constexpr const char* kContraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr const char* kLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* kSigns = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr const char* kSignsAndSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr const char* kSpaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kDigit = R"(\p{N})";
constexpr const char* kThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kAllDigits = R"(\p{N}+)";
constexpr const char* kHanAndKana = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";

std::string either(std::initializer_list<std::string_view> patterns) {
  return fmt::to_string(fmt::join(patterns, "|"));
}

// Llama 3's pattern and the variations on it.
std::string like_llama3(std::string_view digits, const std::string& word = R"(\p{L}+)",
                        std::string_view signs = kSigns) {
  return either({kContraction, kLead + word, digits, signs, kSpaces});
}

// Words that end where lower case turns to upper.
std::string cased_words(bool with_contraction, std::string_view upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                        std::string_view lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])") {
  const std::string ending = with_contraction ? std::string(kContraction) + "?" : "";
  return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", kLead, upper, lower, ending);
}

void add_like_gpt2(std::vector<PreTokenizer>& all) {
  const AsciiRules gpt2 = {.like_gpt2 = true};
  all.push_back({{"gpt-2", "phi-2", "jais", "trillion", "granite-docling", "exaone4", "gigachat", "a.x-4.0", "mellum",
                  "roberta-bpe", "jina-es", "jina-de", "jina-v1-en", "jina-v2-es", "jina-v2-de", "jina-v2-code"},
                 {{kGpt2Pattern}},
                 0,
                 gpt2});
  all.push_back({{"olmo", "mpt", "modern-bert"}, {{kGpt2Pattern}}, kNfc, gpt2});

  // Once each digit is cut out, it looks like the end of the text to GPT-2's pattern.
  const char* in_one_step = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+)";
  const AsciiRules digits_apart = {.like_gpt2 = true, .max_digits = 1};
  all.push_back(
      {.names = {"smollm", "starcoder", "refact", "cohere2_moe", "codeshell", "exaone", "minerva-7b", "mellum2"},
       .steps = {{in_one_step}},
       .ascii = digits_apart,
       .original = {{kDigit}, {kGpt2Pattern}}});
  all.push_back({{"command-r"}, {{in_one_step}}, kNfc, digits_apart});

  all.push_back({{"falcon"}, {{R"([\p{P}$+<=>^~|`]+)"}, {kGpt2Pattern}, {"[0-9][0-9][0-9]"}}});
  all.push_back({{"chameleon"},
                 {{"<sentinel:[0-9]+>"},
                  {"IMGIMG[A-I]{1,4}Z"},
                  {R"([\t\n]| {4}| {2})"},
                  {kDigit},
                  {R"([\p{P}!-/:-@\[-`{-~])"},
                  {kGpt2Pattern}},
                 kAddsBos});
}

void add_like_llama3(std::vector<PreTokenizer>& all) {
  const SplitStep llama3 = {like_llama3(kThreeDigits)};
  const AsciiRules threes = {.max_digits = 3};
  all.push_back({{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano"},
                 {llama3},
                 kWholeWords | kAddsBos,
                 threes});
  all.push_back({{"dbrx", "chatglm-bpe"}, {llama3}, 0, threes});
  all.push_back({{"glm4", "glm5", "smaug-bpe"}, {llama3}, kWholeWords, threes});
  const std::string lfm2 = either(
      {"'(?i:[sdmt]|ll|ve|re)", kLead + std::string(R"(\p{L}+)"), kThreeDigits, kSigns, R"(\s*[\r\n]|\s+(?!\S)|\s)"});
  all.push_back(
      {.names = {"lfm2"}, .steps = {llama3}, .options = kWholeWords | kAddsBos, .ascii = threes, .original = {{lfm2}}});
  all.push_back({{"k2-horizon"}, {{like_llama3(kThreeDigits, R"([\p{L}\p{M}\x{200C}\x{200D}]+)")}}, 0, threes});
  all.push_back({{"minicpm5"}, {{kThreeDigits}, {like_llama3(kAllDigits)}}, kWholeWords});

  // A word that is all spaces, with no line end, is cut into powers of two.
  const char* powers =
      R"(\A(?=\s*+\S|[^\r\n]*+[\r\n])(?s:.+)|\s{512}|\s{256}|\s{128}|\s{64}|\s{32}|\s{16}|\s{8}|\s{4}|\s{1,2})";
  all.push_back({{"jais-2"}, {llama3, {powers}}});
}

void add_like_qwen2(std::vector<PreTokenizer>& all) {
  const SplitStep qwen2 = {like_llama3(kDigit)};
  const AsciiRules ones = {.max_digits = 1};
  all.push_back({{"qwen2", "deepseek-r1-qwen", "f2llmv2"}, {qwen2}, kNfc, ones});
  all.push_back({{"stablelm2", "hunyuan", "solar-open", "megrez", "kormo", "openpangu", "grok-2", "domyn-edge",
                  "bailingmoe", "bailingmoe2", "llada-moe"},
                 {qwen2},
                 0,
                 ones});
  all.push_back(
      {{"qwen35"}, {{like_llama3(kDigit, R"([\p{L}\p{M}]+)", R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)")}}, kNfc, ones});
  all.push_back({{"ufakzeka"}, {{either({kLead + std::string(R"(\p{L}+)"), kDigit, kSigns, kSpaces})}}, 0, ones});
  all.push_back({{"seed-coder"}, {{like_llama3(kDigit, R"(\p{L}+)", R"( ?[^\s\p{L}\p{N}]+)")}}});

  // A word runs on over single spaces between letters.
  const char* phrase = R"(\p{L}[\p{L}\p{M} ]*?(?![\p{L}\p{M}]| \p{L}))";
  all.push_back({{"exaone-moe"}, {{like_llama3(kDigit, phrase, R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)")}}});

  // A run of line ends is cut from what comes before it.
  all.push_back({.names = {"laguna"},
                 .steps = {{R"((?<!\n)\r\n|(?<![\r\n])\n)", kBefore}, qwen2},
                 .original = {{R"((?:\r?\n)+(?!\r?\n))", kBefore}, qwen2}});
}

void add_cased(std::vector<PreTokenizer>& all) {
  const auto tekken = [](std::string_view digits) {
    return SplitStep{either({cased_words(false), digits, kSignsAndSlashes, kSpaces})};
  };
  const AsciiRules ones = {.max_digits = 1, .split_case = true, .slash_trails = true};
  all.push_back({{"tekken", "pixtral"}, {tekken(kDigit)}, kWholeWords | kAddsBos, ones});
  all.push_back({{"nemotron-3.5-embed"}, {tekken(kDigit)}, kWholeWords | kAddsBos, ones, without_escaping_joiners});
  all.push_back({{"tekken-num3"}, {tekken(kAllDigits), {kAllDigits, kThousands}}, kWholeWords | kAddsBos});

  const std::string words = cased_words(true);
  const SplitStep gpt4o = {either({words, kThreeDigits, kSignsAndSlashes, kSpaces})};
  const AsciiRules threes = {.max_digits = 3, .split_case = true, .slash_trails = true};
  all.push_back({{"gpt-4o", "llama4", "inkling2", "granite-embed-multi-97m"}, {gpt4o}, kWholeWords, threes});
  all.push_back({{"minimax-m2", "kanana2", "talkie"}, {gpt4o}, 0, threes});

  // Only digits that end a word are grouped from the right.
  const char* number = R"((?<!\p{Nd})\p{Nd}++(?![\p{L}\p{M}\p{Nl}\p{Pc}]))";
  all.push_back({{"tiny_aya", "cohere2moe"}, {{number}, {R"(\A\p{Nd}++\z)", kThousands}, gpt4o}});
  all.push_back({{"flint"}, {{kThreeDigits}, {kHanAndKana}, {either({words, R"( ?[\p{P}\p{S}]+[\r\n]*)", kSpaces})}}});

  // Hangul, CJK punctuation and Bopomofo.
  const char* scripts =
      "[\uAC00-\uD7A3\u3131-\u318E]+|"
      "[\uFF01\u2026\u201C\u201D\u2018\u2019\u2014\uFF1A\uFF1B\uFF0C\u3001-\u303F\uFE30-\uFE4F]+|[\u3105-\u312F]+";
  all.push_back({{"youtu"},
                 {{either({scripts, kHanAndKana})}, {either({words, kDigit, kSignsAndSlashes, kSpaces})}},
                 kWholeWords});

  // Kimi's classes leave out Han. PCRE2 cannot subtract classes, so these list all that is left out.
  const std::string not_han = cased_words(true, R"([^\p{Han}\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}])",
                                          R"([^\p{Han}\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}])");
  all.push_back({{"kimi-k2"},
                 {{either({R"(\p{Han}+)", not_han, kThreeDigits, kSigns, kSpaces})}},
                 kWholeWords | kRanksById,
                 AsciiRules{.max_digits = 3, .split_case = true}});
}

// The letters of scripts that have two cases, as DeepSeek's first tokenizer lists them.
constexpr const char* kDeepSeekLetters =
    "A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373\u0376"
    "\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F"
    "\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77"
    "\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139"
    "\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D"
    "\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A"
    "\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943";

void add_like_deepseek(std::vector<PreTokenizer>& all) {
  const SplitStep line_end = {R"([\r\n])"};
  const SplitStep asian = {"[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+"};
  const auto first_version = [&](const char* final_spaces) {
    return std::vector<SplitStep>{line_end,
                                  {fmt::format(R"(\s?[{}]+)", kDeepSeekLetters)},
                                  {"\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+"},
                                  {final_spaces},
                                  asian,
                                  {kDigit}};
  };
  all.push_back(
      {.names = {"deepseek-llm"}, .steps = first_version(R"((?<!\s)\s++\z)"), .original = first_version(R"(\s+$)")});
  all.push_back({{"deepseek-coder"}, {line_end, {R"(\s?\p{L}+)"}, {R"(\s?\p{P}+)"}, asian, {kDigit}}});

  const std::string words = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)";
  const SplitStep v3 = {either({words, R"( ?[\p{P}\p{S}]+[\r\n]*)", kSpaces})};
  all.push_back({{"deepseek-v3", "hunyuan-dense", "hy_v4", "joyai-llm"}, {{kThreeDigits}, {kHanAndKana}, v3}});
  all.push_back(
      {{"spark2_5"}, {{kThreeDigits}, {kHanAndKana}, {words + R"(| ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+)"}, {kDigit}}});

  // Han, kana, Thai, Lao, Khmer, Myanmar and Hangul.
  const char* scripts =
      "[\u3400-\u4DBF\u4E00-\uFAFF\u2F00-\u2FDF\u3040-\u30FF\uFF65-\uFF9F\u0E40-\u0EFF\u1780-\u17FF\u1000-\u109F\u1100-"
      "\u11FF]+";
  all.push_back({{"afmoe"}, {{kAllDigits}, {kAllDigits, kThousands}, {scripts}, v3}});
}

void add_others(std::vector<PreTokenizer>& all) {
  const SplitStep bloom = {" ?[^(\\s|.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C)]+"};
  all.push_back({{"bloom", "poro-chat", "gpt3-finnish"}, {bloom}});
  all.push_back({{"viking"}, {bloom, {kDigit}}});

  // SuperBPE's tokens span words.
  all.push_back({{"superbpe"}, {{kAllDigits}, {R"(\p{Nd}+)", kThousands}}});
  all.push_back({{"zonos3"}, {{R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"}}});

  all.push_back({{"gemma4", "granite-embed-multi-311m"}, {}, kCharacters | kNeedsBos});
  all.push_back({{"sarvam-moe", "domyn-small"}, {}, kCharacters});
  all.push_back({{"mmbert"}, {{" ", kBefore}}, kCharacters, {}, with_space_before_lines});
  all.push_back({{"soprano"},
                 {{kDigit}, {R"(\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+)"}},
                 kCharacters,
                 {},
                 lower_case_and_single_spaces});
}

// Files from before the key existed, and some converters since, name no pre-tokenizer. It is then inferred from the
// family or the special tokens, or else from the vocabulary, since no token spans a place where the pattern splits.
std::string_view likely_name(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const std::string_view family = metadata.text("general.architecture").value_or("");
  const auto has = [&](std::string_view text) { return vocabulary.find(text) != kNoToken; };
  if (family.starts_with("qwen35")) return "qwen35";
  if (family.starts_with("qwen")) return "qwen2";
  if (family == "falcon") return "falcon";
  if (family.starts_with("kimi")) return "kimi-k2";
  if (family.starts_with("lfm2") || has("<|begin_of_text|>")) return "llama-bpe";
  const bool joins_digits = has("00") || has("11");
  if (!has(".\n")) return joins_digits || family == "gpt2" ? "gpt-2" : "smollm";
  if (joins_digits) return "dbrx";
  return has("[INST]") ? "tekken" : "qwen2";
}

}  // namespace

std::span<const PreTokenizer> pre_tokenizers() {
  static const std::vector<PreTokenizer> table = [] {
    std::vector<PreTokenizer> all;
    for (const auto add : {add_like_gpt2, add_like_llama3, add_like_qwen2, add_cased, add_like_deepseek, add_others})
      add(all);
    return all;
  }();
  return table;
}

const PreTokenizer* pre_tokenizer_named(std::string_view name) {
  for (const PreTokenizer& pre : pre_tokenizers()) {
    if (std::ranges::count(pre.names, name) > 0) return &pre;
  }
  return nullptr;
}

const PreTokenizer& find_pre_tokenizer(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  std::string_view name = metadata.text("tokenizer.ggml.pre").value_or("");
  if (metadata.text("tokenizer.ggml.model") == "gemma4") name = "gemma4";
  if (name.empty() || name == "default") name = likely_name(metadata, vocabulary);
  if (const PreTokenizer* pre = pre_tokenizer_named(name)) return *pre;
  fail("the pre-tokenizer {} (tokenizer.ggml.pre) is not supported", gguf::describe(std::string(name)));
}

}  // namespace quern::tokenizer
