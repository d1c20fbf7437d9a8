#include "base/os/machine.h"

#include <algorithm>

#include "base/os/amx.h"
#include "base/os/windows/win32.h"

namespace quern {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

// As hwloc numbers them.
int current_cpu() {
  PROCESSOR_NUMBER cpu = {};
  GetCurrentProcessorNumberEx(&cpu);
  return cpu.Group * MAXIMUM_PROC_PER_GROUP + cpu.Number;
}

std::string cpu_name() {
  char name[128] = {};
  DWORD size = sizeof name;
  RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", "ProcessorNameString",
               RRF_RT_REG_SZ, nullptr, name, &size);
  const std::string padded = name;
  return padded.substr(0, padded.find_last_not_of(' ') + 1);
}

int64_t cpu_quota(const std::filesystem::path& /*root*/) { return INT64_MAX; }

ArmFeatures arm_features() { return {}; }

std::vector<int> matrix_unit_of_each_cpu(const std::filesystem::path& /*root*/) { return {0}; }

// What is left of the commit limit.
int64_t available_address_space(const std::filesystem::path& /*root*/) {
  return static_cast<int64_t>(memory_status().ullAvailPageFile);
}

int64_t available_memory(const std::filesystem::path& root) {
  return std::min(static_cast<int64_t>(memory_status().ullAvailPhys), available_address_space(root));
}

// The heap does so already.
void return_large_blocks() {}

bool request_amx() {
  constexpr DWORD64 kTileData = DWORD64{1} << 18;
  // Windows 10 lacks this function, and AMX with it.
  void* enable =
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"kernel32"), "EnableProcessOptionalXStateFeatures"));
  return enable != nullptr && reinterpret_cast<BOOL (*)(DWORD64)>(enable)(kTileData) != 0 &&
         (GetEnabledXStateFeatures() & kTileData) != 0;
}

}  // namespace quern
