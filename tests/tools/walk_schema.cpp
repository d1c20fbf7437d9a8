// walk_schema MODEL: answers each line of JSON on stdin with one on stdout.
//   in:  "schema", "texts" and a number of "walks"; optionally the "longest" walk in bytes, "any_order", "time_masks"
//   out: "walks", random texts drawn through the mask with the model's vocabulary; whether each text is "accepted";
//        "unenforced"; and CPU time as "compile_seconds", and as "mask_seconds" for the texts' number of "masks"
#include <algorithm>
#include <cmath>
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "gguf/reader.h"
#include "text/grammar/schema_compiler.h"
#include "text/tokenizer/tokenizer.h"

namespace {

using namespace quern;
using grammar::Json;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

class Walker {
 public:
  explicit Walker(const Tokenizer& tokenizer) : tokenizer_(tokenizer), vocabulary_(tokenizer) {
    for (Token token = 0; token < tokenizer.size(); ++token) {
      const std::string_view piece = tokenizer.piece(token);
      if (piece.find_first_of("\"]}") != std::string_view::npos && piece.find_first_of("[{,") == std::string_view::npos)
        closing_.push_back(token);
      if (piece.size() == 1 && piece[0] > ' ' && piece[0] <= '~') letters_.push_back(token);
    }
  }

  // Tokens that close something grow likelier as the text grows, so that it ends. Null if it still does not.
  Json walk(const Grammar& grammar, size_t longest, std::mt19937& random) const {
    GrammarMatcher matcher(grammar, vocabulary_);
    std::vector<float> logits(tokenizer_.size());
    for (std::string text; text.size() < longest;) {
      std::ranges::fill(logits, 0);
      matcher.mask(logits);
      const auto is_allowed = [&](Token token) { return !std::isinf(logits[token]); };
      std::vector<Token> pool;
      if (random() % 400 < std::min<size_t>(20 + text.size(), 240))
        std::ranges::copy_if(closing_, std::back_inserter(pool), is_allowed);
      if (pool.empty() && random() % 2 == 0) std::ranges::copy_if(letters_, std::back_inserter(pool), is_allowed);
      if (pool.empty()) {
        for (Token token = 0; token < tokenizer_.size(); ++token) {
          if (is_allowed(token)) pool.push_back(token);
        }
      }
      const Token token = pool[random() % pool.size()];
      matcher.accept(token);
      if (tokenizer_.ends_generation(token)) return text;
      text += tokenizer_.piece(token);
    }
    return nullptr;
  }

  std::vector<Token> encode(const std::string& text) const {
    return tokenizer_.encode(text, {.add_special = false, .parse_special = false});
  }

  // With `masks`, it also makes a full mask for each token, and counts them.
  bool matches(const Grammar& grammar, const std::vector<Token>& tokens, int* masks) const {
    GrammarMatcher matcher(grammar, vocabulary_);
    std::vector<float> logits(tokenizer_.size());
    for (const Token token : tokens) {
      if (masks != nullptr) {
        matcher.mask(logits);
        ++*masks;
      }
      if (!matcher.allows(token)) return false;
      matcher.accept(token);
    }
    return matcher.complete();
  }

 private:
  const Tokenizer& tokenizer_;
  GrammarVocabulary vocabulary_;
  std::vector<Token> closing_;
  std::vector<Token> letters_;
};

Json answer(const Walker& walker, const Json& request) {
  const double start = cpu_seconds();
  Unenforced unenforced;
  const auto order = request.value("any_order", false) ? grammar::MemberOrder::kAny : grammar::MemberOrder::kListed;
  const Grammar grammar = grammar::schema_grammar(request.at("schema"), order, &unenforced);
  Json result = {{"compile_seconds", cpu_seconds() - start},
                 {"unenforced", unenforced},
                 {"walks", Json::array()},
                 {"accepted", Json::array()}};
  std::mt19937 random(1);
  const size_t longest = request.value("longest", 20'000);
  for (int left = request.at("walks"); left > 0; --left)
    result["walks"].push_back(walker.walk(grammar, longest, random));
  int masks = 0;
  double mask_seconds = 0;
  for (const Json& text : request.at("texts")) {
    const std::vector<Token> tokens = walker.encode(text);
    const double before = cpu_seconds();
    result["accepted"].push_back(
        walker.matches(grammar, tokens, request.value("time_masks", false) ? &masks : nullptr));
    mask_seconds += cpu_seconds() - before;
  }
  result.update({{"masks", masks}, {"mask_seconds", mask_seconds}});
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) fail("usage: walk_schema MODEL");
  const Tokenizer tokenizer(gguf::File(argv[1]).metadata());
  const Walker walker(tokenizer);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << answer(walker, Json::parse(line)) << '\n' << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
