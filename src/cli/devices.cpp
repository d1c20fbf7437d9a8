#include "cli/devices.h"

#include <algorithm>

#include "backends/compare_ops.h"
#include "backends/gpu/gpu_backend.h"
#include "backends/split_backend.h"
#include "base/error.h"
#include "base/progress.h"
#include "cli/console.h"
#include "cli/values.h"

namespace quern::cli {
namespace {

constexpr const char* kVendors[] = {"cuda", "hip"};
// Layers give way to a context of this length, if none was asked for.
constexpr int kUsualContext = 4096;

// Also takes llama.cpp's names, such as CUDA0 and ROCm1.
void read_device(const std::string& text, DeviceOptions& device) {
  const size_t digits = std::min(text.find_first_of("0123456789"), text.size());
  std::string name = text.substr(0, digits);
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  if (text.find(',') != std::string::npos) fail("'{}' names several devices, but a model can use only one", text);
  device.vendor = one_of(name == "rocm" ? "hip" : name, {"auto", "none", "cuda", "hip"});
  device.index = digits < text.size() ? to_integer(text.substr(digits), 0) : 0;
}

void list_devices() {
  print("Available devices:\n");
  for (const char* name : kVendors) {
    const GpuVendor vendor(name);
    if (vendor.devices() == 0) print(fmt::format("  no {} device: {}\n", name, vendor.reason()));
    for (int index = 0; index < vendor.devices(); ++index) {
      const std::unique_ptr<Backend> gpu = vendor.make_backend(index, 1);
      print(fmt::format("  {}{}: {} ({} free)\n", name, index, gpu->description(), size_text(gpu->free_memory())));
    }
  }
}

// A few tokens more than the narrow kernel takes, so that both run.
void check_against_cpu(Backend& gpu, const CpuOptions& cpu) {
  std::string wrong;
  for (const OpDifference& difference : compare_ops(gpu, *make_cpu_backend({.crew = {1}, .isa = cpu.isa}), 9)) {
    if (!difference.agrees()) wrong += (wrong.empty() ? "" : ", ") + difference.op;
  }
  if (!wrong.empty()) fail("it differs from the CPU in these ops: {}", wrong);
}

bool fits(const Program& program, const Backend& gpu, const EngineOptions& engine) {
  try {
    plan_capacity(program, gpu, engine);
    return true;
  } catch (const Error&) {
    return false;  // any other fault will be met again on the CPU
  }
}

std::unique_ptr<Backend> share_layers(const Program& program, std::unique_ptr<Backend> gpu, int most_layers,
                                      const CpuOptions& cpu, EngineOptions engine) {
  if (engine.context == 0) engine.context = std::min<int64_t>(kUsualContext, program.trained_context);
  const std::vector<size_t> cuts = layer_cuts(program);
  const int64_t on_cpu = std::ssize(cuts) + 1 - most_layers;
  if (on_cpu <= 0 && fits(program, *gpu, engine)) return gpu;
  const auto allowed = std::span(cuts).subspan(std::clamp<int64_t>(on_cpu - 1, 0, std::ssize(cuts)));
  const auto at =
      std::ranges::partition_point(allowed, [&](size_t op) { return !fits(cut(program, op).second, *gpu, engine); });
  if (at == allowed.end()) {
    say("warning: no layer fits in the GPU's memory, so the CPU is used\n");
    return make_cpu_backend(cpu);
  }
  Halves halves = cut(program, *at);
  const Capacity usual = plan_capacity(halves.second, *gpu, engine);
  return make_split_backend(std::move(halves), make_cpu_backend(cpu), std::move(gpu), usual);
}

}  // namespace

void add_device_flags(Flags& flags, DeviceOptions& device) {
  flags.heading("GPU");
  flags.add("-dev, --device NAME", "auto (default), none, cuda or hip; or with a number, as in cuda1",
            [&device](const std::string& text) { read_device(text, device); });
  flags.add("-ngl, --gpu-layers, --n-gpu-layers N", "the most layers on the GPU (default: as many as fit)",
            [&device](const std::string& text) {
              const int layers = text == "auto" || text == "all" ? -1 : to_integer(text, -2);
              device.layers = layers < 0 ? DeviceOptions().layers : layers;
            });
  flags.add("--list-devices", "list the GPUs and exit", [](const std::string&) {
    list_devices();
    exit_now(0);
  });
}

std::unique_ptr<Backend> open_gpu(const DeviceOptions& device, const CpuOptions& cpu) {
  for (const char* name : kVendors) {
    if (device.layers == 0 || (device.vendor != "auto" && device.vendor != name)) continue;
    const GpuVendor vendor(name);
    if (vendor.devices() > 0 || device.vendor == name)
      return vendor.make_backend(device.index, settled(cpu.crew).threads);
  }
  return nullptr;
}

std::unique_ptr<Backend> place(const Program& program, const DeviceOptions& device, const CpuOptions& cpu,
                               const EngineOptions& engine) {
  std::unique_ptr<Backend> gpu;
  bool suitable = false;
  try {
    gpu = open_gpu(device, cpu);
    if (gpu == nullptr) return make_cpu_backend(cpu);
    gpu->memory_need(program, {});  // names any op that is missing
    suitable = true;
    // The check has a back end of its own, which takes its graphs with it.
    check_against_cpu(*open_gpu(device, cpu), cpu);
  } catch (const Error& error) {
    if (device.vendor != "auto" && !suitable) throw;
    say(fmt::format("warning: the GPU is passed over ({}), and the CPU is used\n", error.what()));
    return make_cpu_backend(cpu);
  }
  return share_layers(program, std::move(gpu), device.layers, cpu, engine);
}

}  // namespace quern::cli
