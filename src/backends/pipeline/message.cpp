#include "backends/pipeline/message.h"

#include <utility>

#include "base/error.h"

namespace quern::pipeline {

const uint8_t* Message::next(size_t count) {
  if (count > unread().size()) fail("a message from another rank is too short; all must run one version of Quern");
  return bytes_.data() + std::exchange(read_, read_ + count);
}

std::string Message::read_text() {
  const std::span<const char> text = read_list<char>();
  return {text.begin(), text.end()};
}

Message& Message::add_step(const Step& step) {
  add_list(step.copies).add_list(step.tokens).add<int32_t>(step.embeddings ? 1 : 0).add(step.top_k);
  add_list(step.whole_rows).add(step.spans.size());
  for (const Span& span : step.spans) {
    add(span.position).add(span.tokens).add(span.outputs);
    add_list(span.pages).add_list(span.window_pages).add(span.slot).add_list(span.snapshots);
  }
  return *this;
}

void Message::read_step(Step& step, int input_width) {
  const auto copies = read_list<Copy>();
  step.copies.assign(copies.begin(), copies.end());
  const auto tokens = read_list<Token>();
  step.tokens.assign(tokens.begin(), tokens.end());
  step.embeddings = read<int32_t>() != 0;
  step.top_k = read<int>();
  const auto whole_rows = read_list<int>();
  step.whole_rows.assign(whole_rows.begin(), whole_rows.end());
  step.spans.resize(read<size_t>());
  for (Span& span : step.spans) {
    span = {read<int>(),          read<int>(),     read<int>(),          read_list<int32_t>(),
            read_list<int32_t>(), read<int32_t>(), read_list<Snapshot>()};
  }
  const auto* rows = reinterpret_cast<const float*>(unread().data());
  if (unread().size() != tokens.size() * input_width * sizeof(float)) fail("the ranks have cut the model differently");
  step.inputs.clear();
  for (size_t row = 0; input_width > 0 && row < tokens.size(); ++row) step.inputs.push_back(rows + row * input_width);
}

}  // namespace quern::pipeline
