# Builds the files in src/server/page into the server, as the table that server/page.h declares.
file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(page_entries "")
foreach(path ${page_files})
  file(READ ${path} text)
  get_filename_component(name ${path} NAME)
  string(APPEND page_entries "{\"${name}\", R\"page(${text})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.cpp @ONLY CONTENT [[
#include "server/page.h"
std::span<const quern::server::PageFile> quern::server::page_files() {
  static constexpr PageFile kFiles[] = {@page_entries@};
  return kFiles;
}
]])
target_sources(quern_server PRIVATE ${PROJECT_BINARY_DIR}/page_files.cpp)
