#include "convert/tokenizer.h"

#include "base/error.h"
#include "base/os/mapped_file.h"
#include "base/strings.h"
#include "convert/checkpoint_files.h"
#include "convert/vocabulary.h"

namespace quern::convert {
namespace {

// Over the years Transformers has kept each of a tokenizer's settings in several files. Any may be absent.
struct Sources {
  std::filesystem::path folder;
  Json config;
  Json tokenizer = Json::read_optional(folder / "tokenizer.json");
  Json settings = Json::read_optional(folder / "tokenizer_config.json");
  Json special_tokens = Json::read_optional(folder / "special_tokens_map.json");
  Json generation = Json::read_optional(folder / "generation_config.json");
};

Vocabulary read_vocabulary(const Sources& sources, std::string_view architecture, int64_t rows) {
  const auto fitting = [rows](Vocabulary vocabulary, const std::filesystem::path& path) {
    if (std::ssize(vocabulary.pieces) > rows) {
      fail("{} has {} tokens, but the model has only {} embeddings", path.string(), vocabulary.pieces.size(), rows);
    }
    return vocabulary;
  };
  if (const auto path = sources.folder / "tiktoken.model"; architecture.starts_with("kimi") && exists(path)) {
    Vocabulary vocabulary = fitting(read_tiktoken(path), path);
    vocabulary.pre = "kimi-k2";
    return vocabulary;
  }
  if (std::optional<Vocabulary> vocabulary = read_encoder_vocabulary(sources.tokenizer, rows))
    return *std::move(vocabulary);
  Scheme scheme = architecture == "gemma4" ? Scheme::kGemma4 : Scheme::kSentencePiece;
  if (is_byte_level(sources.tokenizer)) scheme = Scheme::kByteLevel;
  if (const auto path = sources.folder / "tokenizer.model"; scheme == Scheme::kSentencePiece && exists(path)) {
    return fitting(read_sentencepiece(path), path);
  }
  if (!sources.tokenizer) {
    fail("{} has no tokenizer.json, nor another tokenizer file that this model can use", sources.folder.string());
  }
  return read_tokenizer_json(sources.tokenizer, scheme, rows);
}

// llama.cpp leaves control tokens out of a reply, and its parser of Gemma 4's tool calls and reasoning needs these.
void show_reply_markers(std::vector<Piece>& pieces) {
  const Names markers = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                         "<|tool_response>", "<tool_response|>", "<|\"|>"};
  for (Piece& piece : pieces) {
    if (piece.kind == TokenKind::kControl && contains(markers, piece.text)) piece.kind = TokenKind::kUserDefined;
  }
}

void place_added_tokens(const Sources& sources, std::vector<Piece>& pieces) {
  const auto place = [&](int64_t id, const std::string& text, bool special) {
    // Fine-tunes often declare a padding token that the model has no row for.
    if (id < 0 || id >= std::ssize(pieces)) return;
    Piece& piece = pieces[id];
    if (piece.text == text && piece.kind != TokenKind::kNormal && piece.kind != TokenKind::kUserDefined) return;
    // Some checkpoints forget to mark their markers as special, which would let a user's text forge them.
    const bool marker = text.starts_with("<|") && text.ends_with("|>");
    piece.text = text;
    piece.kind = special || marker ? TokenKind::kControl : TokenKind::kUserDefined;
  };
  for (const auto& [text, id] : Json::read_optional(sources.folder / "added_tokens.json").members()) {
    place(id.integer(), text, false);
  }
  for (const Json& token : sources.tokenizer["added_tokens"].items()) {
    place(token["id"].integer(), token["content"].text(), token["special"].flag_or(false));
    token["single_word"].require_flag(false);
  }
  for (const auto& [number, token] : sources.settings["added_tokens_decoder"].members()) {
    place(parse_integer<int64_t>(number).value_or(-1), token["content"].text(), token["special"].flag_or(false));
  }
}

std::string scheme_name(Scheme scheme) {
  switch (scheme) {
    case Scheme::kByteLevel: return "gpt2";
    case Scheme::kGemma4: return "gemma4";
    case Scheme::kWordPiece: return "bert";
    case Scheme::kUnigram: return "t5";
    default: return "llama";
  }
}

void set_tokens(const Vocabulary& vocabulary, gguf::Metadata& metadata) {
  std::vector<std::string> texts;
  std::vector<int32_t> kinds;
  std::vector<float> scores;
  for (const Piece& piece : vocabulary.pieces) {
    const bool padding = piece.text.empty();
    texts.push_back(padding ? fmt::format("[PAD{}]", texts.size()) : piece.text);
    kinds.push_back(static_cast<int32_t>(padding ? TokenKind::kUnused : piece.kind));
    scores.push_back(piece.score);
  }
  metadata.set("tokenizer.ggml.tokens", std::move(texts));
  metadata.set("tokenizer.ggml.token_type", std::move(kinds));
  metadata.set("tokenizer.ggml.model", scheme_name(vocabulary.scheme));
  if (vocabulary.scheme != Scheme::kGemma4) metadata.set("tokenizer.ggml.pre", vocabulary.pre);
  if (vocabulary.ignore_merges) metadata.set("tokenizer.ggml.ignore_merges", *vocabulary.ignore_merges);
  for (const auto& [key, value] : vocabulary.keys.entries()) metadata.set(key, value);
  if (vocabulary.scheme == Scheme::kSentencePiece || vocabulary.scheme == Scheme::kUnigram) {
    metadata.set("tokenizer.ggml.scores", std::move(scores));
  } else if (vocabulary.scheme != Scheme::kWordPiece) {
    metadata.set("tokenizer.ggml.merges", vocabulary.merges);
  }
}

// The ids under a key that holds one or a list, less those that are not in the vocabulary.
std::vector<uint32_t> ids_in(const Json& value, int64_t tokens) {
  std::vector<uint32_t> ids;
  for (const Json& id : !value || value.is_array() ? value.items() : std::vector{value}) {
    if (id.integer() >= 0 && id.integer() < tokens) ids.push_back(id.integer());
  }
  return ids;
}

// `role` is "bos", "eos", "unk" or "pad".
std::optional<uint32_t> special_id(const Sources& sources, const std::vector<Piece>& pieces, const std::string& role) {
  if (const Json token = sources.settings[role + "_token"].otherwise(sources.special_tokens[role + "_token"])) {
    const auto found = std::ranges::find(pieces, token["content"].otherwise(token).text(), &Piece::text);
    if (found != pieces.end()) return found - pieces.begin();
  }
  const std::string key = role + "_token_id";
  const std::vector<uint32_t> ids = ids_in(sources.config[key].otherwise(sources.generation[key]), std::ssize(pieces));
  return ids.empty() ? std::nullopt : std::optional(ids[0]);
}

// llama.cpp has keys for only two more tokens that end a reply, so those that it knows by their text take none. Quern
// and Ollama also read a list.
void set_other_endings(std::vector<uint32_t> ids, const std::vector<Piece>& pieces, gguf::Metadata& metadata) {
  const Names known = {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "<end_of_turn>"};
  std::erase_if(ids, [&](uint32_t id) {
    return metadata.integer("tokenizer.ggml.eos_token_id") == id || contains(known, pieces[id].text);
  });
  if (!ids.empty()) metadata.set("tokenizer.ggml.eot_token_id", ids[0]);
  if (ids.size() > 1) metadata.set("tokenizer.ggml.eom_token_id", ids[1]);
  if (ids.size() > 2) metadata.set("tokenizer.ggml.eos_token_ids", std::vector<int32_t>(ids.begin(), ids.end()));
}

// What tokenizer.json puts around a text, as a list of special tokens and the text itself.
std::vector<Json> text_template(const Json& tokenizer) {
  const Json processor = tokenizer["post_processor"];
  for (const Json& step : processor["processors"].items()) {
    if (step["single"]) return step["single"].items();
  }
  return processor["single"].items();
}

// The tokens that tokenizer.json puts before and after each text.
struct Frame {
  bool stated = false;
  std::optional<uint32_t> first;
  std::optional<uint32_t> last;
};

Frame read_frame(const Json& tokenizer, const std::vector<Piece>& pieces) {
  const auto id_of = [&](const Json& name) -> uint32_t {
    const auto found = std::ranges::find(pieces, name.text(), &Piece::text);
    if (found == pieces.end()) name.reject("is not in the vocabulary");
    return found - pieces.begin();
  };
  // BERT's and RoBERTa's own processors each hold a token and its id.
  if (const Json own = tokenizer["post_processor"]; !own["cls"].items().empty() && !own["sep"].items().empty())
    return {true, id_of(own["cls"].items()[0]), id_of(own["sep"].items()[0])};
  Frame frame;
  for (const Json& part : text_template(tokenizer)) {
    const Json name = part["SpecialToken"]["id"];
    if (!name) {
      frame.stated = true;
      continue;
    }
    std::optional<uint32_t>& place = frame.stated ? frame.last : frame.first;
    if (place) name.reject("is a second token at one end of each text, which GGUF cannot express");
    place = id_of(name);
  }
  return frame;
}

// Lists the tokens that swallow the spaces on one side: `side` is "lstrip" or "rstrip".
void set_stripping_tokens(const Sources& sources, const std::string& side, gguf::Metadata& metadata) {
  std::vector<int32_t> ids;
  for (const Json& token : sources.tokenizer["added_tokens"].items()) {
    if (token[side].flag_or(false)) ids.push_back(token["id"].count_from_zero_or(0));
  }
  // Without a list, Phi-3's tokens are taken to swallow what follows them.
  const bool overrides = side == "rstrip" && sources.tokenizer && metadata.text("general.architecture") == "phi3";
  if (!ids.empty() || overrides) metadata.set("tokenizer.ggml." + side + "_token_ids", std::move(ids));
}

void set_special_tokens(const Sources& sources, const Vocabulary& vocabulary, gguf::Metadata& metadata) {
  const std::vector<Piece>& pieces = vocabulary.pieces;
  for (const auto& [role, name] : {std::pair{"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"pad", "padding"}}) {
    if (const auto id = special_id(sources, pieces, role))
      metadata.set(fmt::format("tokenizer.ggml.{}_token_id", name), *id);
  }
  const Frame frame = read_frame(sources.tokenizer, pieces);
  const bool default_bos = vocabulary.scheme != Scheme::kByteLevel && !sources.tokenizer;
  const bool bos = vocabulary.scheme == Scheme::kGemma4 ||
                   sources.settings["add_bos_token"].flag_or(frame.stated ? frame.first.has_value() : default_bos);
  const bool eos = sources.settings["add_eos_token"].flag_or(frame.last.has_value());
  for (const char* side : {"lstrip", "rstrip"}) set_stripping_tokens(sources, side, metadata);
  metadata.set("tokenizer.ggml.add_bos_token", bos);
  metadata.set("tokenizer.ggml.add_eos_token", eos);

  // GGUF can put only BOS and EOS around a text, so other tokens take those roles. The former EOS still ends a reply.
  std::vector<uint32_t> endings =
      ids_in(sources.generation["eos_token_id"].otherwise(sources.config["eos_token_id"]), std::ssize(pieces));
  if (bos && frame.first) metadata.set("tokenizer.ggml.bos_token_id", *frame.first);
  if (eos && frame.last) {
    const auto former = special_id(sources, pieces, "eos");
    if (former && std::ranges::count(endings, *former) == 0) endings.push_back(*former);
    metadata.set("tokenizer.ggml.eos_token_id", *frame.last);
    if (sources.settings["sep_token"]) metadata.set("tokenizer.ggml.seperator_token_id", *frame.last);
  }
  set_other_endings(std::move(endings), pieces, metadata);
}

void set_text_changes(const Sources& sources, const Vocabulary& vocabulary, gguf::Metadata& metadata) {
  if (vocabulary.scheme == Scheme::kByteLevel) {
    if (sources.tokenizer) metadata.set("tokenizer.ggml.normalizer.nfc", normalizes_to_nfc(sources.tokenizer));
    return;
  }
  if (vocabulary.scheme == Scheme::kWordPiece || vocabulary.scheme == Scheme::kUnigram)
    return metadata.set("tokenizer.ggml.add_space_prefix", vocabulary.add_space_prefix);
  metadata.set("tokenizer.ggml.add_space_prefix",
               sources.settings["add_prefix_space"].flag_or(vocabulary.add_space_prefix));
  if (const std::string scheme = prepend_scheme(sources.tokenizer); !scheme.empty()) {
    metadata.set("tokenizer.ggml.metaspace.prepend_scheme", scheme);
  }
}

std::string read_template(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const MappedFile file(path);
  const std::string text(file.bytes().begin(), file.bytes().end());
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

void set_chat_templates(const Sources& sources, gguf::Metadata& metadata) {
  const std::string key = "tokenizer.chat_template";
  if (const auto path = sources.folder / kToolTemplateFile; std::filesystem::exists(path)) {
    metadata.set(key + ".tool_use", read_template(path));
  }
  if (const auto path = sources.folder / "chat_template.jinja"; std::filesystem::exists(path)) {
    return metadata.set(key, read_template(path));
  }
  const Json templates = sources.settings["chat_template"].otherwise(
      Json::read_optional(sources.folder / "chat_template.json")["chat_template"]);
  if (templates.is_text()) return metadata.set(key, templates.text());
  for (const Json& named : templates.items()) {
    const std::string name = named["name"].text();
    metadata.set(name == "default" ? key : fmt::format("{}.{}", key, name), named["template"].text());
  }
}

}  // namespace

void import_tokenizer(const std::filesystem::path& folder, const Json& config, int64_t rows, gguf::Metadata& metadata) {
  const Sources sources = {.folder = folder, .config = config};
  Vocabulary vocabulary = read_vocabulary(sources, metadata.text("general.architecture").value_or(""), rows);
  vocabulary.pieces.resize(rows);
  place_added_tokens(sources, vocabulary.pieces);
  if (vocabulary.scheme == Scheme::kGemma4) show_reply_markers(vocabulary.pieces);
  set_tokens(vocabulary, metadata);
  set_special_tokens(sources, vocabulary, metadata);
  set_text_changes(sources, vocabulary, metadata);
  set_chat_templates(sources, metadata);
}

}  // namespace quern::convert
