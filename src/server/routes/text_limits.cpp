#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "server/http_error.h"
#include "server/routes/reading.h"

namespace quern::server {
namespace {

// The memory reserved for a request and its worker covers a word of this length.
constexpr size_t kMaxWordBytes = 1 << 20;

// Each byte is at least its share of the longest token that has such a byte.
int64_t fewest_tokens(const Tokenizer& tokenizer, std::string_view text) {
  constexpr size_t kMaxShrinking = 3;  // by normalization, which leaves ASCII alone
  std::array<size_t, 256> longest = {};
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view piece = tokenizer.piece(token, true);
    for (const uint8_t byte : piece) longest[byte] = std::max(longest[byte], piece.size());
  }
  std::array<size_t, 256> counts = {};
  for (const uint8_t byte : text) ++counts[byte];
  size_t tokens = 0;
  for (size_t byte = 0; byte < counts.size(); ++byte) {
    if (longest[byte] > 0) tokens += counts[byte] / (longest[byte] * (byte < 0x80 ? 1 : kMaxShrinking));
  }
  return static_cast<int64_t>(tokens);
}

}  // namespace

void check_text(const ServerContext& server, const std::string& path, std::string_view text, TextUse use) {
  if (text.size() <= kMaxWordBytes) return;
  if (use == TextUse::kPrompt) {
    const int64_t tokens = fewest_tokens(server.model.tokenizer, text);
    if (tokens > server.context) throw HttpError::too_long(path, tokens, server.context);
  }
  if (server.model.tokenizer.longest_word(text) > kMaxWordBytes)
    throw HttpError(413, fmt::format("{} has a word of more than {} bytes", path, kMaxWordBytes), path);
}

}  // namespace quern::server
