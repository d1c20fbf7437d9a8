// The chat page. cmake/chat_page.cmake makes the table from the files in page/.
#pragma once

#include <span>
#include <string_view>

#include "server/http/http.h"

namespace quern::server {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

std::span<const PageFile> page_files();

// Nothing if `path` is not one of those files.
std::optional<HttpResponse> page_response(std::string_view path);

}  // namespace quern::server
