# Builds the files in src/server/page, and markdown-it, into the server, as the table that server/page.h declares.
file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

# markdown-it is a CommonJS package, and Debian's holds no build of it for browsers.
find_program(ESBUILD esbuild REQUIRED)
find_path(QUERN_NODE_MODULES markdown-it/index.js PATHS /usr/share/nodejs NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(READ ${QUERN_NODE_MODULES}/markdown-it/package.json package)
string(JSON markdown_version GET "${package}" version)
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${QUERN_NODE_MODULES} ${ESBUILD} ${QUERN_NODE_MODULES}/markdown-it/index.js
          --bundle --minify --format=esm --log-level=warning --outfile=${PROJECT_BINARY_DIR}/markdown-it.js
          "--banner:js=/*! markdown-it ${markdown_version} | MIT license | github.com/markdown-it/markdown-it */"
  COMMAND_ERROR_IS_FATAL ANY)
list(APPEND page_files ${PROJECT_BINARY_DIR}/markdown-it.js)
install(FILES ${QUERN_NODE_MODULES}/../doc/node-markdown-it/copyright DESTINATION share/doc/quern
        RENAME LICENSE.markdown-it OPTIONAL)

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
