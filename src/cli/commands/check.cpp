#include "backends/cpu/check.h"

#include "backends/compare_batches.h"
#include "backends/compare_ops.h"
#include "backends/cpu/streaming.h"
#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "cli/measure/profile.h"

namespace quern::cli {
namespace {

// The sizes lie at the edges of tiles of tokens. An op is shown with the try that came nearest to its limit.
void check_ops(Backend& gpu, Backend& cpu) {
  std::vector<OpDifference> worst = compare_ops(gpu, cpu, 5, WeightType::kQ8_0);
  for (const int tokens : {8, 16, 32, 33, 64, 65, 300}) {
    const std::vector<OpDifference> differences = compare_ops(gpu, cpu, tokens);
    for (size_t i = 0; i < worst.size(); ++i) {
      if (differences[i].error / differences[i].limit > worst[i].error / worst[i].limit) worst[i] = differences[i];
    }
  }
  for (const OpDifference& one : worst)
    print(fmt::format("{:24}{:10}{:.1e}\n", one.op, one.agrees() ? "ok" : "DIFFERENT", one.error));
  if (!std::ranges::all_of(worst, &OpDifference::agrees))
    fail("some ops differ from the CPU's; please report this output");
  print(fmt::format("All {} ops agree with the CPU's.\n", worst.size()));
}

// At full size, where blocks and launches overlap.
void check_batches(Backend& gpu, int repeats) {
  for (const BatchTrial& trial :
       {BatchTrial{.repeats = repeats},
        {.head_width = 64, .repeats = repeats, .weights = WeightType::kF16, .cache = WeightType::kQ8_0}}) {
    const std::vector<std::string> differences = compare_batches(gpu, trial);
    for (const std::string& run : differences) print(fmt::format("{} had other bits\n", run));
    if (!differences.empty()) fail("results depend on the batch or on chance; please report this output");
    print(fmt::format("A {} layer gives the same bits in every batch, and at each of {} tries.\n",
                      type_info(trial.weights).name, repeats));
  }
}

}  // namespace

void check(Arguments arguments) {
  bool timed = false;
  std::string isa;
  Flags flags("quern check [flags]",
              "Runs every kernel that this machine can, and compares its bits with the portable kernel's.\n"
              "With --device, compares a GPU's ops with the CPU's instead.");
  flags.set("--bench",
            "also print each format's share of a plain read of memory, and each kernel's speed on one thread, in "
            "billions of multiply-adds or elements a second",
            timed);
  int repeats = BatchTrial().repeats;
  flags.add("--repeats N", "how often a GPU runs a full-sized layer, which must give the same bits (default: 1000)",
            repeats, 0);
  DeviceOptions device = {"none"};
  add_device_flags(flags, device);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  const std::unique_ptr<Backend> backend = make_cpu_backend({.isa = isa});
  const std::vector<std::unique_ptr<GpuBackend>> gpus = open_gpus(device, {});
  for (const std::unique_ptr<GpuBackend>& gpu : gpus) {
    print(gpu->description() + "\n");
    check_ops(*gpu, *backend);
    if (repeats > 0) check_batches(*gpu, repeats);
  }
  if (!gpus.empty()) return;
  print(backend->description() + "\n");
  if (timed) {
    print(describe(backend->measure_peak_rates()));
    measure_streaming(isa, [](const StreamingReport& report) {
      print(fmt::format("{:8} one token {:6.1f} GB/s, plain read {:6.1f} GB/s: {:3.0f}%\n", type_info(report.type).name,
                        report.bytes_per_second / 1e9, report.read_bytes_per_second / 1e9, 100 * report.share));
    });
  }
  int checked = 0;
  int different = 0;
  check_kernels(isa, timed, [&](const KernelReport& report) {
    std::string line = fmt::format("{:13}{:20}{}", report.isa, report.kernel, report.same_bits ? "ok" : "DIFFERENT");
    for (const auto& [label, speed] : report.speeds)
      line += fmt::format("  {}{}{:6.1f}", label, label.empty() ? "" : ":", speed);
    print(line + "\n");
    ++checked;
    different += report.same_bits ? 0 : 1;
  });
  if (different > 0)
    fail(
        "{} of {} kernels differ from the portable ones; --isa caps the instruction set, and please report this output",
        different, checked);
  print(fmt::format("All {} kernels give the portable bits.\n", checked));
}

}  // namespace quern::cli
