#include "program/passes.h"

namespace quern {

Passes::Passes(const Program& program) {
  const size_t stateless = first_stateless_op(program);
  const size_t head = program.ops.size() - 1;
  auto& [logits, embeddings, draft] = passes_;
  logits = {{0, stateless}, {stateless, head}, {head, head + 1}, program.logits, {}, hidden_for_drafts(program)};
  draft = logits;
  if (program.mtp_head) {
    logits.on_wanted = {};
    draft.on_all.first = program.mtp_head->first_op;
    draft.previous = program.mtp_head->previous;
  } else if (const auto& drafter = program.drafter) {
    logits.on_wanted.end = draft.on_wanted.first = drafter->first_op;
    draft.on_all = {drafter->first_op, drafter->first_op};
    draft.previous = drafter->hidden;
    if (drafter->logits) draft.head = {};
    draft.result = drafter->logits.value_or(program.logits);
  }
  embeddings = {logits.on_all, logits.on_wanted, {}, program.embedding, {}, program.embedding};
}

}  // namespace quern
