# The QEMU plugin behind floatnn.profiler, built for the host.
cmake_minimum_required(VERSION 3.21)
project(floatnn_profiler C)

set(FLOATNN_PLUGIN_VERSION 1 CACHE STRING "The version of QEMU's plugin interface to declare")

add_library(plugin MODULE ../../csrc/profiler/plugin.c ../../csrc/profiler/scoreboard.c)
set_target_properties(plugin PROPERTIES PREFIX "" SUFFIX .so)
target_compile_definitions(plugin PRIVATE FLOATNN_PLUGIN_VERSION=${FLOATNN_PLUGIN_VERSION})
target_compile_options(plugin PRIVATE -O2 -Wall -Wextra -fvisibility=hidden)
if(APPLE)
  # QEMU's own executable defines the interface.
  target_link_options(plugin PRIVATE -undefined dynamic_lookup)
endif()
