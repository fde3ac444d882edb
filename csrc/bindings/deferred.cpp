// The core's side of deferred images, which turboloader/_workers/deferred/ explains.
#include <pybind11/stl.h>

#include <algorithm>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "cache/disk_cache.h"
#include "codecs/image/fingerprint.h"
#include "codecs/image/image_reader.h"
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
  if (indexes && indexes->holds(fingerprint(bytes))) return true;
  thread_local DecoderTools tools;
  tools.cache = indexes.get();
  try {
    return jpeg::CodedImage::read(bytes, tools).has_value();
  } catch (const DataError&) {
    return false;
  }
}

// Plans an output that must fill exactly `room` bytes.
Plan plan_into(const Pipeline& pipeline, const ImageInfo& image, size_t room) {
  Plan plan = pipeline.plan(image, {}, PTRDIFF_MAX);
  if (plan.output().bytes() != room) throw DataError("the image is not of the expected size");
  return plan;
}

uint8_t* contiguous_bytes(py::array& out) {
  if ((out.flags() & py::array::c_style) == 0) throw py::value_error("expected C order");
  return static_cast<uint8_t*>(out.mutable_data());
}

Runner& this_threads_runner() {
  thread_local Runner runner;
  return runner;
}

// Decodes the part of a JPEG that the pipeline reads, and returns whether a stored index was used.
// Versions of libjpeg may mend damage differently, so any is an error here.
bool transform_jpeg(Bytes bytes, ColorMode mode, const Pipeline& pipeline,
                    std::shared_ptr<DiskCache> indexes, py::array out) {
  uint8_t* const result = contiguous_bytes(out);
  const size_t room = out.nbytes();
  const WithoutGil released;
  thread_local ImageReader reader;
  Runner& runner = this_threads_runner();
  ImageOptions options;
  options.mode = mode;
  options.cache = std::move(indexes);
  const Picture picture = reader.read(bytes, options, [&](const ImageInfo& image, int /*most*/) {
    return Wanted{runner.prepare(plan_into(pipeline, image, room))};
  });
  if (reader.saw_damage()) throw DataError("the JPEG is damaged");
  runner.run(std::get<ImageView>(picture), result);
  return reader.used_cache();
}

void transform_pixels(const py::array& image, const Pipeline& pipeline, py::array out) {
  const ImageView view = view_of(image, false, kImageKind);
  uint8_t* const result = contiguous_bytes(out);
  const size_t room = out.nbytes();
  const WithoutGil released;
  Runner& runner = this_threads_runner();
  runner.run(view.crop(runner.prepare(plan_into(pipeline, view, room))), result);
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

py::array gaussian_blur(const py::array_t<uint8_t>& image, float sigma_x, float sigma_y) {
  return box_blur(image, gaussian_box_radius(sigma_x), gaussian_box_radius(sigma_y),
                  kGaussianPasses);
}

using Floats = py::array_t<float, py::array::c_style>;

void normalize_planes(const Floats& planes, const std::vector<float>& mean,
                      const std::vector<float>& deviation, Floats out) {
  const size_t channels = planes.shape(0);
  if (mean.size() != channels || deviation.size() != channels || out.size() != planes.size()) {
    throw py::value_error("expected a mean, a deviation and an output for each plane");
  }
  const float* from = planes.data();
  float* to = out.mutable_data();
  for (size_t c = 0; c < channels; ++c) {
    const float* const end = from + planes.size() / channels;
    to = std::transform(from, end, to, [shift = mean[c], scale = deviation[c]](float value) {
      return (value - shift) / scale;
    });
    from = end;
  }
}

}  // namespace

void bind_deferred(py::module_& module) {
  module.def("index_jpeg", index_jpeg, "data"_a, "indexes"_a);
  module.def("box_blur", box_blur, "image"_a, "radius_x"_a, "radius_y"_a, "passes"_a = 1);
  module.def("gaussian_blur", gaussian_blur, "image"_a, "sigma_x"_a, "sigma_y"_a);
  module.def("normalize_planes", normalize_planes, "planes"_a.noconvert(), "mean"_a, "deviation"_a,
             "out"_a.noconvert());
  module.def("transform_pixels", transform_pixels, "image"_a, "pipeline"_a, "out"_a);
  module.def("transform_jpeg", transform_jpeg, "data"_a, "mode"_a, "pipeline"_a, "indexes"_a,
             "out"_a);
}

}  // namespace turboloader::bindings
