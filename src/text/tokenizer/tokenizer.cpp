#include "text/tokenizer/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/encoder.h"
#include "text/tokenizer/special_tokens.h"
#include "text/tokenizer/vocabulary.h"

namespace quern {
namespace {

using tokenizer::Kind;
using tokenizer::kNoToken;
using tokenizer::Spelling;

// Encoders count in 32 bits, and normalization can triple a text's length.
constexpr size_t kLongestText = size_t{1} << 30;

// Many files name only one of the tokens with which their model stops.
constexpr std::string_view kEndingTexts[] = {"<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>",
                                             "<|im_end|>", "<|endoftext|>", "<end_of_turn>",
                                             "<eos>",      "<turn|>",       "<|tool_response>"};

enum class Model { kGpt2, kLlama, kGemma4 };

Model find_model(const gguf::Metadata& metadata) {
  const auto name = metadata.text("tokenizer.ggml.model");
  if (!name) fail("the file has no tokenizer: tokenizer.ggml.model is missing");
  if (name == "llama") return Model::kLlama;
  if (name == "gemma4") return Model::kGemma4;
  if (name == "gpt2") return metadata.text("tokenizer.ggml.pre") == "gemma4" ? Model::kGemma4 : Model::kGpt2;
  fail("the tokenizer {} (tokenizer.ggml.model) is not supported; gpt2, llama and gemma4 are",
       gguf::describe(std::string(*name)));
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const gguf::Metadata& metadata, Model model)
      : vocabulary(metadata, model == Model::kGpt2 ? Spelling::kByteLevel : Spelling::kSpaceMark) {
    find_boundary_tokens(metadata, model);
    specials.emplace(vocabulary);

    const auto wants_bos = metadata.flag("tokenizer.ggml.add_bos_token");
    if (model == Model::kGpt2) {
      const auto pre = tokenizer::find_pre_tokenizer(metadata, vocabulary);
      encoder = tokenizer::make_byte_encoder(metadata, vocabulary, pre);
      adds_bos = wants_bos.value_or(pre.adds_bos && bos);
    } else if (model == Model::kLlama) {
      space_prefix = metadata.flag("tokenizer.ggml.add_space_prefix").value_or(true);
      encoder = tokenizer::make_sentence_piece_encoder(metadata, vocabulary, space_prefix);
      adds_bos = wants_bos.value_or(bos.has_value());
    } else {
      encoder = tokenizer::make_line_encoder(metadata, vocabulary);
      adds_bos = true;  // Gemma 4 needs it, though some of its files say otherwise
    }
    adds_eos = metadata.flag("tokenizer.ggml.add_eos_token").value_or(false);
    if (adds_bos && !bos) fail("texts must start with a BOS token, but tokenizer.ggml.bos_token_id is missing");
    if (adds_eos && !eos) fail("texts must end with an EOS token, but tokenizer.ggml.eos_token_id is missing");
  }

  void find_boundary_tokens(const gguf::Metadata& metadata, Model model) {
    bos = vocabulary.named(metadata, "bos");
    eos = vocabulary.named(metadata, "eos");
    if (!bos && model != Model::kGpt2) bos = find(model == Model::kLlama ? "<s>" : "<bos>");
    if (!eos && model != Model::kGpt2) eos = find(model == Model::kLlama ? "</s>" : "<eos>");

    for (const auto token : {eos, vocabulary.named(metadata, "eot"), vocabulary.named(metadata, "eom")}) {
      if (token) endings.push_back(*token);
    }
    for (const std::string_view text : kEndingTexts) {
      if (const auto token = find(text)) endings.push_back(*token);
    }
    for (const Token token : endings) vocabulary.treat_as_control(token);
    if (bos) vocabulary.treat_as_control(*bos);
  }

  std::optional<Token> find(std::string_view text) const {
    const Token token = vocabulary.find(text);
    return token == kNoToken ? std::nullopt : std::optional(token);
  }

  std::vector<Token> encode(std::string_view text, std::span<const MarkedText::Range> literal,
                            EncodeOptions options) const {
    if (text.size() > kLongestText) fail("the text has {} bytes; the limit is {}", text.size(), kLongestText);
    const auto matches = specials->find_all(text, literal, options.parse_special);

    std::vector<Token> tokens;
    tokens.reserve(text.size() / 2 + 2);
    const bool has_bos = !matches.empty() && matches.front().begin == 0 && matches.front().token == bos;
    if (options.add_special && adds_bos && !has_bos) tokens.push_back(*bos);

    size_t done = 0;
    for (const auto& match : matches) {
      if (match.begin > done) encoder->append(text.substr(done, match.begin - done), tokens);
      tokens.push_back(match.token);
      done = match.end;
    }
    if (done < text.size()) encoder->append(text.substr(done), tokens);

    const bool has_eos = !matches.empty() && done == text.size() && matches.back().token == eos;
    if (options.add_special && adds_eos && !has_eos) tokens.push_back(*eos);
    return tokens;
  }

  tokenizer::Vocabulary vocabulary;
  std::optional<tokenizer::SpecialTokens> specials;  // made once the control tokens are known
  std::unique_ptr<tokenizer::Encoder> encoder;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> endings;
  bool adds_bos = false;
  bool adds_eos = false;
  bool space_prefix = false;
};

Tokenizer::Tokenizer(const gguf::Metadata& metadata)
    : parts_(std::make_unique<Parts>(metadata, find_model(metadata))) {}
Tokenizer::~Tokenizer() = default;
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  return parts_->encode(text, {}, options);
}

std::vector<Token> Tokenizer::encode(const MarkedText& marked, EncodeOptions options) const {
  return parts_->encode(marked.text, marked.literal, options);
}

std::string_view Tokenizer::piece(Token token, bool show_control) const {
  const auto& vocabulary = parts_->vocabulary;
  if (!vocabulary.contains(token)) return {};
  const bool hidden = vocabulary.kind(token) == Kind::kControl || vocabulary.kind(token) == Kind::kUnused;
  return hidden && !show_control ? std::string_view() : vocabulary.piece(token);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool show_control) const {
  std::string text;
  bool after_special = true;
  for (const Token token : tokens) {
    if (!parts_->vocabulary.contains(token)) continue;
    const Kind kind = parts_->vocabulary.kind(token);
    const bool special = kind != Kind::kNormal && kind != Kind::kByte;
    std::string_view bytes = piece(token, show_control);
    if (parts_->space_prefix && after_special && !special && bytes.starts_with(' ')) bytes.remove_prefix(1);
    text += bytes;
    after_special = special;
  }
  return text;
}

std::optional<Token> Tokenizer::find(std::string_view text) const { return parts_->find(text); }
int Tokenizer::size() const { return parts_->vocabulary.size(); }
std::optional<Token> Tokenizer::bos() const { return parts_->bos; }
std::optional<Token> Tokenizer::eos() const { return parts_->eos; }
bool Tokenizer::adds_bos() const { return parts_->adds_bos; }

bool Tokenizer::is_control(Token token) const {
  return parts_->vocabulary.contains(token) && parts_->vocabulary.kind(token) == Kind::kControl;
}

bool Tokenizer::ends_generation(Token token) const {
  return std::ranges::find(parts_->endings, token) != parts_->endings.end();
}

}  // namespace quern
