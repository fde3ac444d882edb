# Arithmetic on pixels, which needs no outside library.
add_library(turboloader_transforms STATIC
  base/permutation.cpp
  base/portable_math.cpp
  base/random.cpp
  base/strided_copy.cpp
  kernels/color_scalar.cpp
  kernels/crc32c.cpp
  kernels/dispatch.cpp
  kernels/noise_scalar.cpp
  kernels/normalize_scalar.cpp
  kernels/resample_scalar.cpp
  kernels/unstuff_scalar.cpp
  kernels/warp_scalar.cpp
  kernels/zigzag_scalar.cpp
  transforms/byte_pass.cpp
  transforms/color_steps.cpp
  transforms/noise.cpp
  transforms/pipeline.cpp
  transforms/plan.cpp
  transforms/planner.cpp
  transforms/recolor.cpp
  transforms/runner.cpp
  transforms/steps.cpp
  transforms/taps.cpp
  transforms/warp_steps.cpp
  transforms/warper.cpp
  transforms/wide_pass.cpp)
target_include_directories(turboloader_transforms PUBLIC .)

# Parsing these is most of the time that a small file takes to compile.
set(standard_headers <algorithm> <array> <atomic> <chrono> <cmath> <functional> <memory> <mutex>
  <optional> <string> <unordered_map> <variant> <vector>)
target_precompile_headers(turboloader_transforms PRIVATE ${standard_headers})

# Only an instruction set's own files get its flags; dispatch.cpp chooses at run time.
function(add_kernels name)
  set(files kernels/normalize_${name}.cpp kernels/resample_${name}.cpp
    kernels/color_simd.cpp kernels/noise_simd.cpp kernels/unstuff_simd.cpp kernels/warp_simd.cpp
    kernels/zigzag_simd.cpp)
  string(TOUPPER ${name} upper)
  target_sources(turboloader_transforms PRIVATE ${files})
  target_compile_definitions(turboloader_transforms PRIVATE TURBOLOADER_${upper})
  set_source_files_properties(${files} PROPERTIES
    COMPILE_OPTIONS "${ARGN}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_kernels(avx2 -mavx2 -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|armv[78])")
  if(CMAKE_SIZEOF_VOID_P EQUAL 8)
    add_kernels(neon)
  else()  # Also a 32-bit system on a 64-bit kernel, as on many a Raspberry Pi.
    add_kernels(neon -march=armv7-a -mfpu=neon)
  endif()
endif()

if(TURBOLOADER_KERNELS_ONLY)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/third_party/libraries.cmake)

add_library(turboloader_core STATIC
  cache/catalog.cpp
  cache/index_store.cpp
  cache/note_store.cpp
  codecs/chain.cpp
  codecs/color.cpp
  codecs/compressors.cpp
  codecs/example.cpp
  codecs/filters.cpp
  codecs/image_reader.cpp
  codecs/inflater.cpp
  codecs/jpeg.cpp
  codecs/jpeg_coded.cpp
  codecs/jpeg_huffman.cpp
  codecs/jpeg_index.cpp
  codecs/jpeg_markers.cpp
  codecs/jpeg_scan.cpp
  codecs/jpeg_survey.cpp
  codecs/libjpeg.cpp
  codecs/npy.cpp
  codecs/numbers.cpp
  codecs/orientation.cpp
  codecs/png.cpp
  codecs/text.cpp
  engine/batch.cpp
  engine/buffer_pool.cpp
  engine/column.cpp
  engine/engine.cpp
  engine/field.cpp
  engine/image_field.cpp
  engine/platform.cpp
  engine/read_ahead.cpp
  engine/sample_cache.cpp
  engine/tail_field.cpp
  engine/views.cpp
  formats/adapters.cpp
  formats/chunk_cache.cpp
  formats/features.cpp
  formats/file_grid.cpp
  formats/file_list.cpp
  formats/grid.cpp
  formats/hdf5_heap.cpp
  formats/shard.cpp
  formats/shard_index.cpp
  formats/sidecar.cpp
  formats/tar.cpp
  formats/tfrecord.cpp
  formats/tiling.cpp
  formats/webdataset.cpp
  formats/webdataset_index.cpp
  formats/zarr_grid.cpp
  gpu/jpeg_packing.cpp
  gpu/packer.cpp
  gpu/packet.cpp
  gpu/shipment.cpp
  io/file.cpp
  io/file_window.cpp
  io/open_files.cpp
  io/remote.cpp
  io/remote_path.cpp
  io/small_reads.cpp
  io/uring.cpp)
target_link_libraries(turboloader_core
  PUBLIC turboloader_transforms Threads::Threads ${CMAKE_DL_LIBS} JPEG::JPEG PNG::PNG ZLIB::ZLIB
  PRIVATE ${TURBOLOADER_OPTIONAL_LIBRARIES})
target_precompile_headers(turboloader_core PRIVATE ${standard_headers})
if(TARGET turboloader::webp)
  target_sources(turboloader_core PRIVATE codecs/webp.cpp)
endif()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 3 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    bindings/arrays.cpp
    bindings/engine.cpp
    bindings/fields.cpp
    bindings/gpu.cpp
    bindings/grids.cpp
    bindings/module.cpp
    bindings/python.cpp
    bindings/records.cpp
    bindings/remote.cpp
    bindings/transforms.cpp
    bindings/values.cpp)
  target_link_libraries(_core PRIVATE turboloader_core)
  target_precompile_headers(_core PRIVATE <pybind11/numpy.h> <pybind11/pybind11.h>)
  target_compile_definitions(_core PRIVATE TURBOLOADER_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")  # Hidden visibility alone leaves the standard templates.
    target_link_options(_core PRIVATE
      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
  endif()
  install(TARGETS _core LIBRARY DESTINATION turboloader)

  # The GPU's kernels are compiled where they run, with the headers that they share with the core.
  set(kernels turboloader/_gpu_source)
  install(DIRECTORY gpu/kernels DESTINATION ${kernels}/gpu)
  install(FILES gpu/operations.h DESTINATION ${kernels}/gpu)
  install(FILES base/half.h base/levels.h DESTINATION ${kernels}/base)
  install(FILES kernels/interpolate.h kernels/noise.h kernels/zigzag.h
    DESTINATION ${kernels}/kernels)
endif()
