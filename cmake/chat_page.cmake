# Builds the files in src/server/page, and the libraries that they use, into the server, as the table that
# server/page.h declares.
file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

find_program(ESBUILD esbuild REQUIRED)
find_path(QUERN_NODE_MODULES markdown-it/index.js PATHS /usr/share/nodejs NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_file(QUERN_KATEX katex.mjs PATHS /usr/share/javascript/katex ${QUERN_NODE_MODULES}/katex/dist
          NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# All of highlight.js's languages would take five times the room. cpp also answers to c, and xml to html.
set(languages "")
foreach(name bash cmake cpp cs css diff dockerfile go ini java javascript json kotlin lua makefile markdown php
             powershell python r ruby rust shell sql swift typescript xml yaml)
  string(APPEND languages "hljs.registerLanguage('${name}', require('highlight.js/lib/languages/${name}'));\n")
endforeach()
file(CONFIGURE OUTPUT page/imports.js @ONLY CONTENT [[
export const MarkdownIt = require('markdown-it');
export { default as katex } from '@QUERN_KATEX@';
export const hljs = require('highlight.js/lib/highlight');
hljs.configure({ hideUpgradeWarningAcceptNoSupportOrSecurityUpdates: true });
@languages@]])
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${QUERN_NODE_MODULES} ${ESBUILD} ${PROJECT_BINARY_DIR}/page/imports.js
          --bundle --minify --format=esm --log-level=error --outfile=${PROJECT_BINARY_DIR}/page/libraries.js
          "--banner:js=/*! markdown-it and KaTeX: MIT license. highlight.js: BSD 3-Clause license. */"
  COMMAND_ERROR_IS_FATAL ANY)
list(APPEND page_files ${PROJECT_BINARY_DIR}/page/libraries.js)
foreach(package node-markdown-it node-highlight.js libjs-katex)
  string(REGEX REPLACE "^(node|libjs)-" "" name ${package})
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/quern RENAME LICENSE.${name} OPTIONAL)
endforeach()

set(page_entries "")
foreach(path ${page_files})
  file(READ ${path} text)
  get_filename_component(name ${path} NAME)
  string(LENGTH "${text}" length)
  string(APPEND page_entries "{\"${name}\", {R\"page(${text})page\", ${length}}},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.cpp @ONLY CONTENT [[
#include "server/page.h"
std::span<const quern::server::PageFile> quern::server::page_files() {
  static constexpr PageFile kFiles[] = {@page_entries@};
  return kFiles;
}
]])
target_sources(quern_server PRIVATE ${PROJECT_BINARY_DIR}/page_files.cpp)
