#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>

namespace quern::chat {

enum class IdForm : uint8_t {
  kAny,
  kShort,  // 9 letters and digits, as Mistral's templates demand
  kNamed,  // functions.NAME:NUMBER, as Kimi's models write them
};

// The form in which a template wants the fields of messages.
struct MessageShape {
  bool arguments_as_text = false;
  bool null_beside_calls = false;  // for content that is empty
  bool reasoning_always = false;   // even if it is empty
  bool reasoning_as_part = false;  // of the content
  IdForm ids = IdForm::kAny;

  // `messages` is in the form that read_messages gives.
  void apply(nlohmann::ordered_json& messages) const;
};

}  // namespace quern::chat
