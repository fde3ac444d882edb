#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "cache/disk_cache.h"
#include "fields/image_field.h"
#include "fields/numbers_field.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// `decode(bytes)` gives an H,W,C array, or a string that says why it cannot.
ForeignImage decode_in_python(const Object& decode, Bytes bytes, bool has_alpha,
                              const FieldKind& kind) {
  const WithGil gil;
  const py::object result = call(decode, py::make_tuple(to_bytes(bytes)));
  if (py::isinstance<py::str>(result)) throw DataError(result.cast<std::string>());
  return {view_of(result, has_alpha, kind), hold(result)};
}

py::object load(const Field& field, uint64_t index, const ReadOptions& options) {
  Array array;
  {
    const WithoutGil released;
    Workspace workspace(options);
    workspace.sample_key = options.lone_key.with(index);
    array = field.load_alone(index, {}, workspace);
  }
  return to_python(std::move(array));
}

// All the bits and channels of a PNG, as H,W,C. Pillow keeps 16 bits only for one channel.
py::array png_samples(Bytes bytes) {
  const std::unique_ptr<ImageDecoder> decoder = kPngCodec.open(bytes);
  const Size size = decoder->size();
  DecoderTools tools;
  const ImageView image =
      decoder->decode({{0, 0, size.width, size.height}}, ColorMode::kClasses, tools);
  Array array =
      Array::allocate({image.dtype,
                       {static_cast<uint64_t>(size.height), static_cast<uint64_t>(size.width),
                        static_cast<uint64_t>(image.channels)}});
  copy_bytes(image.row(0), image.bytes(), array.data.get());
  return to_numpy(std::move(array));
}

}  // namespace

void bind_fields(py::module_& module) {
  py::native_enum<ColorMode>(module, "ColorMode", "enum.Enum")
      .value("other", ColorMode::kOther)
      .value("L", ColorMode::kGrey)
      .value("RGB", ColorMode::kRgb)
      .value("RGBA", ColorMode::kRgba)
      .value("classes", ColorMode::kClasses)
      .finalize();

  module.def("png_samples", png_samples, "data"_a);

  py::class_<ReadOptions>(module, "ReadOptions")
      .def(py::init([](uint64_t max_bytes, uint64_t cache_bytes, size_t read_ahead) {
             return ReadOptions{max_bytes, std::make_shared<ChunkCache>(cache_bytes, read_ahead)};
           }),
           "max_bytes"_a, "cache_bytes"_a, "read_ahead"_a)
      .def(
          "with_key",
          [](ReadOptions options, uint64_t key) {
            options.lone_key = Key{key};
            return options;
          },
          "key"_a);

  module.attr("key_row_bytes") = sizeof(KeyRow);
  py::classh<CacheIndex>(module, "CacheIndex").def(py::init<std::string>(), "folder"_a);
  py::classh<DiskCache>(module, "DiskCache")
      .def(py::init([](std::shared_ptr<CacheIndex> cache_index, uint64_t max_bytes,
                       int64_t since_ns, bool of_copies) {
             return std::make_shared<DiskCache>(
                 std::move(cache_index), max_bytes,
                 CacheIndex::Time(std::chrono::duration_cast<CacheIndex::Time::duration>(
                     std::chrono::nanoseconds(since_ns))),
                 of_copies ? DiskCache::Content::kCopies : DiskCache::Content::kIndexes);
           }),
           "cache_index"_a, "max_bytes"_a, "since_ns"_a, "of_copies"_a = false)
      .def_property_readonly("has_room", &DiskCache::has_room)
      .def_property_readonly("kept", &DiskCache::kept);
  py::classh<CacheBudget>(module, "CacheBudget").def(py::init<uint64_t>(), "bytes"_a);
  py::classh<SampleCache>(module, "SampleCache")
      .def(py::init<std::shared_ptr<CacheBudget>, uint64_t>(), "budget"_a, "samples"_a);

  using Cache = std::shared_ptr<SampleCache>;
  py::classh<Field>(module, "Field").def("load", load, "index"_a, "options"_a);
  py::classh<PlainField, Field>(module, "PlainField")
      .def(py::init<ColumnReaderPtr, Cache>(), "reader"_a, "cache"_a = nullptr);
  py::classh<NumbersField, Field>(module, "NumbersField")
      .def(py::init<ColumnReaderPtr, std::vector<Normalization>, size_t, DType>(), "reader"_a,
           "steps"_a, "axis"_a, "float_type"_a);
  py::classh<NextViewField, Field>(module, "NextViewField").def(py::init());
  py::classh<PixelField, Field>(module, "PixelField");  // NOLINT(bugprone-unused-raii)
  py::classh<ArrayImageField, PixelField>(module, "ArrayImageField")
      .def(py::init<ColumnReaderPtr, Layout, ColorMode, Pipelines, Cache, bool, bool>(), "reader"_a,
           "layout"_a, "mode"_a, "pipelines"_a, "cache"_a, "is_transposed"_a, "has_frames"_a);
  py::classh<ImageField, PixelField>(module, "ImageField")
      .def(py::init([](ColumnReaderPtr reader, Pipelines pipelines, ColorMode mode,
                       uint64_t max_bytes, py::object fallback, Cache cache,
                       std::shared_ptr<DiskCache> jpeg_indexes, bool has_alpha, bool exif,
                       bool draft, bool may_stay_coded, std::optional<double> max_pixels,
                       bool as_pillow, bool has_frames) {
             const auto in_python = [decode = hold(std::move(fallback)), has_alpha,
                                     mode](Bytes bytes) {
               return decode_in_python(decode, bytes, has_alpha, kind_of(mode));
             };
             const auto limit = static_cast<int64_t>(
                 std::min<double>(max_pixels.value_or(kMaxNativePixels), kMaxNativePixels));
             return ImageField(std::move(reader),
                               {mode, exif, draft, max_bytes, in_python, std::move(jpeg_indexes),
                                limit, as_pillow},
                               std::move(pipelines), std::move(cache), may_stay_coded, has_frames);
           }),
           "reader"_a, "pipelines"_a, "mode"_a, "max_bytes"_a, "fallback"_a, "cache"_a,
           "jpeg_indexes"_a = nullptr, "has_alpha"_a = false, "exif"_a = false, "draft"_a = false,
           "may_stay_coded"_a = false, "max_pixels"_a = py::none(), "as_pillow"_a = false,
           "has_frames"_a = false);
}

}  // namespace turboloader::bindings
