// What the files of this folder share.
#pragma once

#include <windows.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace quern::win32 {

// The system's words for an error, in UTF-8.
std::string error_text(DWORD error = GetLastError());

std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

// Opens a file that can still be renamed or removed meanwhile, and returns its C descriptor, or -1 with GetLastError
// set.
int open_file(const std::filesystem::path& path, DWORD access, DWORD others_access, DWORD creation);
HANDLE handle_of(int descriptor);

// Replaces `target`, if there is one.
bool rename(const std::filesystem::path& path, const std::filesystem::path& target);

}  // namespace quern::win32
