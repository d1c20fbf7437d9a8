#include "text/chat/stand_ins.h"

#include <random>

#include "base/strings.h"

namespace quern::chat {
namespace {

constexpr char kEnd = 'z';

}  // namespace

void append(MarkedText& prompt, std::string_view text, bool literal) {
  if (literal && !text.empty()) prompt.literal.push_back({prompt.text.size(), prompt.text.size() + text.size()});
  prompt.text += text;
}

StandIns::StandIns() {
  std::random_device source;
  for (int i = 0; i < 4; ++i) secret_ += fmt::format("q{:08x}", source());
}

// The secret, the text in hexadecimal and a last letter.
std::string StandIns::hide(std::string_view text) const {
  std::string hidden = secret_;
  for (const uint8_t byte : text) hidden += fmt::format("{:02x}", byte);
  return hidden + kEnd;
}

MarkedText StandIns::restore(MarkedText rendered,
                             const std::function<void(const std::string&, MarkedText&)>& write) const {
  if (rendered.text.find(secret_) == std::string::npos) return rendered;
  const std::string_view text = rendered.text;
  MarkedText result;
  size_t done = 0;
  for (const auto [begin, end] : rendered.literal) {
    append(result, text.substr(done, begin - done), false);
    std::string_view rest = text.substr(begin, end - begin);
    for (size_t at = rest.find(secret_); at != std::string_view::npos; at = rest.find(secret_)) {
      append(result, rest.substr(0, at), true);
      rest.remove_prefix(at + secret_.size());
      std::string hidden;
      while (const std::optional<uint32_t> byte = take_hex(rest, 2)) hidden += static_cast<char>(*byte);
      if (take_prefix(rest, {&kEnd, 1})) write(hidden, result);
    }
    append(result, rest, true);
    done = end;
  }
  append(result, text.substr(done), false);
  return result;
}

}  // namespace quern::chat
