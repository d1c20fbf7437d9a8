#include "cli/flags/thread_flags.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

// Either end may be left out.
std::vector<int> cpus_of_range(std::string_view text) {
  const size_t dash = text.find('-');
  if (dash == std::string_view::npos) fail("'{}' is not a range of CPUs, such as 0-3", text);
  const int first = dash == 0 ? 0 : to_integer(text.substr(0, dash), 0, kMaxThreads - 1);
  const int last =
      dash + 1 == text.size() ? kMaxThreads - 1 : to_integer(text.substr(dash + 1), first, kMaxThreads - 1);
  std::vector<int> cpus;
  for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  return cpus;
}

struct Spellings {
  const char* threads;
  const char* mask;
  const char* range;
  const char* strict;
  const char* poll;
};

void add_one_config(Flags& flags, ThreadFlags& config, const Spellings& spelling, const Spellings& help) {
  const auto add_cpus = [&config](auto read) {
    return [&config, read](const std::string& text) {
      for (const int cpu : read(text)) {
        const auto place = std::ranges::lower_bound(config.cpus, cpu);
        if (place == config.cpus.end() || *place != cpu) config.cpus.insert(place, cpu);
      }
    };
  };
  flags.add(spelling.threads, help.threads,
            [&config](const std::string& text) { config.threads = to_integer(text, -1, kMaxThreads); });
  flags.add(spelling.mask, help.mask, add_cpus(cpus_of_mask));
  flags.add(spelling.range, help.range, add_cpus(cpus_of_range));
  flags.add(spelling.strict, help.strict,
            [&config](const std::string& text) { config.strict = to_integer(text, 0, 1) == 1; });
  flags.add(spelling.poll, help.poll, [&config](const std::string& text) { config.poll = to_integer(text, 0, 100); });
}

}  // namespace

ThreadConfig ThreadFlags::over(ThreadConfig defaults) const {
  if (threads > 0) defaults.threads = threads;
  if (!cpus.empty()) defaults.cpus = cpus;
  defaults.strict = strict.value_or(defaults.strict);
  defaults.poll = poll.value_or(defaults.poll);
  return defaults;
}

void add_thread_flags(Flags& flags, ThreadFlags& config, ThreadFlags& batch_thread_config) {
  flags.heading("Threads");
  add_one_config(flags, config,
                 {"-t, --threads N", "-C, --cpu-mask HEX", "-Cr, --cpu-range LO-HI", "--cpu-strict N", "--poll N"},
                 {"threads (default: one for each usable core)", "the CPUs to run on, a bit for each",
                  "the same, as a range", "1 keeps each thread on one of those CPUs (default: 0)",
                  "how long idle threads stay awake, from 0 to 100 (default: 50)"});
  add_one_config(flags, batch_thread_config,
                 {"-tb, --threads-batch N", "-Cb, --cpu-mask-batch HEX", "-Crb, --cpu-range-batch LO-HI",
                  "--cpu-strict-batch N", "--poll-batch N"},
                 {"-t for steps of more than one token", "-C for those steps", "-Cr for those steps",
                  "--cpu-strict for those steps", "--poll for those steps"});
}

std::vector<int> cpus_of_mask(std::string_view text) {
  const std::string_view digits = text.starts_with("0x") || text.starts_with("0X") ? text.substr(2) : text;
  if (digits.empty()) fail("'{}' is not a hexadecimal mask, such as 0xF0", text);
  std::vector<int> cpus;
  for (int place = 0; place < std::ssize(digits); ++place) {
    const auto bits = parse_integer<uint8_t>(digits.substr(digits.size() - 1 - place, 1), 16);
    if (!bits) fail("'{}' is not a hexadecimal mask, such as 0xF0", text);
    for (int bit = 0; bit < 4; ++bit) {
      if ((*bits >> bit & 1) != 0) cpus.push_back(4 * place + bit);
    }
  }
  return cpus;
}

}  // namespace quern::cli
