#include "formats/arrays/csr_grid.h"

#include <algorithm>
#include <string>
#include <vector>

namespace turboloader {
namespace {

std::vector<uint8_t> read_run(const Grid& grid, uint64_t start, uint64_t count,
                              ReadContext& context) {
  if (start > grid.shape()[0] || count > grid.shape()[0] - start) {
    throw DataError("the sparse matrix's indptr leads beyond its values");
  }
  std::vector<uint8_t> items(count * size_of(grid.dtype()));
  grid.read(&start, &count, Reuse::kYes, items.data(), context);
  return items;
}

std::vector<uint64_t> read_numbers(const Grid& grid, uint64_t start, uint64_t count,
                                   ReadContext& context) {
  const std::vector<uint8_t> items = read_run(grid, start, count, context);
  std::vector<uint64_t> numbers(count);
  cast(grid.dtype(), items.data(), count, DType::kUint64,
       reinterpret_cast<uint8_t*>(numbers.data()));
  return numbers;
}

}  // namespace

// A row is quicker to make again than to cache, and the parts' reads use the context's buffers.
bool CsrGrid::read_overlap(const Overlap& overlap, ReadContext& context) const {
  const size_t bytes = checked_size("row", layout().chunk_bytes, context.max_bytes);
  const bool is_whole = overlap.copy.depth() == 0 && overlap.copy.bytes(0) == bytes;
  BorrowedScratch memory(context);
  uint8_t* const row = is_whole ? overlap.out : memory->reserve(bytes);
  decode(overlap.number, [row] { return row; }, context);
  if (!is_whole) overlap.copy.run(row + overlap.offset, overlap.out);
  return true;
}

bool CsrGrid::decode(uint64_t number, const std::function<uint8_t*()>& allocate,
                     ReadContext& context) const {
  const std::vector<uint64_t> bounds = read_numbers(*row_starts_, number, 2, context);
  const uint64_t count = bounds[1] - bounds[0];
  if (count > shape()[1]) throw DataError("the sparse row has more values than columns");
  const std::vector<uint64_t> columns = read_numbers(*columns_, bounds[0], count, context);
  const std::vector<uint8_t> values = read_run(*values_, bounds[0], count, context);

  const size_t item = size_of(layout().dtype);
  uint8_t* const row = allocate();
  std::fill_n(row, layout().chunk_bytes, 0);
  std::vector<bool> is_taken(shape()[1]);
  for (size_t n = 0; n < count; ++n) {
    if (columns[n] >= shape()[1] || is_taken[columns[n]]) {
      throw DataError("the sparse row names the column " + std::to_string(columns[n]) +
                      ", which is out of range or is named twice");
    }
    is_taken[columns[n]] = true;
    copy_bytes(&values[n * item], item, row + columns[n] * item);
  }
  return true;
}

}  // namespace turboloader
