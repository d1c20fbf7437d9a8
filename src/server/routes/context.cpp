#include "server/routes/context.h"

#include <ctime>

#include "base/error.h"
#include "runtime/model.h"
#include "runtime/weights_summary.h"

namespace quern::server {

ServedModel served(Model& model) {
  const WeightsSummary weights(model.file());
  return {model.view(),  model.path().string(), weights.parameters,
          weights.bytes, model.memory_limit(),  model.gpu_layers() > 0};
}

ServerContext::ServerContext(const ServedModel& served, ServiceOptions given)
    : model(served),
      options(std::move(given)),
      context(model.engine.capacity().context),
      sequences(model.engine.capacity().sequences),
      started(std::time(nullptr)),
      template_variables(Json::parse(options.template_variables)),
      adapters(model.program.adapters) {
  const Sampler checks_defaults(options.sampling, model.program.vocabulary());
  infill = InfillPrompts::of(model.metadata, model.tokenizer, options.infill_suffix_first);
  if (model.program.is_encoder()) {
    why_no_chat = "this model is an encoder, and cannot chat";
    return;
  }
  if (options.chat_template) {
    template_source = *options.chat_template;
    prompts.emplace(ChatTemplate::from_metadata(model.metadata, template_source), model.tokenizer);
    return;
  }
  // The other routes work without the model's own template.
  try {
    std::optional<ChatTemplate> own = ChatTemplate::from_metadata(model.metadata);
    if (!own) fail("this model has no chat template");
    template_source = model.metadata.text("tokenizer.chat_template").value_or("");
    prompts.emplace(std::move(*own), model.tokenizer);
  } catch (const Error& error) {
    why_no_chat = fmt::format("{}; start the server with --chat-template-file or --chat-template chatml", error.what());
  }
}

}  // namespace quern::server
