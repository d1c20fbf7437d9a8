#include "cli/batch/fingerprint.h"

#include "base/hash.h"
#include "program/identity.h"
#include "server/routes/sampling_fields.h"

namespace quern::cli {

using server::Json;

std::string system_fingerprint(Model& model, const server::ServiceOptions& service) {
  const Capacity& capacity = model.engine().capacity();
  const Vision* vision = model.view().vision;
  Hash hash;
  for (const Program* program : {&model.program(), model.program().pooler.head.get()}) {
    if (program != nullptr) hash.add(std::array{settings_hash(*program), WeightFiles(*program).weights_hash()});
  }
  const Pooler& pooler = model.program().pooler;
  hash.add(to_text({pooler.pooling ? Json(*pooler.pooling) : Json(), pooler.normalizes, pooler.score}));
  hash.add(std::array{vision != nullptr ? vision->identity() : 0});
  hash.add(std::array{capacity.key_type, capacity.value_type}).add(model.backend().state_format());
  hash.add(service.chat_template.value_or(""));
  for (const auto& [key, value] : model.file().metadata().entries()) {
    if (key.starts_with("tokenizer.") || key.starts_with("general.sampling."))
      hash.add(key).add(Json::to_cbor(std::visit([](const auto& held) { return Json(held); }, value)));
  }
  return fmt::format("quern-{}-{:016x}", kQuernVersion, hash.value());
}

uint64_t defaults_hash(const server::ServiceOptions& service, const Program& program) {
  Json all = server::settings_json(service.sampling, service.max_tokens);
  all["more"] = {service.sampling.logit_bias,
                 service.stops,
                 service.ignore_eos,
                 service.show_control,
                 service.prefill,
                 service.truncate,
                 service.infill_suffix_first,
                 service.template_variables,
                 service.reasoning.effort,
                 service.reasoning.budget,
                 service.reasoning.budget_message,
                 service.reasoning.format,
                 service.pooling ? Json(*service.pooling) : Json()};
  for (const auto& adapter : program.adapters) all["scales"].push_back(adapter.scale);
  return Hash().add(to_text(all)).value();
}

}  // namespace quern::cli
