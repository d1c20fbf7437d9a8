#include "backends/gpu/shaders/module/objc.h"
#include "base/os/shared_library.h"

namespace quern::gpu::objc {

// A symbol is also looked for in the libraries that this one needs, which include the Objective-C runtime.
void* runtime_symbol(const char* name) { return load_symbol("/System/Library/Frameworks/Metal.framework/Metal", name); }

}  // namespace quern::gpu::objc
