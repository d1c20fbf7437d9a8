#include "cli/crew_flags.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/machine.h"
#include "cli/values.h"

namespace quern::cli {
namespace {

// Either end may be left out.
std::vector<int> cpus_of_range(std::string_view text) {
  const size_t dash = text.find('-');
  if (dash == std::string_view::npos) fail("'{}' is not a range of CPUs, such as 0-3", text);
  const int first = dash == 0 ? 0 : to_integer(text.substr(0, dash), 0, kMostThreads - 1);
  const int last =
      dash + 1 == text.size() ? kMostThreads - 1 : to_integer(text.substr(dash + 1), first, kMostThreads - 1);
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

void add_one_crew(Flags& flags, CrewFlags& crew, const Spellings& spelling, const Spellings& help) {
  const auto add_cpus = [&crew](auto read) {
    return [&crew, read](const std::string& text) {
      for (const int cpu : read(text)) {
        const auto place = std::ranges::lower_bound(crew.cpus, cpu);
        if (place == crew.cpus.end() || *place != cpu) crew.cpus.insert(place, cpu);
      }
    };
  };
  flags.add(spelling.threads, help.threads,
            [&crew](const std::string& text) { crew.threads = to_integer(text, -1, kMostThreads); });
  flags.add(spelling.mask, help.mask, add_cpus(cpus_of_mask));
  flags.add(spelling.range, help.range, add_cpus(cpus_of_range));
  flags.add(spelling.strict, help.strict,
            [&crew](const std::string& text) { crew.strict = to_integer(text, 0, 1) == 1; });
  flags.add(spelling.poll, help.poll, [&crew](const std::string& text) { crew.poll = to_integer(text, 0, 100); });
}

}  // namespace

Crew CrewFlags::over(Crew usual) const {
  if (threads > 0) usual.threads = threads;
  if (!cpus.empty()) usual.cpus = cpus;
  usual.strict = strict.value_or(usual.strict);
  usual.poll = poll.value_or(usual.poll);
  return usual;
}

void add_crew_flags(Flags& flags, CrewFlags& crew, CrewFlags& batch_crew) {
  flags.heading("Threads");
  add_one_crew(flags, crew,
               {"-t, --threads N", "-C, --cpu-mask HEX", "-Cr, --cpu-range LO-HI", "--cpu-strict N", "--poll N"},
               {"threads (default: one for each usable core)", "the CPUs to run on, a bit for each",
                "the same, as a range", "1 keeps each thread on one of those CPUs (default: 0)",
                "how long idle threads stay awake, from 0 to 100 (default: 50)"});
  add_one_crew(flags, batch_crew,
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
    const char* digit = &digits[digits.size() - 1 - place];
    int bits = 0;
    if (std::from_chars(digit, digit + 1, bits, 16).ec != std::errc())
      fail("'{}' is not a hexadecimal mask, such as 0xF0", text);
    for (int bit = 0; bit < 4; ++bit) {
      if ((bits >> bit & 1) != 0) cpus.push_back(4 * place + bit);
    }
  }
  return cpus;
}

int thread_count(int asked) { return asked > 0 ? asked : default_threads(); }

}  // namespace quern::cli
