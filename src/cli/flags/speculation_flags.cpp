#include "cli/flags/speculation_flags.h"

#include "cli/flags/values.h"
#include "runtime/draft_files.h"

namespace quern::cli {
namespace {

void choose_sources(const std::string& list, ModelOptions& model) {
  model.engine.speculation.lookup = false;
  DraftOptions& draft = model.draft;
  draft = {.source = draft.source, .off = true};
  for (const std::string& name : split(list, ',')) {
    one_of(name, {"none", "ngram", "draft-simple", "draft-mtp", "draft-eagle3", "draft-dflash", "ngram-simple",
                  "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"});
    // As in llama.cpp, a draft model that is named joins any list.
    if (name != "none") draft.off = false;
    if (name.starts_with("ngram")) model.engine.speculation.lookup = true;
    for (const DraftKindNames& names : kDraftKinds) {
      if (name == names.spec_type) draft.kinds.insert(names.kind);
    }
  }
}

}  // namespace

void add_speculation_flags(Flags& flags, ModelOptions& model) {
  SpeculationOptions& speculation = model.engine.speculation;
  speculation.lookup = true;
  model.draft.automatic = true;
  flags.heading("Speculation (changes the speed, never the text)");
  flags.add(
      "--spec-type LIST",
      "none, or any of ngram, draft-simple, draft-mtp, draft-eagle3 and draft-dflash (default: all that are at hand)",
      [&model](const std::string& list) { choose_sources(list, model); });
  flags.add("-md, --spec-draft-model, --model-draft PATH", "a smaller model with the same tokens, or a trained drafter",
            model.draft.source.path);
  flags.add("-hfd, -hfrd, --spec-draft-hf, --hf-repo-draft NAME", "the same, on Hugging Face",
            model.draft.source.hub.repo);
  flags.add("--draft, --spec-draft-n-max, --draft-max N",
            fmt::format("the most tokens in a draft (default: {})", speculation.max_draft), speculation.max_draft, 0);
  flags.add("--draft-n-min, --spec-draft-n-min, --draft-min N", "make no draft shorter than this",
            speculation.min_draft, 0);
  flags.set("--draft-fixed", "make every draft as long as it can be, whether or not that pays", speculation.adaptive,
            false);
}

}  // namespace quern::cli
