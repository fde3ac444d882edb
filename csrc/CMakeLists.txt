# Arithmetic on pixels, which needs no outside library.
add_library(turboloader_transforms STATIC
  base/mixture.cpp
  base/permutation.cpp
  base/portable_math.cpp
  base/random.cpp
  base/strided_copy.cpp
  kernels/box_blur_scalar.cpp
  kernels/color_scalar.cpp
  kernels/crc32c.cpp
  kernels/dispatch.cpp
  kernels/jpeg_scalar.cpp
  kernels/noise_scalar.cpp
  kernels/normalize_scalar.cpp
  kernels/png_filters_scalar.cpp
  kernels/resample_scalar.cpp
  kernels/unstuff_scalar.cpp
  kernels/warp_scalar.cpp
  kernels/zigzag_scalar.cpp
  transforms/annotations.cpp
  transforms/box_blur.cpp
  transforms/box_steps.cpp
  transforms/byte_pass.cpp
  transforms/color_steps.cpp
  transforms/noise.cpp
  transforms/pipeline.cpp
  transforms/plan.cpp
  transforms/planner.cpp
  transforms/recolor.cpp
  transforms/runner.cpp
  transforms/sound/fourier.cpp
  transforms/sound/resampler.cpp
  transforms/sound/steps.cpp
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
function(add_kernels name files)
  list(TRANSFORM files REPLACE "(.+)" "kernels/\\1.cpp")
  string(TOUPPER ${name} upper)
  target_sources(turboloader_transforms PRIVATE ${files})
  target_compile_definitions(turboloader_transforms PRIVATE TURBOLOADER_${upper})
  set_source_files_properties(${files} PROPERTIES
    COMPILE_OPTIONS "${ARGN}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

set(simd box_blur_simd color_simd noise_simd png_filters_simd unstuff_simd warp_simd zigzag_simd)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_kernels(avx2 "${simd};jpeg_avx2;normalize_avx2;resample_avx2" -mavx2 -mf16c)
  # GCC 12 takes the vectors that its own intrinsics leave undefined for mistakes.
  add_kernels(avx512 "jpeg_avx512;resample_avx512;unstuff_avx512"
    -mavx512bw -mavx512vbmi2 -mavx512vl -mbmi2 -mpopcnt
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|armv[78])")
  if(CMAKE_SIZEOF_VOID_P EQUAL 4)  # Also on a 64-bit kernel, as on many a Raspberry Pi.
    set(neon_flags -march=armv7-a -mfpu=neon)
  endif()
  add_kernels(neon "${simd};jpeg_neon;normalize_neon;resample_neon" ${neon_flags})
endif()

if(TURBOLOADER_KERNELS_ONLY)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/third_party/libraries.cmake)

add_library(turboloader_core STATIC
  base/platform.cpp
  base/platform_$<IF:$<PLATFORM_ID:Linux>,linux,portable>.cpp
  cache/cache_index.cpp
  cache/index_store.cpp
  cache/disk_cache.cpp
  codecs/bytes/chain.cpp
  codecs/image/color.cpp
  codecs/bytes/compressors.cpp
  codecs/example.cpp
  codecs/ffmpeg.cpp
  codecs/bytes/filters.cpp
  codecs/bytes/snappy.cpp
  codecs/bytes/zip.cpp
  codecs/image/image_reader.cpp
  codecs/bytes/inflater.cpp
  codecs/image/jpeg.cpp
  codecs/image/jpeg_coded.cpp
  codecs/image/jpeg_huffman.cpp
  codecs/image/jpeg_index.cpp
  codecs/image/jpeg_markers.cpp
  codecs/image/jpeg_pixels.cpp
  codecs/image/jpeg_progression.cpp
  codecs/image/jpeg_progressive.cpp
  codecs/image/jpeg_scan.cpp
  codecs/image/jpeg_index_builder.cpp
  codecs/image/libjpeg.cpp
  codecs/npy.cpp
  codecs/numbers.cpp
  codecs/image/orientation.cpp
  codecs/image/png.cpp
  codecs/image/png_chunks.cpp
  codecs/image/png_samples.cpp
  codecs/pcm.cpp
  codecs/polygons.cpp
  codecs/segmentation.cpp
  codecs/text.cpp
  codecs/wav.cpp
  engine/batch.cpp
  engine/buffer_pool.cpp
  engine/output.cpp
  engine/engine.cpp
  fields/audio_field.cpp
  fields/field.cpp
  fields/image_field.cpp
  fields/joint_pipeline.cpp
  fields/numbers_field.cpp
  fields/object_fields.cpp
  engine/read_ahead.cpp
  fields/sample_cache.cpp
  fields/tail_field.cpp
  fields/views.cpp
  formats/adapters.cpp
  formats/assembled.cpp
  formats/byte_ranges.cpp
  formats/episodes.cpp
  formats/indexed.cpp
  formats/patches.cpp
  formats/stacked.cpp
  formats/arrays/csr_grid.cpp
  formats/records/feature_ranges.cpp
  formats/chunk_cache.cpp
  formats/records/features.cpp
  formats/arrays/file_grid.cpp
  formats/file_list.cpp
  formats/arrays/grid.cpp
  formats/arrays/hdf5_heap.cpp
  formats/records/shard.cpp
  formats/records/shard_index.cpp
  formats/records/sidecar.cpp
  formats/records/tar.cpp
  formats/records/tfrecord.cpp
  formats/arrays/windowing.cpp
  formats/records/webdataset.cpp
  formats/records/webdataset_index.cpp
  formats/arrays/zarr_grid.cpp
  formats/tables/parquet_index.cpp
  formats/tables/parquet_page.cpp
  formats/tables/parquet_reader.cpp
  formats/tables/values.cpp
  formats/zip_members.cpp
  gpu/jpeg_packing.cpp
  gpu/packer.cpp
  gpu/sample_commands.cpp
  gpu/batch_commands.cpp
  http/client.cpp
  http/endpoint.cpp
  http/event_loop.cpp
  http/exchange.cpp
  http/fetch_all.cpp
  http/redirects.cpp
  http/replies.cpp
  http/sha256.cpp
  http/signer.cpp
  io/file.cpp
  io/file_window.cpp
  io/open_files.cpp
  io/remote.cpp
  io/remote_path.cpp
  io/small_reads.cpp
  io/spare_bodies.cpp
  io/uring.cpp)
target_link_libraries(turboloader_core
  PUBLIC turboloader_transforms Threads::Threads ${CMAKE_DL_LIBS} JPEG::JPEG ZLIB::ZLIB
  PRIVATE ${TURBOLOADER_OPTIONAL_LIBRARIES})
target_precompile_headers(turboloader_core PRIVATE ${standard_headers})
if(FFMPEG_INCLUDE_DIR)
  set_source_files_properties(codecs/ffmpeg.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_DEFINITIONS TURBOLOADER_FFMPEG COMPILE_OPTIONS -isystem${FFMPEG_INCLUDE_DIR})
endif()
if(TARGET turboloader::webp)
  target_sources(turboloader_core PRIVATE codecs/image/webp.cpp)
endif()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 3 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    bindings/arrays.cpp
    bindings/byte_ranges.cpp
    bindings/deferred.cpp
    bindings/engine.cpp
    bindings/fields.cpp
    bindings/gpu.cpp
    bindings/grids.cpp
    bindings/http.cpp
    bindings/media.cpp
    bindings/module.cpp
    bindings/objects.cpp
    bindings/python.cpp
    bindings/records.cpp
    bindings/remote.cpp
    bindings/samples.cpp
    bindings/tables.cpp
    bindings/transforms.cpp
    bindings/column_readers.cpp)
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
  install(FILES kernels/idct.h kernels/interpolate.h kernels/noise.h kernels/zigzag.h
    DESTINATION ${kernels}/kernels)
endif()
