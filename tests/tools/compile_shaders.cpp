// Has the first Vulkan device's driver compile the busiest shaders, with the matmuls for the layouts given by number.
// Each one's name is printed first, so that it heads whatever the driver says of it.
//
//   compile_shaders LAYOUT...
#include <iostream>
#include <set>

#include "backends/gpu/shaders/module/vulkan_pipelines.h"

int main(int argc, char** argv) try {
  using namespace quern::gpu;
  const Adapter adapter(adapters().at(0));
  VulkanPipelines pipelines(adapter);
  std::set<Pipeline> seen;
  const auto compile = [&](Kernel kernel, const MatmulArgs& args, const std::string& detail) {
    const Launch launch = {kernel, {}, 0, &args};
    const Pipeline pipeline = dispatches_of({&launch, 1}, adapter.matrices).submissions.at(0).at(0).pipeline;
    if (!seen.insert(pipeline).second) return;
    std::cerr << "== " << pipeline.shader << detail << '\n';
    pipelines.get(pipeline);
  };
  for (const Kernel kernel : {Kernel::kQuantize, Kernel::kHeads, Kernel::kDecodeAttention64, Kernel::kDeltaRule,
                              Kernel::kSelectiveScan, Kernel::kRoute, Kernel::kTopK})
    compile(kernel, {}, "");
  for (const std::string layout : std::span(argv + 1, argc - 1)) {
    MatmulArgs args = {.end_blocks = {1}};
    args.jobs[0].operands[0].matrix.layout = static_cast<LayoutId>(std::stoi(layout));
    for (const int tokens : {1, kMatvecTokens, 64}) {
      args.tile_tokens = tokens;
      compile(tokens <= kMatvecTokens ? Kernel::kMatvec : Kernel::kFirstMatmul, args,
              ' ' + layout + ' ' + std::to_string(tokens));
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
