#include "text/chat/call_learner.h"

#include <algorithm>

#include "base/strings.h"
#include "text/chat/markers.h"
#include "text/chat/value_stream.h"
#include "text/grammar/notation.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;
using namespace sample;

constexpr size_t kMaxMarker = 400;
constexpr size_t kNowhere = std::string_view::npos;

// A digit that stands alone counts the calls.
std::string with_holes(std::string_view written) {
  std::string text(written);
  for (const std::string_view name : {kTool, kSecondTool}) text = replaced(text, name, {&kNameHole, 1});
  for (const std::string_view id : {kId, kSecondId}) text = replaced(text, id, {&kIdHole, 1});
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    if (text[at] >= '0' && text[at] <= '2' && !is_name_byte(text[at + 1]) && !is_alphanumeric(text[at - 1]))
      text[at] = kNumberHole;
  }
  return text;
}

// The arguments within the text of a call.
struct Span {
  size_t begin;
  size_t end;
};

std::optional<Span> find_brackets(std::string_view text, size_t from) {
  const size_t key = text.find(kKey, from);
  if (key == kNowhere || key == 0) return std::nullopt;
  const size_t begin = text.find_last_not_of("\"' \t\n", key - 1);
  if (begin == kNowhere || begin < from || (text[begin] != '{' && text[begin] != '(')) return std::nullopt;
  ValueStream value(true);
  std::string json;
  for (size_t at = begin; at < text.size() && value.push(text[at], json); ++at) {
    if (value.done()) return Span{begin, at + 1};
  }
  return std::nullopt;
}

std::optional<Span> find_tags(std::string_view text, size_t from, const ParameterTags& tags) {
  const size_t begin = text.find(std::string(tags.start).append(kKey), from);
  const size_t last = text.find(std::string(kSecondValue).append(trim_end(tags.end)), begin);
  if (last == kNowhere) return std::nullopt;
  const size_t end = last + kSecondValue.size();
  return Span{begin, end + (text.substr(end).starts_with(tags.end) ? tags.end : trim_end(tags.end)).size()};
}

// Other values may show that the tag names a type, or that markup is quoted.
void learn_value_forms(const SampleTurns& turns, ParameterTags& tags) {
  const std::string plain_middle = tags.middles[0];
  const size_t closer = plain_middle.rfind('>');
  for (const Json& value : {Json(true), Json(), Json::array({1}), Json{{"a", 1}}, Json(1)}) {
    const std::string text = turns.reply("uc", {.first_value = value});
    const std::string_view rest = between(text, kKey, trim(tags.end));
    const size_t end = rest.rfind('>');
    if (end == kNowhere || closer == kNowhere) continue;
    const std::string middle = std::string(rest.substr(0, end)).append(plain_middle, closer);
    if (!contains(tags.middles, middle)) tags.middles.push_back(middle);
  }
  const std::string markup = fmt::format("{0}<\n&{0}", kValue);
  const std::string text = turns.reply("uc", {.first_value = markup});
  if (!has(text, markup)) return;
  tags.quote_start = between(text, std::string(kKey).append(plain_middle), markup);
  tags.quote_end = between(text, markup, tags.end.substr(0, trim_end(tags.end).size()));
  if (tags.quote_start.empty() || tags.quote_start.size() > kMaxMarker) tags.quote_start = tags.quote_end = "";
}

std::optional<ParameterTags> learn_tags(const SampleTurns& turns, std::string_view call) {
  const std::string_view middle = between(call, kKey, kValue);
  const std::string_view to_next = between(call, kValue, kSecondKey);
  const std::string_view to_tail = between(call, kSecondValue);
  std::string_view end = common_start(to_next, to_tail);
  end = end.substr(0, end.rfind('>') + 1);
  const std::string_view start = to_next.substr(end.size());
  if (trim(end).empty() || trim(start).empty() || trim(middle).empty() || is_space(middle[0]) || has(to_next, kKey) ||
      std::max(middle.size(), to_next.size()) > kMaxMarker) {
    return std::nullopt;
  }
  ParameterTags tags = {.start = std::string(trim_start(start)),
                        .middles = {std::string(middle)},
                        .end = std::string(end),
                        .separator = std::string(leading_space(start))};
  // White space that follows every parameter is not there in a call without any.
  if (to_tail.substr(end.size()).starts_with(tags.separator)) tags.end += std::exchange(tags.separator, {});
  learn_value_forms(turns, tags);
  return tags;
}

}  // namespace

std::optional<CallSyntax> learn_calls(const SampleTurns& turns) {
  std::string text = turns.reply("uC");
  if (!has(text, kOtherValue)) text = turns.reply("uc");
  if (!has(text, kValue) || !has(text, kSecondValue)) return std::nullopt;

  CallSyntax syntax;
  if (const std::optional<Span> brackets = find_brackets(text, 0)) {
    syntax.arguments = text[brackets->begin] == '('      ? ArgumentSyntax::kPython
                       : has(text, grammar::kGemmaQuote) ? ArgumentSyntax::kGemma
                                                         : ArgumentSyntax::kJson;
  } else if (std::optional<ParameterTags> tags = learn_tags(turns, text)) {
    syntax.arguments = ArgumentSyntax::kTags;
    syntax.tags = std::move(*tags);
  } else {
    return std::nullopt;
  }
  const bool tagged = syntax.arguments == ArgumentSyntax::kTags;
  const auto find = [&](size_t from) {
    return tagged ? find_tags(text, from, syntax.tags) : find_brackets(text, from);
  };
  const std::optional<Span> first = find(0);
  if (!first) return std::nullopt;
  const std::optional<Span> second = find(first->end);

  const std::string_view all = text;
  const std::string last = with_holes(turns.before_ending(all.substr(second ? second->end : first->end)));
  syntax.heads = {with_holes(all.substr(0, first->begin))};
  syntax.tail = trim_end(last);
  if (second) {
    const std::string onward = with_holes(all.substr(first->end, second->begin - first->end));
    // Where each call takes a turn of its own, the model can write only one.
    if (turns.find_ending(onward) == kNowhere) {
      syntax.tail = trim_end(common_start(last, onward));
      syntax.next = onward.substr(syntax.tail.size());
      syntax.close = trim_end(last.substr(syntax.tail.size()));
    }
  }
  const auto names_tool = [](std::string_view head) { return has(head, {&kNameHole, 1}); };
  if (!names_tool(syntax.next) || syntax.next.size() > kMaxMarker) syntax.next.clear();
  const bool is_whole = names_tool(syntax.heads[0]) && !names_tool(last) && (!tagged || !trim(syntax.tail).empty());
  return is_whole && last.size() <= kMaxMarker ? std::optional(std::move(syntax)) : std::nullopt;
}

}  // namespace quern::chat
