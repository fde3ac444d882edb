#include "formats/tables/parquet_page.h"

#include <algorithm>

namespace turboloader::parquet {
namespace {

[[noreturn]] void damaged(const char* part) { throw DataError(std::string(part) + " damaged"); }

template <class NextByte>
uint64_t read_varint(const NextByte& next_byte) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = next_byte();
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  damaged("a number in it is");
}

// Reads Thrift's compact protocol, as far as page headers use it.
class ThriftReader {
 public:
  enum Type : uint8_t { kTrue = 1, kFalse, kI8, kI16, kI32, kI64, kDouble, kBinary, kStruct = 12 };

  ThriftReader(ByteSource& source, uint64_t position) : source_(source), position_(position) {}

  uint64_t position() const { return position_; }

  int64_t integer() {
    const uint64_t zigzag = varint();
    return static_cast<int64_t>(zigzag >> 1) ^ -static_cast<int64_t>(zigzag & 1);
  }

  uint32_t count() {
    const int64_t value = integer();
    if (value < 0 || value > INT32_MAX) damaged("its header is");
    return static_cast<uint32_t>(value);
  }

  // Calls `take(id, type)` for each field of a struct. One for which that is false is skipped.
  template <class Take>
  void fields(const Take& take) {
    constexpr int kMaxDepth = 8;
    if (++depth_ > kMaxDepth) damaged("its header is");
    int id = 0;
    for (uint8_t head = byte(); head != 0; head = byte()) {
      id = static_cast<int16_t>(head >> 4 == 0 ? integer() : id + (head >> 4));
      const auto type = static_cast<Type>(head & 15);
      if (!take(id, type)) skip(type);
    }
    --depth_;
  }

 private:
  uint8_t byte() { return source_.fetch_all(position_++, 1)[0]; }
  uint64_t varint() {
    return read_varint([this] { return byte(); });
  }

  static bool take_none(int /*id*/, Type /*type*/) { return false; }

  void skip(Type type) {
    if (type == kStruct) {
      fields(take_none);
    } else if (type == kI16 || type == kI32 || type == kI64) {
      varint();
    } else if (type == kI8 || type == kDouble) {
      position_ += type == kI8 ? 1 : 8;
    } else if (type == kBinary) {  // Statistics may hold two whole values.
      const uint64_t length = varint();
      position_ += std::min<uint64_t>(length, UINT32_MAX);
    } else if (type != kTrue && type != kFalse) {
      damaged("its header is");
    }
  }

  ByteSource& source_;
  uint64_t position_;
  int depth_ = 0;
};

using Type = ThriftReader::Type;

// Reads the fields 1, 2 and so on into `members`, where null skips one.
bool take_count(ThriftReader& reader, int id, Type type, std::initializer_list<uint32_t*> members) {
  const bool is_listed = id >= 1 && static_cast<size_t>(id) <= members.size();
  uint32_t* const member = is_listed && type == Type::kI32 ? members.begin()[id - 1] : nullptr;
  if (member != nullptr) *member = reader.count();
  return member != nullptr;
}

// Reads the struct that only one type of page has.
bool take_details(ThriftReader& reader, int which, PageHeader& page) {
  constexpr int kOfData = 5;
  constexpr int kOfDictionary = 7;
  constexpr int kOfDataV2 = 8;
  if (which != kOfData && which != kOfDictionary && which != kOfDataV2) return false;
  reader.fields([&](int id, Type type) {
    if (which != kOfDataV2) {
      return take_count(reader, id, type, {&page.values, &page.encoding, &page.level_encoding});
    }
    if (id == 7) page.is_compressed = type != Type::kFalse;
    return take_count(reader, id, type,
                      {&page.values, nullptr, nullptr, &page.encoding, &page.definition_bytes,
                       &page.repetition_bytes});
  });
  return true;
}

}  // namespace

PageHeader PageHeader::read(ByteSource& file, uint64_t offset) {
  PageHeader page;
  ThriftReader reader(file, offset);
  uint32_t page_type = UINT32_MAX;
  reader.fields([&](int id, Type type) {
    if (id == 4 && type == Type::kI32) {
      page.crc = static_cast<uint32_t>(reader.integer());
      return true;
    }
    return type == Type::kStruct
               ? take_details(reader, id, page)
               : take_count(reader, id, type, {&page_type, &page.bytes, &page.stored_bytes});
  });
  const uint64_t levels = uint64_t{page.repetition_bytes} + page.definition_bytes;
  if (page_type > static_cast<uint32_t>(PageType::kDataV2) ||
      levels > std::min(page.bytes, page.stored_bytes)) {
    damaged("its header is");
  }
  page.type = static_cast<PageType>(page_type);
  page.offset = reader.position();
  return page;
}

std::vector<uint32_t> read_runs(Bytes runs, unsigned width, size_t count) {
  const auto next_byte = [&] {
    if (runs.empty() || width > 32) damaged("its levels or indices are");
    const uint8_t byte = runs.front();
    runs.remove_prefix(1);
    return byte;
  };
  std::vector<uint32_t> values;
  while (values.size() < count) {
    const uint64_t head = read_varint(next_byte);
    const bool is_packed = (head & 1) != 0;  // Then it counts groups of eight.
    const uint64_t length = std::min<uint64_t>(head >> 1, count) * (is_packed ? 8 : 1);
    const size_t end = static_cast<size_t>(std::min<uint64_t>(values.size() + length, count));
    uint64_t bits = 0;
    unsigned held = 0;
    do {
      for (; held < width; held += 8) bits |= uint64_t{next_byte()} << held;
      const auto value = static_cast<uint32_t>(bits & ((uint64_t{1} << width) - 1));
      values.resize(is_packed ? std::min(values.size() + 1, end) : end, value);
      bits >>= width;
      held -= width;
    } while (values.size() < end);
  }
  return values;
}

}  // namespace turboloader::parquet
