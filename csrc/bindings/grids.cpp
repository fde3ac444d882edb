#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "formats/arrays/csr_grid.h"
#include "formats/arrays/hdf5_heap.h"
#include "formats/arrays/windowing.h"
#include "formats/arrays/zarr_grid.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;
using Codecs = std::vector<std::pair<std::string, size_t>>;

Chain chain_of(const Codecs& codecs) {
  Chain chain;
  for (const auto& [name, item_bytes] : codecs) chain.add(name, item_bytes);
  return chain;
}

void bind_descriptions(py::module_& module) {
  py::class_<FileRef>(module, "FileRef")
      .def(py::init<std::string>(), "path"_a)
      .def(
          py::init([](std::string path, std::pair<uint64_t, int64_t> version, int64_t fingerprint) {
            return FileRef(std::move(path), {version.first, version.second}, fingerprint);
          }),
          "path"_a, "version"_a, "fingerprint"_a);
  py::class_<Unpacking>(module, "Unpacking")
      .def(py::init([](const std::string& dtype, std::optional<double> scale,
                       std::optional<double> offset, std::vector<double> missing) {
             return Unpacking{dtype_named(dtype), scale, offset, std::move(missing)};
           }),
           "dtype"_a, "scale"_a, "offset"_a, "missing"_a);
  py::class_<GridLayout>(module, "GridLayout")
      .def(py::init([](const std::string& dtype, bool big_endian, Shape shape, Shape chunk_shape,
                       uint64_t first_item, Shape strides, uint64_t chunk_bytes, std::string fill,
                       std::optional<Unpacking> unpacking, uint64_t id) {
             return GridLayout{dtype_named(dtype),   big_endian,
                               std::move(shape),     std::move(chunk_shape),
                               first_item,           std::move(strides),
                               chunk_bytes,          std::move(fill),
                               std::move(unpacking), id};
           }),
           "dtype"_a, "big_endian"_a, "shape"_a, "chunk_shape"_a, "first_item"_a, "strides"_a,
           "chunk_bytes"_a, "fill"_a, "unpacking"_a, "id"_a);
  py::class_<ZarrSharding>(module, "ZarrSharding")
      .def(py::init<Shape, bool, bool, bool>(), "chunks"_a, "index_at_start"_a, "big_endian"_a,
           "has_checksum"_a);
  py::class_<ZarrKeys>(module, "ZarrKeys")
      .def(py::init<std::string, std::string, size_t, std::string>(), "prefix"_a, "separator"_a,
           "rank"_a, "metadata_path"_a)
      .def("refuse_broken_link", &ZarrKeys::refuse_broken_link, "file"_a);
}

// `decode(position)` gives the whole chunk.
FallbackGrid foreign_grid(GridLayout layout, py::object decode) {
  return {std::move(layout),
          [decode = hold(std::move(decode))](const Shape& position, MutableBytes out) {
            const WithGil gil;
            const py::object chunk = call(decode, py::make_tuple(position));
            const Bytes bytes = view_of_value(chunk).bytes();
            if (bytes.size() != out.size) throw std::logic_error("a chunk has the wrong size");
            copy_bytes(bytes.data(), out.size, out.data);
          }};
}

void bind_stores(py::module_& module) {
  const py::classh<Grid> grid(module, "Grid");
  py::classh<MemoryGrid, Grid>(module, "MemoryGrid")
      .def(py::init([](GridLayout layout, const py::array& array) {
             return MemoryGrid(std::move(layout), static_cast<const uint8_t*>(array.data()),
                               hold(array));
           }),
           "layout"_a, "array"_a);
  py::classh<FallbackGrid, Grid>(module, "FallbackGrid")
      .def(py::init(&foreign_grid), "layout"_a, "decode"_a);
  py::classh<TableGrid, Grid>(module, "TableGrid")
      .def(py::init(
               [](GridLayout layout, const Codecs& codecs, FileRef file, const IndexArray& rows) {
                 TableGrid::ChunkTable table(rows.nbytes() / sizeof(TableGrid::Entry));
                 copy_bytes(rows.data(), table.size() * sizeof(TableGrid::Entry), table.data());
                 return TableGrid(std::move(layout), chain_of(codecs), std::move(file),
                                  std::move(table));
               }),
           "layout"_a, "codecs"_a, "file"_a, "table"_a);
  py::classh<ZarrGrid, Grid>(module, "ZarrGrid")
      .def(py::init([](GridLayout layout, const Codecs& codecs, ZarrKeys keys,
                       std::optional<ZarrSharding> sharding) {
             return ZarrGrid(std::move(layout), chain_of(codecs), std::move(keys),
                             std::move(sharding));
           }),
           "layout"_a, "codecs"_a, "keys"_a, "sharding"_a);
}

}  // namespace

void bind_grids(py::module_& module) {
  bind_descriptions(module);
  bind_stores(module);
  py::classh<CsrGrid, Grid>(module, "CsrGrid")
      .def(py::init<GridLayout, CsrGrid::Part, CsrGrid::Part, CsrGrid::Part>(), "layout"_a,
           "values"_a, "columns"_a, "row_starts"_a);
  py::classh<Windowing, ColumnReader>(module, "Windowing")
      .def(py::init([](std::vector<std::shared_ptr<const Grid>> grids, Shape window, Shape stride,
                       Shape counts, uint64_t first_row, bool single_rows, bool reuse) {
             return Windowing(std::move(grids),
                              {std::move(window), std::move(stride), std::move(counts), first_row,
                               single_rows, reuse ? Reuse::kYes : Reuse::kNo});
           }),
           "grids"_a, "window"_a, "stride"_a, "counts"_a, "first_row"_a, "single_rows"_a,
           "reuse"_a);
  py::classh<HeapReader, ColumnReader>(module, "HeapReader")
      .def(py::init([](ColumnReaderPtr references, FileRef file, uint64_t base,
                       size_t address_bytes, size_t length_bytes, const std::string& dtype,
                       bool big_endian, bool is_text) {
             return HeapReader(
                 std::move(references), std::move(file),
                 {base, address_bytes, length_bytes, dtype_named(dtype), big_endian, is_text});
           }),
           "references"_a, "file"_a, "base"_a, "address_bytes"_a, "length_bytes"_a, "dtype"_a,
           "big_endian"_a, "is_text"_a);
}

}  // namespace turboloader::bindings
