#include "cli/flags/device_flags.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "backends/gpu/gpu_backend.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/strings.h"
#include "cli/console.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

// Also takes llama.cpp's names, such as CUDA0 and ROCm1, and llama-bench's slashes between them.
void read_devices(std::string list, DeviceOptions& device) {
  std::ranges::replace(list, '/', ',');
  const std::vector<std::string> names = split(list, ',');
  device.indices.clear();
  for (const std::string& text : names) {
    const size_t digits = std::min(text.find_first_of("0123456789"), text.size());
    const std::string name = lower_case(text.substr(0, digits));
    const std::string vendor = one_of(name == "rocm"  ? "hip"
                                      : name == "mtl" ? "metal"
                                                      : name,
                                      {"auto", "none", "cuda", "hip", "metal", "vulkan"});
    if (names.size() > 1 && (digits == text.size() || (!device.indices.empty() && vendor != device.vendor)))
      fail("'{}' must name numbered devices of one vendor, as in cuda0,cuda1", list);
    device.vendor = vendor;
    if (digits == text.size()) continue;
    const int index = to_integer(text.substr(digits), 0);
    if (std::ranges::count(device.indices, index) > 0) fail("'{}' names {} twice", list, text);
    device.indices.push_back(index);
  }
}

void read_split(std::string list, DeviceOptions& device) {
  std::ranges::replace(list, '/', ',');
  device.split.clear();
  for (const std::string& text : split(list, ',')) {
    const float share = device.split.emplace_back(to_real(text));
    if (share < 0 || std::isinf(share)) fail("{} is not a share of 0 or more", text);
  }
}

void read_tensor_rules(std::string list, DeviceOptions& device) {
  // A comma ends a rule only after its device, since patterns may have them too.
  static const std::regex kRule("([^=]+)=([^,;]+)[,;]?");
  for (std::smatch rule; !list.empty(); list = rule.suffix()) {
    if (!std::regex_search(list, rule, kRule, std::regex_constants::match_continuous))
      fail("'{}' is not PATTERN=DEVICE, such as exps=CPU", list);
    try {
      static_cast<void>(std::regex(rule.str(1)));
    } catch (const std::regex_error& error) {
      fail("'{}' is not a regular expression: {}", rule.str(1), error.what());
    }
    const std::string target = lower_case(rule.str(2));
    device.tensor_rules.push_back({rule.str(1), target.starts_with("cpu") || target.ends_with("_host")});
  }
}

void list_devices() {
  print("Available devices:\n");
  for (const char* name : kGpuVendors) {
    const GpuVendor vendor(name);
    if (vendor.devices() == 0) print(fmt::format("  no {} device: {}\n", name, vendor.reason()));
    for (int index = 0; index < vendor.devices(); ++index) {
      try {
        const std::unique_ptr<Backend> gpu = vendor.make_backend(index, 1);
        print(fmt::format("  {}{}: {}, {} free\n", name, index, gpu->description(), size_text(gpu->free_memory())));
      } catch (const Error& error) {
        print(fmt::format("  {}\n", error.what()));
      }
    }
  }
}

}  // namespace

void add_device_flags(Flags& flags, DeviceOptions& device) {
  device.warn = warn;
  flags.heading("GPU");
  flags.add("-dev, --device NAMES", "auto (default), none, cuda, hip or vulkan; or with numbers, as in cuda0,cuda1",
            [&device](const std::string& text) { read_devices(text, device); });
  flags.add("-ngl, --gpu-layers, --n-gpu-layers N", "the most layers on the GPU (default: as many as fit)",
            [&device](const std::string& text) {
              const int layers = text == "auto" || text == "all" ? -1 : to_integer(text, -2);
              device.layers = layers < 0 ? DeviceOptions().layers : layers;
            });
  flags.set("-cmoe, --cpu-moe", "keep all experts on the CPU (default: those that do not fit)",
            device.cpu_expert_layers, std::numeric_limits<int>::max());
  flags.add("-ncmoe, --n-cpu-moe N", "keep the experts of the first N layers on the CPU", device.cpu_expert_layers, 0);
  flags.add("-ot, --override-tensor LIST", "PATTERN=CPU keeps the experts whose tensors match on the CPU",
            [&device](const std::string& text) { read_tensor_rules(text, device); });
  flags.add("-ts, --tensor-split LIST", "each GPU's share of the layers, as in 3,1 (default: by free memory)",
            [&device](const std::string& text) { read_split(text, device); });
  flags.add("-mg, --main-gpu N", "the GPU for a model that fits on one (default: 0)", device.main_gpu, 0);
  flags.add("-sm, --split-mode MODE", "none uses only that GPU; layer (default), row and tensor all split by layers",
            [&device](const std::string& text) {
              device.main_gpu_only = one_of(text, {"none", "layer", "row", "tensor"}) == "none";
            });
  flags.add("--list-devices", "list the GPUs and exit", [](const std::string&) {
    list_devices();
    exit_now(0);
  });
}

}  // namespace quern::cli
