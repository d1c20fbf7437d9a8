#include "gpu/emulated.h"
#include "support/picture_prompts.h"

namespace quern::test {
namespace {

TEST(GpuPictures, GiveTheLogitsOfTheCpu) {
  for (const std::string name : {"llama", "gemma3", "qwen3vl"}) {
    const PictureModel model(name);
    Rows on_cpu;
    Rows on_gpu;
    Runner(model, {.context = 200}, make_cpu_backend({})).run(model.asking(on_cpu));
    Runner(model, {.context = 200}, assisted_gpu()).run(model.asking(on_gpu));
    EXPECT_LT(typical_error(on_gpu, on_cpu), 0.05F) << name;
  }
}

}  // namespace
}  // namespace quern::test
