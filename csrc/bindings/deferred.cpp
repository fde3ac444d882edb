// The core's side of deferred images, which turboloader/_workers/deferred/ explains.
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "cache/disk_cache.h"
#include "codecs/image/image_reader.h"
#include "codecs/image/jpeg_index.h"
#include "transforms/box_blur.h"
#include "transforms/pipeline.h"
#include "transforms/runner.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// Only a scan that is in order from end to end gets an index, so any part of it can then be
// decoded.
bool index_jpeg(Bytes bytes, const std::shared_ptr<DiskCache>& indexes) {
  const WithoutGil released;
  if (indexes && indexes->holds(jpeg::fingerprint(bytes))) return true;
  thread_local DecoderTools tools;
  tools.cache = indexes.get();
  try {
    return jpeg::CodedImage::read(bytes, tools).has_value();
  } catch (const DataError&) {
    return false;
  }
}

// Decodes the part of a JPEG that the pipeline reads, and returns its result, and whether a stored
// index was used. Versions of libjpeg may mend damage differently, so any is an error here.
py::tuple transform_jpeg(Bytes bytes, ColorMode mode, const Pipeline& pipeline,
                         std::shared_ptr<DiskCache> indexes) {
  thread_local ImageReader reader;
  thread_local Runner runner;
  Array result;
  {
    const WithoutGil released;
    ImageOptions options;
    options.mode = mode;
    options.cache = std::move(indexes);
    const Picture picture = reader.read(bytes, options, [&](const ImageInfo& image, int /*most*/) {
      return Wanted{runner.prepare(pipeline.plan(image, {}, PTRDIFF_MAX))};
    });
    if (reader.saw_damage()) throw DataError("the JPEG is damaged");
    result = Array::allocate(runner.plan().output_spec());
    runner.run(std::get<ImageView>(picture), result.data.get());
  }
  return py::make_tuple(to_numpy(std::move(result)), reader.used_cache());
}

py::array box_blur(const py::array_t<uint8_t>& image, float radius_x, float radius_y, int passes) {
  const ImageView view = view_of(image, false, kImageKind);
  Array result = Array::allocate({DType::kUint8, Shape(image.shape(), image.shape() + 3)});
  {
    const WithoutGil released;
    thread_local BoxBlur blur;
    blur.run(view, radius_x, radius_y, passes, result.data.get());
  }
  return to_numpy(std::move(result));
}

}  // namespace

void bind_deferred(py::module_& module) {
  module.def("index_jpeg", index_jpeg, "data"_a, "indexes"_a);
  module.def("box_blur", box_blur, "image"_a, "radius_x"_a, "radius_y"_a, "passes"_a);
  module.def("transform_jpeg", transform_jpeg, "data"_a, "mode"_a, "pipeline"_a, "indexes"_a);
}

}  // namespace turboloader::bindings
