#pragma once

#include "runtime/model.h"
#include "server/options.h"

namespace quern::cli {

// Equal wherever the same request and seed give the same reply: it covers the release, every weight, the model's
// settings, tokenizer and template, and the back end's arithmetic, which all CPUs share.
std::string system_fingerprint(Model& model, const server::ServiceOptions& service);

// Of the flags that fill in what a request leaves out.
uint64_t defaults_hash(const server::ServiceOptions& service, const Program& program);

}  // namespace quern::cli
