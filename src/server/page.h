// The chat page. cmake/chat_page.cmake makes the table from the files in page/.
#pragma once

#include <span>
#include <string_view>

namespace quern::server {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

std::span<const PageFile> page_files();

}  // namespace quern::server
