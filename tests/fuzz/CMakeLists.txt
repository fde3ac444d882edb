add_library(fuzz_main OBJECT main.cpp)
target_link_libraries(fuzz_main PUBLIC turboloader_core)

foreach(name chunk_codecs hdf5_heap http_reply jpeg_decoder jpeg_index members parquet png_decoder
    polygons protobuf record_index segmentation shard_index tar tfrecord wav)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_main)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(write_jpegs write_jpegs.cpp)
target_link_libraries(write_jpegs PRIVATE turboloader_core)
