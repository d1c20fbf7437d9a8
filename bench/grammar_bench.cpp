// What a grammar adds to a decode step: one full mask and one accepted token, with a vocabulary of 128,000.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "gguf/reader.h"
#include "text/grammar/json_schema.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace quern {
namespace {

constexpr size_t kTokens = 128'000;

// Roughly Llama 3's mixture: mostly words, then other scripts, numbers, and punctuation with quotes and newlines.
std::string random_piece(std::mt19937& random) {
  const auto draw = [&](std::string_view letters, int most) {
    std::string text;
    for (int left = 1 + random() % most; left > 0; --left) text += letters[random() % letters.size()];
    return text;
  };
  const int kind = random() % 100;
  std::string piece = random() % 2 == 0 ? "▁" : "";
  if (kind < 1) return draw("0123456789", 3);
  if (kind < 7) return piece + draw("\"\"\n\n\\{}[](),.:;<>-='", 5);
  if (kind < 75) return piece + draw("eeettaaooiinnsshrdlcumwfgypbvkTSA", random() % 50 == 0 ? 24 : 11);
  for (int left = 1 + random() % 4; left > 0; --left)
    append_utf8(piece, kind < 90 ? 0x430 + random() % 32 : 0x4E00 + random() % 3000);
  return piece;
}

Tokenizer made_up_tokenizer() {
  constexpr int32_t kNormal = 1, kControl = 3, kByte = 6;
  std::vector<std::string> tokens = {"<s>", "</s>"};
  std::vector<int32_t> types(2, kControl);
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(tokens.size(), kByte);

  std::mt19937 random(1);
  std::set<std::string> pieces = {"▁"};
  while (tokens.size() + pieces.size() < kTokens) pieces.insert(random_piece(random));
  tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  std::shuffle(tokens.begin() + types.size(), tokens.end(), random);
  types.resize(kTokens, kNormal);

  gguf::Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.add_space_prefix", false);
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.scores", std::vector<float>(kTokens));
  return Tokenizer(metadata);
}

// QUERN_VOCABULARY may name a GGUF file whose vocabulary is to be used instead.
const Tokenizer& tokenizer() {
  const char* path = std::getenv("QUERN_VOCABULARY");
  static const Tokenizer value = path != nullptr ? Tokenizer(gguf::File(path).metadata()) : made_up_tokenizer();
  return value;
}

// Each reply gets a new matcher, as a request does, so the time includes filling its caches.
void follow(benchmark::State& state, const Grammar& grammar, std::string_view reply) {
  static const GrammarVocabulary vocabulary(tokenizer());
  const std::vector<Token> tokens = tokenizer().encode(reply, {.add_special = false});
  std::vector<float> logits(tokenizer().size());
  for ([[maybe_unused]] auto round : state) {
    GrammarMatcher matcher(grammar, vocabulary);
    for (const Token token : tokens) {
      matcher.mask(logits);
      matcher.accept(token);
    }
    benchmark::DoNotOptimize(logits.data());
  }
  using benchmark::Counter;
  state.counters["per_token"] = Counter(tokens.size(), Counter::kIsIterationInvariantRate | Counter::kInvert);
}

constexpr std::string_view kProse =
    "a quern is a pair of stones for grinding grain by hand and the upper one is turned with a wooden handle while the "
    "grain is poured through a hole in its middle so that flour comes out all around the rim";

constexpr std::string_view kPersonSchema =
    R"({"type": "object", "required": ["name", "age", "born", "tags"], "properties": {
  "name": {"type": "string", "maxLength": 40}, "age": {"type": "integer", "minimum": 0, "maximum": 120},
  "born": {"type": "string", "format": "date"}, "role": {"enum": ["miller", "baker"]},
  "tags": {"type": "array", "items": {"type": "string"}}, "friends": {"type": "array", "items": {"$ref": "#"}}}})";

constexpr std::string_view kPerson = R"({"name": "Ann Miller", "age": 41, "born": "1984-02-29", "role": "miller",
  "tags": ["grinds rye", "keeps bees"], "friends": [{"name": "Bo Baker", "age": 7, "born": "2018-11-03", "tags": []}]})";

void schema(benchmark::State& state, std::string_view source, const std::string& reply) {
  follow(state, grammar_from_schema(nlohmann::ordered_json::parse(source)), reply);
}

void gbnf(benchmark::State& state, std::string_view source) { follow(state, Grammar::from_gbnf(source), kProse); }

void compile_schema(benchmark::State& state) {
  const auto source = nlohmann::ordered_json::parse(kPersonSchema);
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(grammar_from_schema(source));
}

void index_vocabulary(benchmark::State& state) {
  const Tokenizer& source = tokenizer();
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(GrammarVocabulary(source));
}

BENCHMARK_CAPTURE(schema, any_object, R"({"type": "object"})", std::string(kPerson));
BENCHMARK_CAPTURE(schema, person, kPersonSchema, std::string(kPerson));
BENCHMARK_CAPTURE(schema, long_string, R"({"maxLength": 500000})", fmt::format("\"{}\"", kProse));
BENCHMARK_CAPTURE(gbnf, words, "root ::= [a-z ]+");
BENCHMARK_CAPTURE(gbnf, counted_words, "root ::= [a-z ]{1,500}");
BENCHMARK(compile_schema);
BENCHMARK(index_vocabulary);

}  // namespace
}  // namespace quern

BENCHMARK_MAIN();
