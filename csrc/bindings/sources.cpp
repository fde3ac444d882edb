#include <pybind11/native_enum.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "engine/image_field.h"
#include "formats/file_list.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

void bind_file_list(py::module_& module) {
  const py::classh<RecordTable> table(module, "RecordTable");
  py::classh<FileList, RecordTable>(module, "FileList")
      .def(py::init<std::string, std::string, std::string>(), "base"_a, "prefix"_a, "names"_a)
      .def("__len__", &FileList::size)
      .def(
          "path",
          [](const FileList& files, uint64_t index) { return py::bytes(files.path(index)); },
          "index"_a)
      .def(
          "select",
          [](const FileList& files, const IndexArray& indices) {
            return files.select(to_vector(indices));
          },
          "indices"_a)
      .def("__reduce__", [](const FileList& files) {
        return py::make_tuple(py::type::of<FileList>(),
                              py::make_tuple(py::bytes(files.base()), py::bytes(files.prefix()),
                                             py::bytes(files.names())));
      });
}

// `decode(bytes)` gives an H,W,C array, or a string that says why it cannot.
ForeignImage decode_in_python(const Object& decode, Bytes bytes, bool has_alpha) {
  const WithGil gil;
  const py::object result = call(decode, py::make_tuple(py::bytes(bytes)));
  if (py::isinstance<py::str>(result)) throw DataError(result.cast<std::string>());
  return {view_of(result, has_alpha), hold(result)};
}

void bind_fields(py::module_& module) {
  py::native_enum<ColorMode>(module, "ColorMode", "enum.Enum")
      .value("other", ColorMode::kOther)
      .value("L", ColorMode::kGrey)
      .value("RGB", ColorMode::kRgb)
      .value("RGBA", ColorMode::kRgba)
      .finalize();

  py::classh<Field>(module, "Field")
      .def(
          "load",
          [](const Field& field, uint64_t index) {
            Array array;
            {
              const WithoutGil released;
              Workspace workspace;
              array = field.load_alone(index, {}, workspace);
            }
            return to_numpy(std::move(array));
          },
          "index"_a);

  py::classh<ImageField, Field>(module, "ImageField")
      .def(py::init([](std::shared_ptr<RecordTable> records, Pipeline pipeline, ColorMode mode,
                       bool has_alpha, bool exif, uint64_t max_bytes, py::object fallback) {
             const auto in_python = [decode = hold(std::move(fallback)), has_alpha](Bytes bytes) {
               return decode_in_python(decode, bytes, has_alpha);
             };
             return ImageField(std::move(records), {mode, exif, max_bytes, in_python},
                               std::move(pipeline));
           }),
           "records"_a, "pipeline"_a, "mode"_a, "has_alpha"_a, "exif"_a, "max_bytes"_a,
           "fallback"_a);
}

}  // namespace

void bind_sources(py::module_& module) {
  bind_file_list(module);
  bind_fields(module);
}

}  // namespace turboloader::bindings
