# A program that replays recorded calls, for builds that Python cannot load.
cmake_minimum_required(VERSION 3.21)
project(floatnn_replay C)
include(../../../cmake/library.cmake)

add_compile_definitions(FLOATNN_AD_VALIDATE=1)
add_compile_options(${FLOATNN_ISA_${FLOATNN_ISA}})
floatnn_add_library(kernels OBJECT)
add_executable(replay replay.c ${FLOATNN_BUILT}/thunks.c ${FLOATNN_BUILT}/symbols.c)
floatnn_compile_like_kernels(replay)
target_link_libraries(replay PRIVATE kernels)
