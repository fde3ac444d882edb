#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "formats/adapters.h"
#include "formats/file_list.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// This reads values through Python, where `read(index)` returns bytes or an array. Stats count that
// as a fallback, unless it is the way that a user's source has chosen.
class FallbackReader : public ColumnReader {
 public:
  FallbackReader(uint64_t size, py::object read, bool is_fallback)
      : size_(size), read_(hold(std::move(read))), is_fallback_(is_fallback) {}

  uint64_t size() const override { return size_; }

  ArrayView view(uint64_t index, ReadContext& context) const override {
    if (is_fallback_) context.marks.set(kFallback);
    const WithGil gil;
    const py::object value = call(read_, py::make_tuple(index));
    context.foreign = hold(value);
    return view_of_value(value);
  }

 private:
  uint64_t size_;
  Object read_;
  bool is_fallback_;
};

void bind_file_list(py::module_& module) {
  py::classh<FileList, ColumnReader>(module, "FileList")
      .def(py::init<std::string, std::string, std::string>(), "base"_a, "prefix"_a, "names"_a)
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
  py::classh<FilePaths, ColumnReader>(module, "FilePaths")
      .def(py::init<std::shared_ptr<const FileList>>(), "files"_a);
}

void bind_adapters(py::module_& module) {
  py::classh<Selection>(module, "Selection")
      .def(py::init([](const IndexArray& table) {
             return Selection{to_vector(table), 0, static_cast<uint64_t>(table.size())};
           }),
           "table"_a)
      .def(py::init([](uint64_t first, uint64_t count) { return Selection{{}, first, count}; }),
           "first"_a, "count"_a);
  py::classh<Selected, ColumnReader>(module, "Selected")
      .def(py::init<ColumnReaderPtr, std::shared_ptr<const Selection>>(), "reader"_a,
           "selection"_a);
  py::classh<Chained, ColumnReader>(module, "Chained")
      .def(py::init<std::vector<ColumnReaderPtr>>(), "parts"_a);
  py::classh<Converted, ColumnReader>(module, "Converted")
      .def(py::init([](ColumnReaderPtr reader, const std::optional<std::string>& dtype,
                       bool big_endian, std::optional<std::vector<int64_t>> shape) {
             const auto type = dtype ? std::optional(dtype_named(*dtype)) : std::nullopt;
             return Converted(std::move(reader), {type, big_endian, std::move(shape)});
           }),
           "reader"_a, "dtype"_a, "big_endian"_a, "shape"_a);
  py::classh<WithBadSamples, ColumnReader>(module, "WithBadSamples")
      .def(py::init(
               [](ColumnReaderPtr reader, const IndexArray& bad, std::vector<std::string> causes) {
                 return WithBadSamples(std::move(reader), to_rows<WithBadSamples::BadSample>(bad),
                                       std::move(causes));
               }),
           "reader"_a, "bad"_a, "causes"_a);
  py::classh<NpyReader, ColumnReader>(module, "NpyReader")
      .def(py::init<ColumnReaderPtr>(), "files"_a);
  py::classh<CodePoints, ColumnReader>(module, "CodePoints")
      .def(py::init<ColumnReaderPtr, bool>(), "reader"_a, "big_endian"_a);
  py::classh<Indices, ColumnReader>(module, "Indices").def(py::init<uint64_t>(), "size"_a);
  py::classh<FallbackReader, ColumnReader>(module, "FallbackReader")
      .def(py::init<uint64_t, py::object, bool>(), "size"_a, "read"_a, "is_fallback"_a = true);
}

}  // namespace

void bind_column_readers(py::module_& module) {
  py::classh<ColumnReader>(module, "ColumnReader").def("__len__", &ColumnReader::size);
  bind_file_list(module);
  bind_adapters(module);
}

}  // namespace turboloader::bindings
