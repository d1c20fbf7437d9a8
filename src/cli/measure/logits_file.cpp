#include "cli/measure/logits_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/bits.h"
#include "base/error.h"
#include "base/os/overwrite.h"

namespace quern::cli {
namespace {

constexpr std::string_view kMagic = "_logits_";
constexpr int64_t kHeaderBytes = kMagic.size() + 3 * sizeof(int32_t);
constexpr int64_t kRowHeaderBytes = 2 * sizeof(float);
// How far below the top token the codes reach, in nats. Anything less likely gets code 0.
constexpr float kRange = 24;

int64_t row_bytes(int64_t vocabulary) { return kRowHeaderBytes + round_up(vocabulary, 2) * sizeof(uint16_t); }

}  // namespace

void LogitsWriter::check_replaceable(const std::filesystem::path& path) {
  check_same_kind(path, kMagic, "a logits file");
}

LogitsWriter::LogitsWriter(const std::filesystem::path& path, const Chunks& chunks, int vocabulary)
    : file_(path), codes_(round_up(vocabulary, 2)) {
  const std::array<int32_t, 3> sizes = {chunks.context, vocabulary, chunks.count()};
  file_.write(kMagic.data(), kMagic.size());
  file_.write(sizes.data(), sizeof sizes);
  file_.write(chunks.tokens.data(), std::span(chunks.tokens).size_bytes());
}

void LogitsWriter::write_row(std::span<const float> log_probabilities) {
  constexpr float kTopCode = 65535;
  const auto [lowest, highest] = std::ranges::minmax(log_probabilities);
  const float base = std::max(lowest, highest - kRange);
  const float step = (highest - base) / kTopCode;
  for (size_t i = 0; i < log_probabilities.size(); ++i) {
    codes_[i] = step > 0 ? std::lrint(std::clamp((log_probabilities[i] - base) / step, 0.0F, kTopCode)) : 0;
  }
  file_.write(&step, sizeof step);
  file_.write(&base, sizeof base);
  file_.write(codes_.data(), std::span(codes_).size_bytes());
}

LogitsReader::LogitsReader(const std::filesystem::path& path) : file_(path), unread_(file_.bytes()) {
  if (std::ssize(unread_) < kHeaderBytes || std::memcmp(unread_.data(), kMagic.data(), kMagic.size()) != 0) {
    fail("{} is not a logits file; --kl-divergence-base without --kl-divergence writes one", path.string());
  }
  const auto [context, vocabulary, count] = read_as<std::array<int32_t, 3>>(&unread_[kMagic.size()]);
  if (context < kShortestChunk || vocabulary < 1 || count < 1) {
    fail("{} is damaged: it claims {} chunks of {} tokens and a vocabulary of {}", path.string(), count, context,
         vocabulary);
  }
  chunks_.context = context;
  unread_ = unread_.subspan(kHeaderBytes);
  const int64_t chunk_bytes = int64_t{context} * sizeof(Token) + chunks_.scored_in_each() * row_bytes(vocabulary);
  if (const int64_t whole = std::ssize(unread_) / chunk_bytes; whole < count) {
    fail("{} is incomplete: it has room for only {} of its {} chunks", path.string(), whole, count);
  }
  chunks_.tokens.resize(int64_t{count} * context);
  const size_t token_bytes = std::span(chunks_.tokens).size_bytes();
  std::memcpy(chunks_.tokens.data(), unread_.data(), token_bytes);
  unread_ = unread_.subspan(token_bytes);
  for (const Token token : chunks_.tokens) {
    if (token < 0 || token >= vocabulary) fail("{} is damaged: it holds the token {}", path.string(), token);
  }
  row_.resize(vocabulary);
}

std::span<const float> LogitsReader::read_row() {
  const std::span<const uint8_t> bytes = unread_.first(row_bytes(vocabulary()));
  unread_ = unread_.subspan(bytes.size());
  const auto [step, base] = read_as<std::array<float, 2>>(bytes.data());
  if (!std::isfinite(step) || !std::isfinite(base)) fail("{} is damaged: a row holds NaN", file_.path().string());
  for (size_t i = 0; i < row_.size(); ++i) {
    row_[i] = base + step * read_as<uint16_t>(&bytes[kRowHeaderBytes + i * sizeof(uint16_t)]);
  }
  file_.release(bytes);  // these files run to many gigabytes
  return row_;
}

}  // namespace quern::cli
