# Cross-builds for macOS 13 and later on Apple silicon.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 22)
set(CMAKE_SYSTEM_PROCESSOR arm64)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
# Everything is linked with the paths that it has once installed, so nothing is ever renamed.
set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "")
