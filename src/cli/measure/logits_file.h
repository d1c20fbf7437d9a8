// The file in which llama-perplexity keeps a model's predictions, for another model to be compared with.
//
//   "_logits_" | i32 context | i32 vocabulary | i32 chunks | i32 tokens[chunks * context] | rows
//
// There is a row for each scored position: f32 step | f32 base | u16 codes[vocabulary], padded to four bytes. A token's
// log-probability is base + step * code.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/os/atomic_file.h"
#include "base/os/mapped_file.h"
#include "base/token.h"

namespace quern::cli {

// A text in pieces of equal length. The first half of each is only context, and the predictions in the rest are scored.
struct Chunks {
  int context = 0;
  std::vector<Token> tokens;

  int count() const { return std::ssize(tokens) / context; }
  std::span<const Token> chunk(int index) const { return std::span(tokens).subspan(int64_t{index} * context, context); }
  // The last token predicts nothing that is in the chunk.
  int scored_in_each() const { return context - 1 - context / 2; }
};

// The least that leaves a position to score.
inline constexpr int kShortestChunk = 3;

class LogitsWriter {
 public:
  // Fails if `path` is a file of another kind. Call it before the model is loaded.
  static void check_replaceable(const std::filesystem::path& path);

  LogitsWriter(const std::filesystem::path& path, const Chunks& chunks, int vocabulary);

  void write_row(std::span<const float> log_probabilities);
  void commit() { file_.commit(); }

 private:
  AtomicFile file_;
  std::vector<uint16_t> codes_;
};

class LogitsReader {
 public:
  // Fails unless every row is there.
  explicit LogitsReader(const std::filesystem::path& path);

  const Chunks& chunks() const { return chunks_; }
  int vocabulary() const { return std::ssize(row_); }
  // The next row's log-probabilities.
  std::span<const float> read_row();

 private:
  MappedFile file_;
  Chunks chunks_;
  std::span<const uint8_t> unread_;
  std::vector<float> row_;
};

}  // namespace quern::cli
