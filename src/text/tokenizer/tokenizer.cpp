#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/strings.h"
#include "text/tokenizer/encoder.h"
#include "text/tokenizer/endings.h"
#include "text/tokenizer/nfc.h"
#include "text/tokenizer/special_tokens.h"
#include "text/tokenizer/unused.h"
#include "text/tokenizer/vocabulary.h"
#include "text/utf8.h"

namespace quern {
namespace {

using tokenizer::Kind;
using tokenizer::kNoToken;
using tokenizer::PreTokenizer;
using tokenizer::Spelling;
using Level = tokenizer::SpecialTokens::Level;

// Encoders count in 32 bits, and normalization can triple a text's length.
constexpr size_t kLongestText = size_t{1} << 30;

// BPE over bytes, SentencePiece's BPE, BPE over characters, WordPiece and Unigram.
enum class Model { kGpt2, kLlama, kGemma4, kBert, kT5 };

Model find_model(const gguf::Metadata& metadata) {
  const auto name = metadata.text("tokenizer.ggml.model");
  if (!name) fail("the file has no tokenizer: tokenizer.ggml.model is missing");
  // Ollama's files name Gemma 4's tokenizer in the second key.
  if (name == "gemma4" || metadata.text("tokenizer.ggml.pre") == "gemma4") return Model::kGemma4;
  if (name == "llama") return Model::kLlama;
  if (name == "bert") return Model::kBert;
  if (name == "t5") return Model::kT5;
  if (name == "gpt2") {
    const PreTokenizer* pre = tokenizer::pre_tokenizer_named(metadata.text("tokenizer.ggml.pre").value_or(""));
    return pre != nullptr && pre->has(PreTokenizer::kCharacters) ? Model::kGemma4 : Model::kGpt2;
  }
  fail("the tokenizer {} (tokenizer.ggml.model) is not supported; gpt2, llama, gemma4, bert and t5 are",
       gguf::describe(std::string(*name)));
}

// Which stretches of text between special tokens get a space in front.
enum class SpacePrefix {
  kNone,
  kEach,
  kEachWithout,   // unless it has one
  kFirstWithout,  // the same, but only at the very start
};

SpacePrefix read_space_prefix(const gguf::Metadata& metadata, Model model) {
  const auto scheme = metadata.text("tokenizer.ggml.metaspace.prepend_scheme");
  if (scheme && scheme != "always" && scheme != "first" && scheme != "never") {
    fail("tokenizer.ggml.metaspace.prepend_scheme is {}, but must be always, first or never",
         gguf::describe(std::string(*scheme)));
  }
  const auto wanted = metadata.flag("tokenizer.ggml.add_space_prefix");
  if (scheme == "never" || !wanted.value_or(model == Model::kLlama || model == Model::kBert || scheme))
    return SpacePrefix::kNone;
  if (scheme) return scheme == "first" ? SpacePrefix::kFirstWithout : SpacePrefix::kEachWithout;
  if (metadata.text("tokenizer.ggml.model") != "gpt2") return SpacePrefix::kEach;
  // Converters copy the setting from any checkpoint, but of the tokenizers of this model only GPT-2's obeys it.
  return metadata.text("tokenizer.ggml.pre") == "gpt-2" ? SpacePrefix::kEachWithout : SpacePrefix::kNone;
}

// The tokens that swallow the white space after them. Phi-3's files do not list theirs, which are nearly all of its
// special tokens.
std::vector<Token> find_right_stripping(const gguf::Metadata& metadata, Model model,
                                        const tokenizer::Vocabulary& vocabulary) {
  constexpr std::string_view kKey = "tokenizer.ggml.rstrip_token_ids";
  const std::string name = lower_case(metadata.text("general.name").value_or(""));
  const bool is_phi3 = metadata.text("general.architecture") == "phi3" || name.find("phi-3") != std::string::npos ||
                       name.find("phi3") != std::string::npos;
  if (model != Model::kLlama || !is_phi3 || metadata.integers(kKey)) return vocabulary.listed(metadata, kKey);
  std::vector<Token> tokens;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view text = vocabulary.piece(token);
    const bool is_special = vocabulary.kind(token) != Kind::kNormal && vocabulary.kind(token) != Kind::kByte;
    if (is_special && text != "<unk>" && text != "<s>" && text != "<|endoftext|>") tokens.push_back(token);
  }
  return tokens;
}

Level level_of(EncodeOptions options) { return options.parse_special ? Level::kControl : Level::kUserDefined; }

}  // namespace

struct Tokenizer::Parts {
  Parts(const gguf::Metadata& metadata, Model model)
      : vocabulary(metadata, model == Model::kGpt2 ? Spelling::kByteLevel : Spelling::kSpaceMark),
        suppressed(vocabulary.listed(metadata, "tokenizer.ggml.suppress_tokens")),
        space_prefix(read_space_prefix(metadata, model)) {
    tokenizer::refuse_unused(metadata);
    find_boundary_tokens(metadata, model);
    for (const Token token : vocabulary.listed(metadata, "tokenizer.ggml.lstrip_token_ids")) strips_left.insert(token);
    for (const Token token : find_right_stripping(metadata, model, vocabulary)) strips_right.insert(token);
    specials.emplace(vocabulary, metadata.text("tokenizer.chat_template").value_or(""));

    const auto wants_bos = metadata.flag("tokenizer.ggml.add_bos_token");
    if (model == Model::kLlama) {
      encoder = tokenizer::make_sentence_piece_encoder(metadata, vocabulary);
      adds_bos = wants_bos.value_or(bos.has_value());
    } else if (model == Model::kBert || model == Model::kT5) {
      encoder = (model == Model::kBert ? tokenizer::make_word_piece_encoder : tokenizer::make_unigram_encoder)(
          metadata, vocabulary);
      adds_bos = model == Model::kBert || wants_bos.value_or(false);
    } else {
      const PreTokenizer& pre = tokenizer::find_pre_tokenizer(metadata, vocabulary);
      encoder = (model == Model::kGpt2 ? tokenizer::make_byte_encoder : tokenizer::make_line_encoder)(metadata,
                                                                                                      vocabulary, pre);
      adds_bos = pre.has(PreTokenizer::kNeedsBos) || wants_bos.value_or(pre.has(PreTokenizer::kAddsBos) && bos);
      nfc = pre.has(PreTokenizer::kNfc);
      normalize = pre.normalize;
    }
    nfc = metadata.flag("tokenizer.ggml.normalizer.nfc").value_or(nfc);
    adds_eos = model == Model::kBert || metadata.flag("tokenizer.ggml.add_eos_token").value_or(model == Model::kT5);
    if (adds_bos && !bos) fail("texts must start with a BOS token, but tokenizer.ggml.bos_token_id is missing");
    if (adds_eos && !eos) fail("texts must end with an EOS token, but tokenizer.ggml.eos_token_id is missing");
  }

  void find_boundary_tokens(const gguf::Metadata& metadata, Model model) {
    bos = vocabulary.named(metadata, "bos");
    eos = vocabulary.named(metadata, "eos");
    if (model == Model::kBert) {
      if (!bos || vocabulary.named(metadata, "cls")) bos = vocabulary.required(metadata, "cls", "[CLS]");
      if (!eos || vocabulary.named(metadata, "seperator")) eos = vocabulary.required(metadata, "seperator", "[SEP]");
    }
    if (!bos && model != Model::kGpt2) bos = find(model == Model::kGemma4 ? "<bos>" : "<s>");
    if (!eos && model != Model::kGpt2) eos = find(model == Model::kGemma4 ? "<eos>" : "</s>");

    endings = tokenizer::mark_endings(metadata, vocabulary);
    if (eos) endings.push_back(*eos);
    for (const auto token : {bos, eos, vocabulary.named(metadata, "fim_pre"), vocabulary.named(metadata, "fim_suf"),
                             vocabulary.named(metadata, "fim_mid")}) {
      if (token) vocabulary.treat_as_control(*token);
    }
  }

  std::optional<Token> find(std::string_view text) const {
    const Token token = vocabulary.find(text);
    return token == kNoToken ? std::nullopt : std::optional(token);
  }

  // The result may lie in `changed`.
  std::string_view normalized(std::string_view text, std::string& changed) const {
    if (nfc) text = changed = tokenizer::to_nfc(text);
    if (normalize != nullptr) text = changed = normalize(text);
    return text;
  }

  void append_plain(std::string_view text, bool at_start, std::vector<Token>& tokens) const {
    std::string changed;
    text = normalized(text, changed);
    const bool lacks_space = !text.starts_with(' ') && !text.starts_with("\u2581");
    if (space_prefix == SpacePrefix::kEach || (space_prefix == SpacePrefix::kEachWithout && lacks_space) ||
        (space_prefix == SpacePrefix::kFirstWithout && lacks_space && at_start)) {
      text = changed = std::string(" ").append(text);
    }
    encoder->append(text, tokens);
  }

  std::vector<Token> encode(std::string_view text, std::span<const MarkedText::Range> literal, Level level,
                            bool may_add_bos, bool may_add_eos) const {
    if (text.size() > kLongestText) fail("the text has {} bytes; the limit is {}", text.size(), kLongestText);
    const auto matches = specials->find_all(text, literal, level);

    std::vector<Token> tokens;
    tokens.reserve(text.size() / 2 + 2);
    // Some templates leave a blank line in front of theirs.
    const bool has_bos = !matches.empty() && matches.front().token == bos &&
                         matches.front().begin <= (level == Level::kLostMarkers ? text.find_first_not_of(" \n") : 0);
    if (may_add_bos && adds_bos && !has_bos) tokens.push_back(*bos);

    size_t done = 0;
    bool strips = false;
    const auto append_until = [&](size_t end, Token next) {
      std::string_view plain = text.substr(done, end - done);
      if (strips) plain = without_leading_spaces(plain);
      if (strips_left.contains(next)) plain = without_trailing_spaces(plain);
      if (!plain.empty()) append_plain(plain, done == 0, tokens);
    };
    for (const auto& match : matches) {
      append_until(match.begin, match.token);
      tokens.push_back(match.token);
      done = match.end;
      strips = strips_right.contains(match.token);
    }
    append_until(text.size(), kNoToken);

    const bool has_eos = !matches.empty() && done == text.size() && matches.back().token == eos;
    if (may_add_eos && adds_eos && !has_eos) tokens.push_back(*eos);
    return tokens;
  }

  tokenizer::Vocabulary vocabulary;
  std::optional<tokenizer::SpecialTokens> specials;  // made once the control tokens are known
  std::unique_ptr<tokenizer::Encoder> encoder;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> endings;
  std::vector<Token> suppressed;
  // Tokens that swallow the spaces before them, and after them.
  std::unordered_set<Token> strips_left;
  std::unordered_set<Token> strips_right;
  SpacePrefix space_prefix;
  bool adds_bos = false;
  bool adds_eos = false;
  bool nfc = false;
  std::string (*normalize)(std::string_view) = nullptr;
};

Tokenizer::Tokenizer(const gguf::Metadata& metadata)
    : parts_(std::make_unique<Parts>(metadata, find_model(metadata))) {}
Tokenizer::~Tokenizer() = default;
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  return parts_->encode(text, {}, level_of(options), options.add_special, options.add_special);
}

std::vector<Token> Tokenizer::encode(const MarkedText& marked, EncodeOptions options) const {
  return parts_->encode(marked.text, marked.literal, level_of(options), options.add_special, options.add_special);
}

std::vector<Token> Tokenizer::encode_chat(const MarkedText& marked) const {
  return parts_->encode(marked.text, marked.literal, Level::kLostMarkers, /*may_add_bos=*/true, /*may_add_eos=*/false);
}

size_t Tokenizer::longest_word(std::string_view text) const {
  std::string changed;
  return parts_->encoder->longest_word(parts_->normalized(text, changed));
}

std::string_view Tokenizer::piece(Token token, bool show_control) const {
  const auto& vocabulary = parts_->vocabulary;
  if (!vocabulary.contains(token)) return {};
  const bool hidden = vocabulary.kind(token) == Kind::kControl || vocabulary.kind(token) == Kind::kUnused;
  return hidden && !show_control ? std::string_view() : vocabulary.piece(token);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool show_control) const {
  std::string text;
  const SpacePrefix prefix = parts_->space_prefix;
  bool prefixed = prefix != SpacePrefix::kNone;
  for (const Token token : tokens) {
    if (!parts_->vocabulary.contains(token)) continue;
    const Kind kind = parts_->vocabulary.kind(token);
    const bool special = kind != Kind::kNormal && kind != Kind::kByte;
    std::string_view bytes = piece(token, show_control);
    if (prefixed && !special && bytes.starts_with(' ')) bytes.remove_prefix(1);
    text += bytes;
    prefixed = special &&
               (prefix == SpacePrefix::kFirstWithout ? prefixed && token == parts_->bos : prefix != SpacePrefix::kNone);
  }
  return text;
}

std::optional<Token> Tokenizer::find(std::string_view text) const { return parts_->find(text); }
int Tokenizer::size() const { return parts_->vocabulary.size(); }
std::optional<Token> Tokenizer::bos() const { return parts_->bos; }
std::optional<Token> Tokenizer::eos() const { return parts_->eos; }
bool Tokenizer::adds_bos() const { return parts_->adds_bos; }
bool Tokenizer::adds_eos() const { return parts_->adds_eos; }
std::span<const Token> Tokenizer::suppressed() const { return parts_->suppressed; }

bool Tokenizer::is_control(Token token) const {
  return parts_->vocabulary.contains(token) && parts_->vocabulary.kind(token) == Kind::kControl;
}

bool Tokenizer::ends_generation(Token token) const {
  return std::ranges::find(parts_->endings, token) != parts_->endings.end();
}

}  // namespace quern
