#pragma once

#include <functional>

#include "server/tasks/task.h"

namespace quern::server {

enum class Pooling { kMean, kLast };

using Embeddings = std::vector<std::vector<float>>;

// Pools the final hidden state, of `width` values, over each input. `respond` makes the response's body.
std::shared_ptr<Task> make_embedding_task(std::vector<std::vector<Token>> inputs, Pooling pooling, int width,
                                          std::function<std::string(Embeddings)> respond);

}  // namespace quern::server
