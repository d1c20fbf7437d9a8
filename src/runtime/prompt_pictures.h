#pragma once

#include <filesystem>
#include <memory>

#include "runtime/model_view.h"
#include "runtime/picture_parts.h"
#include "text/chat/conversation.h"
#include "text/chat/parts.h"
#include "text/chat/stand_ins.h"

namespace quern {

// A conversation's prompt, with the tokens of its pictures.
struct RenderedChat : ChatPrompt {
  std::vector<PromptTile> tiles;
};

// Collects the pictures of one prompt. It keeps only their files: pixels are made again if the engine needs them.
class PromptPictures final : public chat::PictureReader {
 public:
  static constexpr int kMaxPictures = 1024;
  static constexpr int64_t kMaxPixels = 1 << 30;

  explicit PromptPictures(const ModelView& model, std::filesystem::path media_folder = {})
      : model_(model), media_folder_(std::move(media_folder)) {}

  // Null if the model takes no pictures.
  chat::PictureReader* reader() { return model_.vision != nullptr ? this : nullptr; }
  std::string read(const Field& part, bool is_new) override {
    return add(read_picture_part(part, media_folder_), is_new);
  }
  // The same for a file.
  std::string add(PictureFile file, bool is_new);
  MarkedText restore(MarkedText rendered) override;

  // `messages` may hold both parts and stand-ins.
  RenderedChat render(const PromptBuilder& prompts, const nlohmann::ordered_json& messages, PromptOptions options);
  // Gives the tiles their tokens, in those of the text that was last restored, and moves the boundaries to suit.
  std::vector<PromptTile> expand(std::vector<Token>& tokens, std::vector<int>& boundaries) const;

 private:
  class Picture;

  ModelView model_;
  std::filesystem::path media_folder_;
  chat::StandIns stand_ins_;
  std::vector<std::shared_ptr<Picture>> pictures_;
  std::vector<std::shared_ptr<Picture>> shown_;  // in the order of that text
  int64_t pixels_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace quern
