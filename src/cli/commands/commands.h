// Each command reads its own flags, and throws an Error if it fails.
#pragma once

#include "cli/flags/flags.h"

namespace quern::cli {

void run(Arguments arguments);
void serve(Arguments arguments);
void embed(Arguments arguments);
void bench(Arguments arguments);
void batched_bench(Arguments arguments);
void perplexity(Arguments arguments);
void tokenize(Arguments arguments);
void check(Arguments arguments);
void info(Arguments arguments);
void convert(Arguments arguments);
void quantize(Arguments arguments);
void imatrix(Arguments arguments);
void batch(Arguments arguments);
void pull(Arguments arguments);
void ps(Arguments arguments);
void list(Arguments arguments);
void remove(Arguments arguments);

}  // namespace quern::cli
