#include "formats/tables/parquet_reader.h"

#include <algorithm>

#include "codecs/bytes/snappy.h"

namespace turboloader::parquet {

ValueReader::Span ValueReader::span_of(const Value& value) const {
  constexpr uint64_t kBlock = snappy::kBlockBytes;
  const Page& page = index_.pages[value.page];
  if (page.is_plain()) return {page.offset + value.offset, value.bytes, value.offset, value.bytes};
  if (page.is_indivisible()) return {page.offset, page.stored_bytes, 0, page.bytes};
  const uint64_t first = value.offset / kBlock;
  const auto end = divide_up<uint64_t>(uint64_t{value.offset} + value.bytes, kBlock);
  const uint32_t* const starts = &index_.block_starts[page.first_block];
  return {page.offset + starts[first], starts[end] - starts[first],
          static_cast<uint32_t>(first * kBlock),
          static_cast<uint32_t>(std::min<uint64_t>(end * kBlock, page.bytes) - first * kBlock)};
}

ChunkCache::ChunkId ValueReader::id_of(const Value& value) const {
  return {file_.id, index_.pages[value.page].offset};
}

Bytes ValueReader::fetch(const Span& span, ReadContext& context) const {
  const size_t bytes = checked_size("page", span.stored_bytes, context.max_stored_bytes());
  return context.fetch(context.files.get(file_), span.offset, bytes);
}

ArrayView ValueReader::view(uint64_t row, ReadContext& context) const {
  const Value& value = index_.values.at(row);
  if (value.page == Value::kNull) throw DataError("it is null");
  const Page& page = index_.pages[value.page];
  const Span span = span_of(value);
  if (page.is_plain()) return ArrayView::of(fetch(span, context));

  const size_t bytes = checked_size("page", span.bytes, context.max_stored_bytes());
  const uint8_t* decoded = nullptr;
  if (page.is_indivisible()) {
    const auto decode = [&](uint64_t /*number*/, Chunk& chunk) {
      page.decode(fetch(span, context), chunk.allocate(bytes));
    };
    decoded = context.recent_chunks.get(*context.chunks, id_of(value), decode).data();
  } else {
    uint8_t* const blocks = context.chunk.reserve(bytes);
    snappy::decode_blocks(fetch(span, context), {blocks, bytes});
    decoded = blocks;
  }
  context.charge(kDecode);
  return ArrayView::of(as_bytes(decoded + (value.offset - span.start), value.bytes));
}

void ValueReader::read_ahead(uint64_t row, ReadContext& context) const {
  const Value& value = index_.values.at(row);
  if (value.page == Value::kNull) return;
  if (index_.pages[value.page].is_indivisible() && context.chunks->has(id_of(value))) return;
  const Span span = span_of(value);
  if (span.stored_bytes > context.max_stored_bytes()) return;
  context.files.want(context.files.get(file_), span.offset, span.stored_bytes);
}

}  // namespace turboloader::parquet
