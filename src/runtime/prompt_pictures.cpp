#include "runtime/prompt_pictures.h"

#include <openssl/sha.h>

#include "base/strings.h"
#include "pictures/decode.h"
#include "runtime/vision.h"

namespace quern {
namespace {

PromptTile::Digest digest_of(std::string_view bytes) {
  PromptTile::Digest digest = {};
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), digest.data());
  return digest;
}

// Labels that name no format, such as application/octet-stream, claim nothing.
void check_label(std::string_view label, std::string_view media_type) {
  if (label == "image/jpg") label = "image/jpeg";
  if (label == media_type || label.empty() || label == "image/*" || label == "application/octet-stream") return;
  fail("the picture is mislabelled: it is {}, but was sent as {}", media_type, gguf::describe(std::string(label)));
}

}  // namespace

class PromptPictures::Picture {
 public:
  Picture(Vision& vision, std::string file, pictures::Size size)
      : vision_(vision), file_(std::move(file)), layout_(plan_layout(vision.model().tiling, size)) {}

  const std::string& file() const { return file_; }
  const std::string& markers() const { return layout_.markers; }

  // All but their positions and `encode`.
  std::vector<PromptTile> tiles() const {
    std::string facts = fmt::format("{} {}", vision_.identity(), fmt::join(digest_of(file_), " "));
    for (const auto& [size, tile, from_previous] : layout_.views)
      facts += fmt::format(", {} {} {} {}", size.width, size.height, tile.width, tile.height);
    const int side = vision_.model().tiling.token_side;
    std::vector<PromptTile> all;
    for (const auto [width, height] : layout_.tiles())
      all.push_back({0, width / side, height / side, digest_of(fmt::format("{}; {}", facts, all.size()))});
    return all;
  }

  int64_t tokens() const {
    const int side = vision_.model().tiling.token_side;
    int64_t pixels = 0;
    for (const pictures::Size tile : layout_.tiles()) pixels += tile.area();
    return pixels / side / side;
  }

  // Only the engine thread calls this.
  std::vector<float> encode(size_t index) {
    if (pixels_.empty()) pixels_ = cut_tiles(pictures::decode(file_), layout_, vision_.model().tiling.filter);
    std::vector<float> features = vision_.encode(pixels_[index]);
    if (index + 1 == pixels_.size()) pixels_.clear();
    return features;
  }

 private:
  Vision& vision_;
  std::string file_;
  pictures::Layout layout_;
  std::vector<pictures::Image> pixels_;  // of each tile, until the last is encoded
};

std::string PromptPictures::add(PictureFile file, bool is_new) {
  return with_field(file.field, [&] {
    const auto [media_type, size] = pictures::read_header(file.bytes);
    if (is_new) check_label(file.label, media_type);
    if (std::ssize(pictures_) == kMaxPictures || pixels_ + size.area() > kMaxPixels)
      fail("a prompt may have {} pictures and {} pixels in all, and this one is beyond that", kMaxPictures, kMaxPixels);
    pixels_ += size.area();
    auto picture = std::make_shared<Picture>(*model_.vision, std::move(file.bytes), size);
    // Damage must show before a reply begins. A prompt that cannot fit is refused without that work.
    if (tokens_ + picture->tokens() <= model_.engine.capacity().context) pictures::decode(picture->file());
    tokens_ += picture->tokens();
    pictures_.push_back(std::move(picture));
    return stand_ins_.hide(std::to_string(pictures_.size() - 1));
  });
}

MarkedText PromptPictures::restore(MarkedText rendered) {
  shown_.clear();
  return stand_ins_.restore(std::move(rendered), [this](const std::string& number, MarkedText& prompt) {
    const size_t index = parse_integer<size_t>(number).value_or(pictures_.size());
    if (index >= pictures_.size()) fail("the chat template has changed a picture's place in the prompt");
    // A template that puts a space before a message's text, as SmolVLM's does, puts none before a picture.
    const bool follows_template = prompt.literal.empty() || prompt.literal.back().end < prompt.text.size();
    if (follows_template && prompt.text.ends_with(": ")) prompt.text.pop_back();
    prompt.text += shown_.emplace_back(pictures_[index])->markers();
  });
}

std::vector<PromptTile> PromptPictures::expand(std::vector<Token>& tokens, std::vector<int>& boundaries) const {
  if (shown_.empty()) return {};
  const auto [marker, opens] = model_.vision->model().tiling.anchor();
  const std::optional<Token> anchor = model_.tokenizer.find(marker);
  if (!anchor) fail("the model's vocabulary lacks the token {}, which pictures need", marker);

  std::vector<Token> expanded;
  std::vector<int> moved;
  auto next = tokens.begin();
  auto boundary = boundaries.begin();
  const auto copy_up_to = [&](auto end) {
    for (; boundary != boundaries.end() && *boundary <= end - tokens.begin(); ++boundary)
      moved.push_back(*boundary - (next - tokens.begin()) + std::ssize(expanded));
    expanded.insert(expanded.end(), next, end);
    next = end;
  };
  std::vector<PromptTile> tiles;
  for (const std::shared_ptr<Picture>& picture : shown_) {
    for (size_t index = 0; PromptTile & tile : picture->tiles()) {
      copy_up_to(std::find(next, tokens.end(), *anchor));
      if (next == tokens.end())
        fail("the model's tokenizer does not read {} as one token, which pictures need", marker);
      ++next;
      if (opens) expanded.push_back(*anchor);
      tile.position = std::ssize(expanded);
      tile.encode = [picture, own = index++] { return picture->encode(own); };
      expanded.insert(expanded.end(), tile.columns * tile.rows, opens ? 0 : *anchor);
      tiles.push_back(std::move(tile));
    }
    // Another question about the picture parts from this one here.
    moved.push_back(std::ssize(expanded));
  }
  if (std::find(next, tokens.end(), *anchor) != tokens.end())
    fail("the prompt has the token {} without a picture", marker);
  copy_up_to(tokens.end());
  tokens = std::move(expanded);
  boundaries = std::move(moved);
  return tiles;
}

RenderedChat PromptPictures::render(const PromptBuilder& prompts, const nlohmann::ordered_json& messages,
                                    PromptOptions options) {
  options.pictures = reader();
  RenderedChat chat = {prompts.build(messages, options)};
  chat.tiles = expand(chat.tokens, chat.boundaries);
  return chat;
}

}  // namespace quern
