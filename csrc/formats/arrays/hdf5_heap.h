#pragma once

#include "formats/column_reader.h"

namespace turboloader {

struct HeapLayout {
  uint64_t base = 0;         // The file's addresses start here, after any user block.
  size_t address_bytes = 8;  // These two are in the superblock.
  size_t length_bytes = 8;
  DType dtype = DType::kBytes;
  bool big_endian = false;
  bool is_text = false;
};

// A HeapReader reads HDF5's values of variable length. The dataset holds only references: a count
// of items, the address of a collection in the file's global heap, and the number of an object in
// that.
class HeapReader : public ColumnReader {
 public:
  HeapReader(ColumnReaderPtr references, FileRef file, HeapLayout layout);

  uint64_t size() const override { return references_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;

 private:
  Bytes find_object(uint64_t address, uint32_t number, size_t size, ReadContext& context) const;

  ColumnReaderPtr references_;
  FileRef file_;
  HeapLayout layout_;
};

}  // namespace turboloader
