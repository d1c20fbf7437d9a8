// The parts of a message's content, as any of the APIs writes them.
#pragma once

#include <string>
#include <string_view>

#include "base/json_field.h"
#include "text/marked_text.h"

namespace quern::chat {

// Takes the pictures of one conversation. A picture is new if the user has just sent it.
class PictureReader {
 public:
  virtual ~PictureReader() = default;

  // Returns a stand-in for the picture, or throws a FieldError.
  virtual std::string read(const Field& part, bool is_new) = 0;
  // Puts the pictures' markers in the place of their stand-ins.
  virtual MarkedText restore(MarkedText rendered) = 0;
};

bool is_picture(const Field& part);
// OpenAI's part for a picture's file.
nlohmann::ordered_json picture_part(std::string_view media_type, std::string_view file);

// Makes one text of a message's parts. A client cannot change its history, so a part that cannot be read is refused
// only if it is new, and otherwise becomes a note.
class PartJoiner {
 public:
  // `separator` goes between two texts. `pictures` may be null.
  PartJoiner(std::string_view separator, PictureReader* pictures) : separator_(separator), pictures_(pictures) {}

  void add_text(std::string_view text);
  void add_other(const Field& part, bool is_new);
  std::string take() { return std::move(text_); }

 private:
  std::string_view separator_;
  PictureReader* pictures_;
  std::string text_;
  bool follows_text_ = false;
};

}  // namespace quern::chat
