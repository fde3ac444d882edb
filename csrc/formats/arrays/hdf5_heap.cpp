#include "formats/arrays/hdf5_heap.h"

#include "codecs/numbers.h"
#include "codecs/text.h"

namespace turboloader {
namespace {

uint64_t little_endian(Bytes bytes) {
  uint64_t value = 0;
  copy_bytes(bytes.data(), std::min(bytes.size(), sizeof(value)), &value);
  return value;
}

}  // namespace

HeapReader::HeapReader(ColumnReaderPtr references, FileRef file, HeapLayout layout)
    : references_(std::move(references)), file_(std::move(file)), layout_(layout) {}

ArrayView HeapReader::view(uint64_t index, ReadContext& context) const {
  const Bytes reference = references_->view(index, context).bytes();
  if (reference.size() != 8 + layout_.address_bytes) throw std::logic_error("not a heap reference");
  ArraySpec spec{layout_.dtype, {little_endian(reference.substr(0, 4))}};
  const uint64_t address = layout_.base + little_endian(reference.substr(4, layout_.address_bytes));
  const auto number = load<uint32_t>(data_of(reference) + 4 + layout_.address_bytes);
  if (spec.bytes() == 0) return {std::move(spec), nullptr};

  const Bytes object = at_place([&] { return "the heap at byte " + std::to_string(address); },
                                [&] {
                                  const size_t size = checked_size("value", spec.bytes(),
                                                                   context.max_stored_bytes());
                                  return find_object(address, number, size, context);
                                });
  if (layout_.is_text) check_utf8(object);
  if (!layout_.big_endian) return {std::move(spec), data_of(object)};
  uint8_t* out = context.value.reserve(object.size());
  copy_bytes(object.data(), object.size(), out);
  swap_byte_order(layout_.dtype, out, object.size());
  return {std::move(spec), out};
}

// Only reading tells where a value is.
void HeapReader::read_ahead(uint64_t index, ReadContext& context) const {
  references_->read_ahead(index, context);
  view(index, context);
}

// A collection and each object in it begin with eight bytes and a length, and are padded to eight.
Bytes HeapReader::find_object(uint64_t address, uint32_t number, size_t size,
                              ReadContext& context) const {
  const auto header_bytes = round_up<size_t>(8 + layout_.length_bytes, 8);
  const auto length_in = [&](Bytes header) {
    return little_endian(header.substr(8, layout_.length_bytes));
  };
  // Large objects have a collection to themselves, and then one read is enough.
  FileWindow& heap = context.heap_bytes;
  const uint64_t file_size = context.files.get(file_).size();
  heap.attach(file_, file_size, std::max<size_t>(size + 2 * header_bytes, 8192));

  const Bytes collection = heap.fetch_all(address, header_bytes);
  const uint64_t length = length_in(collection);
  if (!starts_with(collection, "GCOL\x01")) throw DataError("its signature is missing");
  if (length > file_size - address) throw DataError("it runs past the end of the file");

  for (uint64_t at = header_bytes; at + header_bytes <= length;) {
    const Bytes header = heap.fetch_all(address + at, header_bytes);
    const auto found = load<uint16_t>(data_of(header));
    const uint64_t object_size = length_in(header);
    at += header_bytes;
    if (found == 0 || object_size > length - at) break;  // Number 0 is the free space at the end.
    if (found == number && object_size == size) return heap.fetch_all(address + at, size);
    at += round_up<uint64_t>(object_size, 8);
  }
  throw DataError("it is corrupt: it has no object " + std::to_string(number) + " of " +
                  std::to_string(size) + " bytes");
}

}  // namespace turboloader
