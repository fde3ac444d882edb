#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <tuple>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "formats/tables/parquet_reader.h"
#include "formats/tables/values.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

using ChunkTuple = std::tuple<uint64_t, uint64_t, uint64_t, parquet::Compression>;

py::bytes index_parquet(const FileRef& file, const std::vector<ChunkTuple>& given,
                        uint32_t max_definition) {
  std::string stored;
  {
    const WithoutGil released;
    OpenFiles files;
    Meter meter;
    FileWindow window(files, meter);
    // Between two lengths lies a value. A disk skips it, but a request costs more than its bytes.
    const File& opened = files.get(file);
    window.attach(file, opened.size(), opened.is_remote() ? size_t{4} << 20 : 512);
    std::vector<parquet::ColumnChunk> chunks;
    chunks.reserve(given.size());
    for (const auto& [offset, bytes, rows, compression] : given) {
      chunks.push_back({offset, bytes, rows, compression});
    }
    stored = parquet::ColumnIndex::build(window, chunks, max_definition, INT32_MAX).serialize();
  }
  return stored;
}

// Returns the size of the page that must be decoded for each row: 0 if none, and -1 for a null.
// Rows are in one page if they have the same number.
py::tuple pages_of_rows(const parquet::ValueReader& reader) {
  std::vector<int64_t> sizes;
  std::vector<uint32_t> numbers;
  for (const parquet::Value& value : reader.index().values) {
    const bool is_null = value.page == parquet::Value::kNull;
    const parquet::Page* page = is_null ? nullptr : &reader.index().pages[value.page];
    sizes.push_back(is_null ? -1 : page->is_indivisible() ? int64_t{page->bytes} : 0);
    numbers.push_back(value.page);
  }
  return py::make_tuple(to_numpy(sizes), to_numpy(numbers));
}

// Each row of `table` holds a buffer's number, an offset and a size.
MemoryRanges memory_ranges(const py::list& buffers, const IndexArray& table) {
  if (table.ndim() != 2 || table.shape(1) != 3) throw py::value_error("expected three columns");
  std::vector<Bytes> wholes;
  for (const py::handle buffer : buffers) wholes.push_back(view_of_value(buffer).bytes());
  const auto cell = table.unchecked<2>();
  std::vector<Bytes> values;
  values.reserve(static_cast<size_t>(table.shape(0)));
  for (py::ssize_t row = 0; row < table.shape(0); ++row) {
    values.push_back(wholes.at(cell(row, 0)).substr(cell(row, 1), cell(row, 2)));
  }
  return {std::move(values), hold(py::tuple(buffers))};
}

RowGroupReader row_group_reader(const std::vector<uint64_t>& rows, uint64_t id, py::object decode) {
  return {rows, id, [function = hold(std::move(decode))](uint64_t number, Chunk& chunk) {
            const WithGil gil;
            const py::object group = call(function, py::make_tuple(number));
            const Bytes bytes = view_of_value(group).bytes();
            copy_bytes(bytes.data(), bytes.size(), chunk.allocate(bytes.size()));
          }};
}

}  // namespace

void bind_tables(py::module_& module) {
  py::native_enum<parquet::Compression>(module, "ParquetCompression", "enum.Enum")
      .value("UNCOMPRESSED", parquet::Compression::kNone)
      .value("SNAPPY", parquet::Compression::kSnappy)
      .value("GZIP", parquet::Compression::kGzip)
      .value("ZSTD", parquet::Compression::kZstd)
      .finalize();
  module.def("index_parquet", index_parquet, "file"_a, "chunks"_a, "max_definition"_a);
  py::classh<parquet::ValueReader, ColumnReader>(module, "ParquetReader")
      .def(py::init([](FileRef file, Bytes index) {
             return parquet::ValueReader(std::move(file), parquet::ColumnIndex::parse(index));
           }),
           "file"_a, "index"_a)
      .def("pages_of_rows", pages_of_rows);
  py::classh<MemoryRanges, ColumnReader>(module, "MemoryRanges")
      .def(py::init(&memory_ranges), "buffers"_a, "table"_a);
  py::classh<RowGroupReader, ColumnReader>(module, "RowGroupReader")
      .def(py::init(&row_group_reader), "rows"_a, "id"_a, "decode"_a);
}

}  // namespace turboloader::bindings
