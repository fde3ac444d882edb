#include "formats/byte_ranges.h"

#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "formats/zip_members.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// Each row of `table` holds a file's number, an offset, a size and a codec's number.
ByteRangeReader make_reader(std::vector<FileRef> files,
                            const std::vector<std::optional<std::string>>& codecs,
                            const IndexArray& table) {
  if (table.ndim() != 2 || table.shape(1) != 4) throw py::value_error("expected four columns");
  const auto cell = table.unchecked<2>();
  std::vector<ByteRange> ranges;
  ranges.reserve(static_cast<size_t>(table.shape(0)));
  for (py::ssize_t row = 0; row < table.shape(0); ++row) {
    ranges.push_back({{cell(row, 1), cell(row, 1) + cell(row, 2)},
                      static_cast<uint32_t>(cell(row, 0)),
                      static_cast<uint32_t>(cell(row, 3))});
  }
  return {std::move(files), codecs, std::move(ranges)};
}

}  // namespace

void bind_byte_ranges(py::module_& module) {
  py::classh<ByteRangeReader, ColumnReader>(module, "ByteRangeReader")
      .def(py::init(&make_reader), "files"_a, "codecs"_a, "table"_a);
  py::classh<ZipMemberReader, ColumnReader>(module, "ZipMemberReader")
      .def(py::init([](FileRef file, const IndexArray& table) {
             return ZipMemberReader(std::move(file), to_rows<ZipMember>(table));
           }),
           "file"_a, "table"_a);
}

}  // namespace turboloader::bindings
