// tokenizer.model is a protocol buffer. Reading the few fields that matter takes less than linking a library would.
#include <cmath>

#include "base/bits.h"
#include "base/error.h"
#include "base/os/mapped_file.h"
#include "convert/vocabulary.h"

namespace quern::convert {
namespace {

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;
};

[[noreturn]] void fail_to_parse() { fail("it is cut off, or is not a SentencePiece model"); }

std::string_view take_bytes(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) fail_to_parse();
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(rest, 1)[0]);
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  fail_to_parse();
}

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    Field& field = fields.emplace_back(Field{.number = tag >> 3});
    switch (tag & 7) {
      case 0: field.integer = take_varint(message); break;
      case 1: field.bytes = take_bytes(message, 8); break;
      case 2: field.bytes = take_bytes(message, take_varint(message)); break;
      case 5: field.bytes = take_bytes(message, 4); break;
      default: fail_to_parse();
    }
  }
  return fields;
}

Piece read_piece(std::string_view message) {
  enum : uint64_t { kText = 1, kScore = 2, kKind = 3 };
  Piece piece;
  for (const Field& field : fields_of(message)) {
    if (field.number == kText) piece.text = field.bytes;
    if (field.number == kScore && field.bytes.size() == sizeof(float)) piece.score = read_as<float>(field.bytes.data());
    if (field.number == kKind) {
      if (field.integer < 1 || field.integer > static_cast<uint64_t>(TokenKind::kByte)) fail_to_parse();
      piece.kind = static_cast<TokenKind>(field.integer);
    }
  }
  if (std::isnan(piece.score)) fail_to_parse();
  return piece;
}

Vocabulary read_model(std::string_view message) {
  enum : uint64_t { kPiece = 1, kTrainer = 2, kNormalizer = 3 };
  enum : uint64_t { kTrainerAlgorithm = 3, kBpe = 2 };
  enum : uint64_t { kNormalizerTable = 2, kNormalizerSpacePrefix = 3 };
  Vocabulary vocabulary = {.add_space_prefix = true};
  bool bpe = false;
  for (const Field& part : fields_of(message)) {
    if (part.number == kPiece) {
      vocabulary.pieces.push_back(read_piece(part.bytes));
    } else if (part.number == kTrainer) {
      for (const Field& field : fields_of(part.bytes))
        bpe |= field.number == kTrainerAlgorithm && field.integer == kBpe;
    } else if (part.number == kNormalizer) {
      for (const Field& field : fields_of(part.bytes)) {
        if (field.number == kNormalizerSpacePrefix) vocabulary.add_space_prefix = field.integer != 0;
        if (field.number == kNormalizerTable && !field.bytes.empty()) fail("its text normalization is not supported");
      }
    }
  }
  if (vocabulary.pieces.empty()) fail_to_parse();
  if (!bpe) fail("only SentencePiece models of the BPE kind are supported");
  return vocabulary;
}

}  // namespace

Vocabulary read_sentencepiece(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return read_model({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()});
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace quern::convert
