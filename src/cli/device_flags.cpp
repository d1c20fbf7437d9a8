#include "cli/device_flags.h"

#include <algorithm>

#include "backends/gpu/gpu_backend.h"
#include "base/error.h"
#include "base/progress.h"
#include "cli/console.h"
#include "cli/values.h"

namespace quern::cli {
namespace {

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
  for (const char* name : kGpuVendors) {
    const GpuVendor vendor(name);
    if (vendor.devices() == 0) print(fmt::format("  no {} device: {}\n", name, vendor.reason()));
    for (int index = 0; index < vendor.devices(); ++index) {
      const std::unique_ptr<Backend> gpu = vendor.make_backend(index, 1);
      print(fmt::format("  {}{}: {} ({} free)\n", name, index, gpu->description(), size_text(gpu->free_memory())));
    }
  }
}

}  // namespace

void add_device_flags(Flags& flags, DeviceOptions& device) {
  device.warn = [](const std::string& text) { say(fmt::format("warning: {}\n", text)); };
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

}  // namespace quern::cli
