foreach(name jpeg_decoder jpeg_index)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE turboloader_core)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(write_seeds write_seeds.cpp)
target_link_libraries(write_seeds PRIVATE turboloader_core)
