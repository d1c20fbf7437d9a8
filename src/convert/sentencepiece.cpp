// tokenizer.model is a protocol buffer: SentencePiece's ModelProto, of which only a few fields matter.
#include <cmath>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/os/mapped_file.h"
#include "convert/vocabulary.h"

namespace quern::convert {
namespace {

using protozero::pbf_reader;
using protozero::tag_and_type;
constexpr auto kVarint = protozero::pbf_wire_type::varint;
constexpr auto kFixed32 = protozero::pbf_wire_type::fixed32;
constexpr auto kBytes = protozero::pbf_wire_type::length_delimited;

Piece read_piece(pbf_reader message) {
  Piece piece;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case tag_and_type(1, kBytes): piece.text = message.get_string(); break;
      case tag_and_type(2, kFixed32): piece.score = message.get_float(); break;
      case tag_and_type(3, kVarint): piece.kind = static_cast<TokenKind>(message.get_enum()); break;
      default: message.skip();
    }
  }
  const bool known = piece.kind >= TokenKind::kNormal && piece.kind <= TokenKind::kByte;
  if (!known || std::isnan(piece.score)) throw protozero::exception();
  return piece;
}

bool is_bpe(pbf_reader trainer_spec) {
  constexpr int kModelType = 3;
  constexpr int kBpe = 2;
  return trainer_spec.next(kModelType, kVarint) && trainer_spec.get_enum() == kBpe;
}

bool has_normalization_table(pbf_reader normalizer_spec) {
  constexpr int kPrecompiledCharsmap = 2;
  return normalizer_spec.next(kPrecompiledCharsmap, kBytes) && !normalizer_spec.get_view().empty();
}

bool adds_space_prefix(pbf_reader normalizer_spec) {
  constexpr int kAddDummyPrefix = 3;
  return !normalizer_spec.next(kAddDummyPrefix, kVarint) || normalizer_spec.get_uint64() != 0;
}

}  // namespace

Vocabulary read_sentencepiece(const std::filesystem::path& path) try {
  const MappedFile file(path);
  Vocabulary vocabulary;
  pbf_reader trainer;
  pbf_reader normalizer;
  for (pbf_reader model(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()); model.next();) {
    switch (model.tag_and_type()) {
      case tag_and_type(1, kBytes): vocabulary.pieces.push_back(read_piece(model.get_message())); break;
      case tag_and_type(2, kBytes): trainer = model.get_message(); break;
      case tag_and_type(3, kBytes): normalizer = model.get_message(); break;
      default: model.skip();
    }
  }
  if (vocabulary.pieces.empty()) throw protozero::exception();
  if (has_normalization_table(normalizer)) fail("{}: its text normalization is not supported", path.string());
  if (!is_bpe(trainer)) fail("{}: only SentencePiece models of the BPE kind are supported", path.string());
  vocabulary.add_space_prefix = adds_space_prefix(normalizer);
  return vocabulary;
} catch (const protozero::exception&) {
  fail("{}: it is cut off, or is not a SentencePiece model", path.string());
}

}  // namespace quern::convert
