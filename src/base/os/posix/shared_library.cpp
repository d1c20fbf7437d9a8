#include "base/os/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/os/system.h"

namespace quern {

void* load_symbol(const std::filesystem::path& library, const char* symbol, SymbolScope scope) {
  // macOS would look for a bare name in the current folder.
  const auto path = kSystem == System::kMacOs && !library.has_parent_path() ? "@rpath" / library : library;
  void* handle = dlopen(path.c_str(), RTLD_NOW | (scope == SymbolScope::kGlobal ? RTLD_GLOBAL : RTLD_LOCAL));
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) fail("{}", dlerror());
  return address;
}

}  // namespace quern
