#include "backends/cpu/check.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/profile.h"
#include "cli/shared_flags.h"

namespace quern::cli {

void check(Arguments arguments) {
  bool timed = false;
  std::string isa;
  Flags flags("quern check [flags]",
              "Runs every kernel that this machine can, and compares its bits with the portable kernel's.");
  flags.set("--bench",
            "also print each kernel's speed on one thread, in billions of multiply-adds or elements a second", timed);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  const std::unique_ptr<Backend> backend = make_cpu_backend({.isa = isa});
  print(backend->description() + "\n");
  if (timed) print(describe(backend->measure_limits()));
  int checked = 0;
  int different = 0;
  check_kernels(isa, timed, [&](const KernelReport& report) {
    std::string line = fmt::format("{:13}{:20}{}", report.level, report.kernel, report.same_bits ? "ok" : "DIFFERENT");
    for (const auto& [label, speed] : report.speeds)
      line += fmt::format("  {}{}{:6.1f}", label, label.empty() ? "" : ":", speed);
    print(line + "\n");
    ++checked;
    different += report.same_bits ? 0 : 1;
  });
  if (different > 0)
    fail("{} of {} kernels differ from the portable ones; --isa caps the level, and please report this output",
         different, checked);
  print(fmt::format("All {} kernels give the portable bits.\n", checked));
}

}  // namespace quern::cli
