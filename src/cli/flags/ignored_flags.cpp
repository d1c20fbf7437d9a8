#include "cli/flags/ignored_flags.h"

namespace quern::cli {
namespace {

// None of these can change a result, or who has access.
constexpr const char* kIgnored[] = {
    // They switch something that is always on, or absent.
    "-fa, --flash-attn [on|off|auto|1|0|true|false|enabled|disabled]",
    "--jinja",
    "-cb, --cont-batching, -nocb, --no-cont-batching",
    "-bs, --backend-sampling",
    "--warmup, --no-warmup",
    "--no-mmproj, --no-mmproj-auto, --mmproj-offload, --no-mmproj-offload",
    "--no-context-shift",
    "--keep N",
    "--simple-io",
    "--log-colors [on|off|auto|1|0|true|false|enabled|disabled]",
    "--log-prefix, --no-log-prefix",
    // They place work and memory.
    "-kvo, --kv-offload, -nkvo, --no-kv-offload",
    "--op-offload, --no-op-offload",
    "--no-host",
    "-fit, --fit [on|off]",
    "-fitt, --fit-target LIST",
    "-fitc, --fit-ctx N",
    "--mmap, --no-mmap, --mlock",
    "-dio, --direct-io, -ndio, --no-direct-io",
    "-lm, --load-mode MODE",
    "--numa TYPE",
    "--prio, --prio-batch N",
    "--threads-http N",
    // They tune slots and their caches, whose work the prefix cache does.
    "-np, --parallel N",
    "-kvu, --kv-unified, -no-kvu, --no-kv-unified",
    "--swa-full",
    "-dt, --defrag-thold X",
    "--cache-reuse N",
    "--cache-idle-slots, --no-cache-idle-slots",
    "-ctxcp, --swa-checkpoints, --ctx-checkpoints N",
    "-cms, --checkpoint-min-step N",
    "-sps, --slot-prompt-similarity X",
    // They place a draft model's work, or tune what is measured here.
    "--spec-draft-p-min, --draft-p-min X",
    "--spec-draft-p-split, --draft-p-split X",
    "--spec-draft-ngl, -ngld, --gpu-layers-draft, --n-gpu-layers-draft N",
    "--spec-draft-device, -devd, --device-draft LIST",
    "--spec-draft-override-tensor, -otd, --override-tensor-draft LIST",
    "--spec-draft-cpu-moe, -cmoed, --cpu-moe-draft",
    "--spec-draft-n-cpu-moe, -ncmoed, --n-cpu-moe-draft N",
    "--spec-draft-threads, -td, --threads-draft N",
    "--spec-draft-threads-batch, -tbd, --threads-batch-draft N",
    "--spec-draft-type-k, -ctkd, --cache-type-k-draft TYPE",
    "--spec-draft-type-v, -ctvd, --cache-type-v-draft TYPE",
    "--spec-ngram-mod-n-min, --spec-ngram-mod-n-max, --spec-ngram-mod-n-match N",
    "--spec-ngram-simple-size-n, --spec-ngram-simple-size-m, --spec-ngram-simple-min-hits N",
    "--spec-ngram-map-k-size-n, --spec-ngram-map-k-size-m, --spec-ngram-map-k-min-hits N",
    "--spec-ngram-map-k4v-size-n, --spec-ngram-map-k4v-size-m, --spec-ngram-map-k4v-min-hits N",
    "--spec-default",
    "--spec-draft-n-ubatch N",
    "--spec-draft-backend-sampling, --no-spec-draft-backend-sampling",
};

}  // namespace

void add_ignored_flags(Flags& flags) {
  for (const char* spelling : kIgnored) flags.ignore(spelling);
  flags.ignore_with_warning("--no-jinja", "every chat template is Jinja here");
  flags.ignore_with_warning("--slot-save-path FOLDER", "slots cannot be saved; --cache-dir keeps the prefix cache");
}

}  // namespace quern::cli
