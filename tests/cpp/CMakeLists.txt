# doctest is one header, the same for every architecture.
find_path(DOCTEST_INCLUDE_DIR doctest.h PATHS /usr/include PATH_SUFFIXES doctest REQUIRED)

add_library(test_main OBJECT main.cpp)
target_include_directories(test_main SYSTEM PUBLIC ${DOCTEST_INCLUDE_DIR})
# GCC warns of the alternatives that a std::variant does not hold.
target_compile_options(test_main PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

function(add_test_program name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_main ${library})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_test_program(test_transforms turboloader_transforms
  color_kernels.cpp crc32c.cpp kernels.cpp random.cpp transforms.cpp)
if(NOT TURBOLOADER_KERNELS_ONLY)
  add_test_program(test_codecs turboloader_core codecs.cpp parsers.cpp png.cpp)
  add_test_program(test_gpu turboloader_core gpu.cpp)
  target_compile_options(test_gpu PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas)
  add_test_program(test_engine turboloader_core chunk_cache.cpp engine.cpp disk_cache.cpp
    remote.cpp)
  add_test_program(test_http turboloader_core http.cpp libcurl.cpp)
  # An object of the program's own keeps the linker from taking Linux's out of the library.
  add_test_program(test_portable_platform turboloader_core engine.cpp disk_cache.cpp
    ${PROJECT_SOURCE_DIR}/csrc/base/platform_portable.cpp)
endif()
