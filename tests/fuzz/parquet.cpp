// Any bytes as a column chunk, and then as its cached index. Once a chunk has been indexed, every
// row is null or gives as many bytes as the index says.
#include "formats/tables/parquet_reader.h"
#include "fuzzing.h"

namespace turboloader {

// The first three bytes give the compression, the rows, and the level of a value.
void fuzz(Bytes input) {
  const auto compression = static_cast<parquet::Compression>(take_byte(input) % 4);
  const uint64_t rows = take_byte(input);
  const uint32_t max_definition = take_byte(input) % 4;
  const auto context = new_context();
  const FileRef file(as_file(input));
  accepts(
      [&] { read_all(parquet::ValueReader(file, parquet::ColumnIndex::parse(input)), *context); });

  context->record_bytes.attach(input, 0);
  const std::string stored =
      parquet::ColumnIndex::build(context->record_bytes, {{0, input.size(), rows, compression}},
                                  max_definition, context->max_bytes)
          .serialize();
  require(accepts([&] {
    const auto fresh = new_context();
    const parquet::ValueReader reader(file, parquet::ColumnIndex::parse(stored));
    require(reader.size() == rows);
    for (uint64_t row = 0; row < rows; ++row) {
      const parquet::Value& value = reader.index().values[row];
      if (value.page == parquet::Value::kNull) continue;
      const ArrayView found = reader.view(row, *fresh);
      checksum_of(found);
      require(found.bytes().size() == value.bytes);
    }
  }));
}

}  // namespace turboloader
