#include "base/os/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace quern {

void* load_symbol(const std::filesystem::path& library, const char* symbol, SymbolScope scope) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | (scope == SymbolScope::kGlobal ? RTLD_GLOBAL : RTLD_LOCAL));
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) fail("{}", dlerror());
  return address;
}

}  // namespace quern
