// tiktoken.model has a line for each token: its bytes in Base64, a space, and its rank, which is also its id.
#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/os/mapped_file.h"
#include "base/strings.h"
#include "convert/vocabulary.h"
#include "text/base64.h"
#include "text/tokenizer/spelling.h"

namespace quern::convert {
namespace {

using tokenizer::spelled_byte_level;
using Ranks = std::unordered_map<std::string_view, size_t>;

// Finding a token's merge takes time that grows as the square of its length.
constexpr size_t kLongestToken = 1024;

std::vector<std::string> read_tokens(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::string_view rest(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  std::vector<std::string> tokens;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of("\r\n", line.size())));
    const auto rank = parse_integer<size_t>(line.substr(line.find(' ') + 1));
    const std::string_view spelled = line.substr(0, line.find(' '));
    std::string token = spelled.size() > 2 * kLongestToken ? "" : from_base64(spelled);
    if (token.empty() || token.size() > kLongestToken || rank != tokens.size()) {
      fail("{}: line {} is not a token in Base64 and the rank {}", path.string(), tokens.size() + 1, tokens.size());
    }
    tokens.push_back(std::move(token));
  }
  if (tokens.empty()) fail("{} is empty", path.string());
  return tokens;
}

// What the tokens ranked before `token` make of its bytes. Two parts are the merge that forms it.
std::vector<std::string_view> parts_before(std::string_view token, const Ranks& ranks) {
  std::vector<std::string_view> parts(token.size());
  for (size_t at = 0; at < token.size(); ++at) parts[at] = token.substr(at, 1);
  const auto joined_at = [&](size_t at) {
    return std::string_view(parts[at].data(), parts[at].size() + parts[at + 1].size());
  };
  for (const size_t own = ranks.at(token);;) {
    size_t best = own;
    size_t where = 0;
    for (size_t at = 0; at + 1 < parts.size(); ++at) {
      if (const auto found = ranks.find(joined_at(at)); found != ranks.end() && found->second < best) {
        best = found->second;
        where = at;
      }
    }
    if (best == own) return parts;
    parts[where] = joined_at(where);
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(where) + 1);
  }
}

}  // namespace

Vocabulary read_tiktoken(const std::filesystem::path& path) {
  const std::vector<std::string> tokens = read_tokens(path);
  Ranks ranks;
  for (size_t rank = 0; rank < tokens.size(); ++rank) ranks.emplace(tokens[rank], rank);
  Vocabulary vocabulary = {.scheme = Scheme::kByteLevel};
  for (const std::string& token : tokens) {
    vocabulary.pieces.push_back({.text = spelled_byte_level(token)});
    if (const auto parts = parts_before(token, ranks); parts.size() == 2) {
      vocabulary.merges.push_back(spelled_byte_level(parts[0]) + " " + spelled_byte_level(parts[1]));
    }
  }
  return vocabulary;
}

}  // namespace quern::convert
