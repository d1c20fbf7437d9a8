#pragma once

#include <ctime>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "text/chat/chat_template.h"
#include "text/chat/message_shape.h"

namespace quern::chat {

// Words that no template holds, by which the parts of a sample conversation are found in the prompt.
namespace sample {
inline constexpr std::string_view kRules = "ZqRules", kReminder = "ZqReminder", kQuestion = "ZqQuestion",
                                  kFollowUp = "ZqFollowUp", kAnswer = "ZqAnswer", kThought = "ZqThought",
                                  kResult = "ZqResult", kTool = "zq_tool", kSecondTool = "zq_other", kId = "zqzqzqzqa",
                                  kSecondId = "zqzqzqzqb", kKey = "zqfirst", kSecondKey = "zqsecond",
                                  kValue = "ZqValue", kSecondValue = "ZqSecond", kOtherValue = "ZqOther";
}  // namespace sample

// What a template needs beside the messages.
struct TemplateNeeds {
  bool tools = false;          // an array of them, even if it is empty
  bool tools_as_text = false;  // in `functions`, with the date in `datetime`

  // Gives what to pass as `tools`, and adds to `variables`.
  const nlohmann::ordered_json* supply(const nlohmann::ordered_json* offered, nlohmann::ordered_json& variables,
                                       std::time_t now) const;
};

// Sets the variables by which templates turn reasoning on or off.
void switch_thinking(nlohmann::ordered_json& variables, bool on);

struct Probe {
  bool tools = true;  // they are offered, if the template can take them
  bool generation_prompt = false;
  bool thinking = true;
  nlohmann::ordered_json variables = nlohmann::ordered_json::object();
  nlohmann::ordered_json first_value = sample::kValue;  // of the first call
  std::string_view id = sample::kId;
};

// Renders short sample conversations. Each letter names a message:
//   s, S  system     u, U  user     t  a result
//   a  an answer     r  an answer with reasoning
//   c  a call        C  two calls   k  a call after an answer   R  a call with reasoning   K  a call with both
class Prober {
 public:
  // Finds `needs` and `shape`. The template must outlive the prober.
  explicit Prober(const ChatTemplate& chat_template);

  // The result is empty if the template fails.
  std::string render(std::string_view letters, const Probe& probe = {}) const;
  // The same, from the end of the question on.
  std::string reply(std::string_view letters, const Probe& probe = {}) const;

  TemplateNeeds needs;
  MessageShape shape;

 private:
  void find_needs();
  void find_shape();

  const ChatTemplate& template_;
  bool takes_tools_ = true;
};

// Empty unless `first` is there, and reaches to the end unless `second` follows.
std::string_view between(std::string_view text, std::string_view first, std::string_view second = {});

}  // namespace quern::chat
