// The routes that describe models without loading them. They read files, so they belong on a worker.
#pragma once

#include "server/json.h"
#include "server/models/model_facts.h"
#include "server/models/models.h"

namespace quern::server {

// The `status` of llama-server's router.
Json status_json(const ModelStatus& status);
// One of the `data` of its GET /models, and of OpenAI's.
Json router_entry(const ModelStatus& status, FactsCache& facts);

// Ollama's /api/tags, /api/ps and /api/show.
Json ollama_tags(std::span<const ModelStatus> models, FactsCache& facts);
Json ollama_running(std::span<const ModelStatus> models, FactsCache& facts);
Json ollama_show(const ModelStatus& status, FactsCache& facts, bool verbose);

}  // namespace quern::server
