#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <limits>

#include "base/error.h"
#include "text/tokenizer/hash.h"

namespace quern::tokenizer {
namespace {

constexpr uint32_t kTokenMask = (1 << kTokenBits) - 1;

// The values of tokenizer.ggml.token_type.
enum Type : int64_t { kUndefined, kNormal, kUnknown, kControl, kUserDefined, kUnused, kByte };

uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash >> 32) & ~kTokenMask; }

// Files do not say which user-defined tokens carry structure, but every family sets those off with brackets or bars.
bool looks_like_marker(std::string_view text) {
  constexpr std::string_view kSigns[] = {"<", ">", "[", "]", "|", "\uFF5C", "\u25C1"};
  return text.size() > 2 && std::ranges::any_of(kSigns, [&](auto sign) { return text.find(sign) != text.npos; });
}

bool is_html_tag(std::string_view text) {
  constexpr std::string_view kNames[] = {
      "a",   "b",   "bbox",  "blockquote", "body", "caption", "code",   "div",   "em", "footer", "h1",   "h2",
      "h3",  "h4",  "h5",    "h6",         "html", "i",       "iframe", "img",   "li", "s",      "span", "strong",
      "sub", "sup", "table", "tbody",      "td",   "tfoot",   "th",     "thead", "tr", "u",      "ul"};
  if (!text.starts_with('<') || !text.ends_with('>')) return false;
  text.remove_prefix(text.starts_with("</") ? 2 : 1);
  text.remove_suffix(1);
  return std::ranges::find(kNames, text) != std::end(kNames);
}

std::optional<char> byte_named(std::string_view text) {
  uint8_t byte = 0;
  if (text.size() != 6 || !text.starts_with("<0x") || !text.ends_with('>')) return std::nullopt;
  if (std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) return std::nullopt;
  return static_cast<char>(byte);
}

Type likely_type(std::string_view text, Spelling spelling) {
  return spelling == Spelling::kSpaceMark && byte_named(text) ? kByte : kNormal;
}

Kind kind_of(Token token, int64_t type, std::string_view text, bool has_html) {
  switch (type) {
    case kUndefined:
    case kNormal: return Kind::kNormal;
    case kUnknown:
    case kControl: return Kind::kControl;
    case kUserDefined:
      return looks_like_marker(text) && !(has_html && is_html_tag(text)) ? Kind::kMarker : Kind::kAdded;
    case kUnused: return Kind::kUnused;
    case kByte:
      if (byte_named(text)) return Kind::kByte;
      fail("token {} is a byte token, but {} does not have the form <0x41>", token, gguf::describe(std::string(text)));
    default: fail("token {} has the unknown type {} in tokenizer.ggml.token_type", token, type);
  }
}

}  // namespace

Vocabulary::Vocabulary(const gguf::Metadata& metadata, Spelling spelling) : spelling_(spelling) {
  const auto* texts = metadata.texts("tokenizer.ggml.tokens");
  if (texts == nullptr || texts->empty()) fail("the file has no vocabulary: tokenizer.ggml.tokens is missing or empty");
  const size_t count = texts->size();
  size_t bytes = 0;
  for (const std::string& text : *texts) bytes += text.size();
  if (count >= kTokenMask || bytes > std::numeric_limits<uint32_t>::max()) {
    fail("the vocabulary is too large: {} tokens of {} bytes in all", count, bytes);
  }
  const auto types = metadata.integers("tokenizer.ggml.token_type");
  if (types && types->size() != count) {
    fail("tokenizer.ggml.token_type has {} entries for {} tokens", types->size(), count);
  }

  // Files of the model gpt2 give a token such as <0x41> the type "normal", even where it stands for a byte.
  const bool types_bytes = metadata.text("tokenizer.ggml.model") != "gpt2";
  covers_html_ = std::ranges::find(*texts, std::string_view("<blockquote>")) != texts->end();

  arena_.reserve(bytes);
  starts_.reserve(count + 1);
  starts_.push_back(0);
  kinds_.reserve(count);
  slots_.resize(std::bit_ceil(count * 2));
  std::vector<Token> first_choices;
  std::vector<Token> second_choices;
  for (const std::string& text : *texts) {
    const Token token = size();
    const bool has_type = types && (types_bytes || (*types)[token] != kNormal);
    const Kind kind = kind_of(token, has_type ? (*types)[token] : likely_type(text, spelling), text, covers_html_);
    bool regular = false;
    if (kind == Kind::kByte) {
      arena_ += *byte_named(text);
    } else if (kind == Kind::kNormal || (kind == Kind::kAdded && spelling == Spelling::kSpaceMark)) {
      regular = append_unspelled(arena_, text, spelling);
    } else {
      arena_ += text;
    }
    starts_.push_back(arena_.size());
    kinds_.push_back(kind);
    (regular && kind == Kind::kNormal ? first_choices : second_choices).push_back(token);
  }
  add_to_index(first_choices);
  add_to_index(second_choices);
}

// The slot that holds these bytes, or the free one where they belong.
size_t Vocabulary::slot_of(std::string_view bytes, uint64_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const uint32_t slot = slots_[at];
    if (slot == 0 || ((slot & ~kTokenMask) == tag_of(hash) && piece((slot & kTokenMask) - 1) == bytes)) return at;
  }
}

void Vocabulary::add_to_index(std::span<const Token> tokens) {
  std::array<uint64_t, kBatch> hashes{};
  for (size_t first = 0; first < tokens.size(); first += kBatch) {
    const auto batch = tokens.subspan(first, std::min(kBatch, tokens.size() - first));
    for (size_t i = 0; i < batch.size(); ++i) {
      hashes[i] = hash_bytes(piece(batch[i]));
      __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      uint32_t& slot = slots_[slot_of(piece(batch[i]), hashes[i])];
      if (slot == 0 && !piece(batch[i]).empty()) slot = tag_of(hashes[i]) | (batch[i] + 1);
    }
  }
}

// A look-up reads a slot, then the token's start, then its bytes. Each pass fetches one of these for the whole batch.
void Vocabulary::find_each(std::span<const std::string_view> texts, std::span<Token> tokens) const {
  const size_t mask = slots_.size() - 1;
  std::array<uint64_t, kBatch> hashes{};
  for (size_t i = 0; i < texts.size(); ++i) {
    hashes[i] = hash_bytes(texts[i]);
    __builtin_prefetch(&slots_[hashes[i] & mask]);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    size_t at = hashes[i] & mask;
    while (slots_[at] != 0 && (slots_[at] & ~kTokenMask) != tag_of(hashes[i])) at = (at + 1) & mask;
    tokens[i] = static_cast<Token>(slots_[at] & kTokenMask) - 1;
    __builtin_prefetch(&starts_[std::max(tokens[i], 0)]);
  }
  for (size_t i = 0; i < texts.size(); ++i) __builtin_prefetch(&arena_[starts_[std::max(tokens[i], 0)]]);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (tokens[i] != kNoToken && piece(tokens[i]) != texts[i]) tokens[i] = find(texts[i]);
  }
}

Token Vocabulary::find(std::string_view bytes) const {
  return static_cast<Token>(slots_[slot_of(bytes, hash_bytes(bytes))] & kTokenMask) - 1;
}

Token Vocabulary::find_text(std::string_view bytes) const {
  const Token token = find(bytes);
  return token != kNoToken && is_text(token) ? token : kNoToken;
}

std::optional<Token> Vocabulary::named(const gguf::Metadata& metadata, std::string_view name) const {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
  const auto id = metadata.integer(key);
  if (id && !contains(*id)) fail("{} is {}, but the vocabulary has {} tokens", key, *id, size());
  return id;
}

Token Vocabulary::required(const gguf::Metadata& metadata, std::string_view name, std::string_view text) const {
  const Token token = named(metadata, name).value_or(find(text));
  if (token == kNoToken) fail("the vocabulary has no {}, and tokenizer.ggml.{}_token_id is missing", text, name);
  return token;
}

size_t Vocabulary::longest_piece() const {
  size_t longest = 0;
  for (Token token = 0; token < size(); ++token) longest = std::max(longest, is_text(token) ? piece(token).size() : 0);
  return longest;
}

std::vector<Token> Vocabulary::listed(const gguf::Metadata& metadata, std::string_view key) const {
  std::vector<Token> tokens;
  for (const int64_t id : metadata.integers(key).value_or(std::vector<int64_t>())) {
    if (contains(id)) tokens.push_back(id);
  }
  return tokens;
}

bool Vocabulary::is_lost_marker(Token token) const {
  const std::string_view text = piece(token);
  if (kind(token) != Kind::kNormal || text.size() < 3) return false;
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_letter = [&](char c) { return is_upper(c) || (c >= 'a' && c <= 'z'); };
  if (text.front() == '[' && text.back() == ']') return std::ranges::count_if(text, is_upper) >= 2;
  return text.front() == '<' && text.back() == '>' && std::ranges::any_of(text, is_letter) &&
         !(covers_html_ && is_html_tag(text));
}

void Vocabulary::treat_as_control(Token token) {
  // Some models end a text with a plain newline, which has to stay ordinary text.
  if (looks_like_marker(piece(token))) kinds_[token] = Kind::kControl;
}

}  // namespace quern::tokenizer
