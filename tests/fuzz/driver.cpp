#include "fuzz/driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "support/testing.h"

namespace quern::fuzz {

void expect(bool condition, std::string_view promise) {
  if (condition) return;
  fmt::print(stderr, "a promise was broken: {}\n", promise);
  std::abort();
}

std::filesystem::path as_file(std::string_view bytes, size_t zeros) {
  static const int file = memfd_create("input", 0);
  expect(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
             ftruncate(file, bytes.size() + zeros) == 0,
         "the input can be written");
  return fmt::format("/proc/self/fd/{}", file);
}

}  // namespace quern::fuzz

// Puts the seeds into the corpus, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : quern::fuzz::seeds())
    quern::test::write_file(corpus / fmt::format("seed-{}", number++), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quern::test::error_of([&] { quern::fuzz::feed({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
