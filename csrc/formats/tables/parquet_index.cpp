#include "formats/tables/parquet_index.h"

#include <algorithm>
#include <utility>

#include "base/serial.h"
#include "codecs/bytes/chain.h"
#include "codecs/bytes/snappy.h"
#include "formats/tables/parquet_page.h"

namespace turboloader::parquet {
namespace {

void require(bool holds, const char* problem) {
  if (!holds) throw DataError(problem);
}

// Goes through the content of a page. A plain one stays in the file, and its values are not read.
class PageCursor {
 public:
  PageCursor(ByteSource& file, const Page& page, const uint8_t* decoded)
      : file_(file), page_(page), decoded_(decoded) {}

  uint32_t left() const { return page_.bytes - position_; }

  uint32_t skip(uint32_t count) {
    require(count <= left(), "its values run past its end");
    return std::exchange(position_, position_ + count);
  }

  Bytes take(uint32_t count) {
    const uint32_t at = skip(count);
    return page_.is_plain() ? file_.fetch_all(page_.offset + at, count)
                            : as_bytes(decoded_ + at, count);
  }

  uint32_t take_length() { return read_integer(take(4), false); }

 private:
  ByteSource& file_;
  Page page_;
  const uint8_t* decoded_;
  uint32_t position_ = 0;
};

class Indexer {
 public:
  Indexer(ByteSource& file, uint32_t max_definition, uint64_t max_page_bytes)
      : file_(file), max_definition_(max_definition), max_page_bytes_(max_page_bytes) {}

  void add(const ColumnChunk& chunk) {
    dictionary_.clear();
    const uint64_t rows = index.values.size() + chunk.rows;
    for (uint64_t at = chunk.offset; index.values.size() < rows;) {
      at = at_place([at] { return "the page at byte " + std::to_string(at); },
                    [&] {
                      const PageHeader header = PageHeader::read(file_, at);
                      const uint64_t end = header.offset + header.stored_bytes;
                      require(end - chunk.offset <= chunk.bytes, "it runs past its column's end");
                      add(header, chunk.compression, rows - index.values.size());
                      return end;
                    });
    }
  }

  ColumnIndex index;

 private:
  void add(const PageHeader& header, Compression compression, uint64_t rows_left) {
    if (header.type == PageType::kIndex) return;
    checked_size("page", std::max(header.bytes, header.stored_bytes), max_page_bytes_);
    require(
        !header.crc || header.crc == crc32_of(file_.fetch_all(header.offset, header.stored_bytes)),
        "it fails its checksum");
    PageCursor cursor = open(header, compression);
    if (header.type == PageType::kDictionary) {
      for (uint32_t i = 0; i < header.values; ++i) dictionary_.push_back(take_plain(cursor));
      require(cursor.left() == 0, "its values do not fill it");
      return;
    }
    require(header.values <= rows_left, "it has more rows than its row group");
    const std::vector<uint32_t> levels = read_levels(header, cursor);
    const std::vector<Value> values =
        read_values(header, cursor, std::count(levels.begin(), levels.end(), max_definition_));
    auto next = values.begin();
    for (const uint32_t level : levels) {
      index.values.push_back(level == max_definition_ ? *next++ : Value{Value::kNull, 0, 0});
    }
  }

  PageCursor open(const PageHeader& header, Compression compression) {
    const uint32_t levels = header.repetition_bytes + header.definition_bytes;
    if (!header.is_compressed || header.bytes == levels) compression = Compression::kNone;
    Page& page = index.pages.emplace_back(
        Page{header.offset + levels, header.stored_bytes - levels, header.bytes - levels,
             static_cast<uint32_t>(compression), Page::kNoBlocks});
    if (page.is_plain()) {
      require(page.bytes <= page.stored_bytes, "its sizes disagree");
      return {file_, page, nullptr};
    }
    uint8_t* const decoded = decoded_.reserve(page.bytes);
    const auto starts = page.decode(file_.fetch_all(page.offset, page.stored_bytes), decoded);
    if (!starts.empty()) page.first_block = static_cast<uint32_t>(index.block_starts.size());
    index.block_starts.insert(index.block_starts.end(), starts.begin(), starts.end());
    return {file_, page, decoded};
  }

  std::vector<uint32_t> read_levels(const PageHeader& header, PageCursor& cursor) const {
    if (max_definition_ == 0) return std::vector<uint32_t>(header.values);
    require(header.level_encoding == kRuns, "its levels have an encoding that we do not read");
    const Bytes runs =
        header.type == PageType::kData
            ? cursor.take(cursor.take_length())
            : file_.fetch_all(header.offset + header.repetition_bytes, header.definition_bytes);
    return read_runs(runs, 32 - __builtin_clz(max_definition_), header.values);
  }

  std::vector<Value> read_values(const PageHeader& header, PageCursor& cursor, size_t count) const {
    std::vector<Value> values;
    if (count == 0) return values;
    if (header.encoding == kPlain) {
      while (values.size() < count) values.push_back(take_plain(cursor));
      // Some writers pad a page. But a damaged length leaves more than that.
      require(cursor.left() <= 8, "its values do not fill it");
      return values;
    }
    require(header.encoding == kPlainDictionary || header.encoding == kRunsOfDictionary,
            "its values have an encoding that we do not read");
    const uint8_t width = cursor.take(1)[0];
    for (const uint32_t number : read_runs(cursor.take(cursor.left()), width, count)) {
      require(number < dictionary_.size(), "it names a value that its dictionary lacks");
      values.push_back(dictionary_[number]);
    }
    return values;
  }

  Value take_plain(PageCursor& cursor) const {
    const uint32_t bytes = cursor.take_length();
    return {static_cast<uint32_t>(index.pages.size() - 1), cursor.skip(bytes), bytes};
  }

  ByteSource& file_;
  uint32_t max_definition_;
  uint64_t max_page_bytes_;
  std::vector<Value> dictionary_;
  Scratch decoded_;
};

bool is_sound(const Page& page, const std::vector<uint32_t>& block_starts) {
  if (page.compression > static_cast<uint32_t>(Compression::kZstd)) return false;
  if (page.first_block == Page::kNoBlocks) return true;
  const uint64_t end =
      uint64_t{page.first_block} + divide_up<uint64_t>(page.bytes, snappy::kBlockBytes) + 1;
  return end <= block_starts.size() &&
         std::is_sorted(block_starts.data() + page.first_block, block_starts.data() + end);
}

}  // namespace

std::vector<uint32_t> Page::decode(Bytes stored, uint8_t* out) const {
  const auto kind = static_cast<Compression>(compression);
  if (kind == Compression::kSnappy) return snappy::decode_stream(stored, {out, bytes});
  Chain chain;
  chain.add(kind == Compression::kGzip ? "gzip" : "zstd", 1);
  Chain::Buffers unused;
  chain.decode(stored, 0, {out, bytes}, unused);
  return {};
}

ColumnIndex ColumnIndex::build(ByteSource& file, const std::vector<ColumnChunk>& chunks,
                               uint32_t max_definition, uint64_t max_page_bytes) {
  Indexer indexer(file, max_definition, max_page_bytes);
  for (const ColumnChunk& chunk : chunks) indexer.add(chunk);
  return std::move(indexer.index);
}

std::string ColumnIndex::serialize() const {
  Serializer out;
  out.put_vector(pages);
  out.put_vector(block_starts);
  out.put_vector(values);
  return out.take();
}

ColumnIndex ColumnIndex::parse(Bytes stored) {
  Deserializer in(stored);
  ColumnIndex index{in.get_vector<Page>(), in.get_vector<uint32_t>(), in.get_vector<Value>()};
  const auto is_in_a_page = [&](const Value& value) {
    return value.page == Value::kNull ||
           (value.page < index.pages.size() &&
            uint64_t{value.offset} + value.bytes <= index.pages[value.page].bytes);
  };
  require(std::all_of(index.values.begin(), index.values.end(), is_in_a_page) &&
              std::all_of(index.pages.begin(), index.pages.end(),
                          [&](const Page& page) { return is_sound(page, index.block_starts); }),
          "the cached index is damaged");
  return index;
}

}  // namespace turboloader::parquet
