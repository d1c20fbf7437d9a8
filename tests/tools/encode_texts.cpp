// Usage: encode_texts MODEL.gguf < requests.json
//
// Reads an array of {"text": ..., "literal": [[begin, end], ...], "add_special": ..., "parse_special": ...}, of which
// only the text is required, and prints an array of {"ids": [...], "decoded": ...}. Ranges count bytes.
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "gguf/reader.h"
#include "text/tokenizer/tokenizer.h"

namespace {

using nlohmann::json;

json answer(const quern::Tokenizer& tokenizer, const json& request) {
  quern::MarkedText marked{.text = request.at("text")};
  for (const json& range : request.value("literal", json::array()))
    marked.literal.push_back({range.at(0), range.at(1)});
  const auto ids = tokenizer.encode(marked, {.add_special = request.value("add_special", false),
                                             .parse_special = request.value("parse_special", true)});
  return {{"ids", ids}, {"decoded", tokenizer.decode(ids, /*show_control=*/true)}};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) quern::fail("usage: encode_texts MODEL.gguf < requests.json");
    const quern::Tokenizer tokenizer(quern::gguf::File(argv[1]).metadata());
    json answers = json::array();
    for (const json& request : json::parse(stdin)) answers.push_back(answer(tokenizer, request));
    std::cout << answers.dump(-1, ' ', false, json::error_handler_t::replace) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
