#pragma once

#include <filesystem>

namespace quern {

// Whether libraries that are loaded later can see a library's symbols, as MPI's own plugins must.
enum class SymbolScope { kLocal, kGlobal };

// Loads a shared library for the rest of the process's life, and returns the address of `symbol` in it. A bare file
// name is looked for beside Quern, and on Linux also on the library search path. Fails with the loader's message.
void* load_symbol(const std::filesystem::path& library, const char* symbol, SymbolScope scope = SymbolScope::kLocal);

}  // namespace quern
