// Any bytes as HDF5's values of variable length: a byte of options, four references, and the heap.
#include "formats/arrays/hdf5_heap.h"

#include "fuzzing.h"

namespace turboloader {
namespace {

constexpr size_t kReferences = 4;

class References : public ColumnReader {
 public:
  explicit References(Bytes all) : all_(all) {}

  uint64_t size() const override { return kReferences; }
  ArrayView view(uint64_t index, ReadContext& /*context*/) const override {
    const size_t each = all_.size() / kReferences;
    return ArrayView::of(all_.substr(index * each, each));
  }

 private:
  Bytes all_;
};

}  // namespace

void fuzz(Bytes input) {
  const uint8_t options = take_byte(input);
  const auto has = [&](int bit) { return (options >> bit & 1) != 0; };
  const HeapLayout layout{has(0) ? 512U : 0U,
                          has(1) ? 4U : 8U,
                          has(2) ? 4U : 8U,
                          has(3) ? DType::kFloat32 : DType::kBytes,
                          has(4),
                          has(5)};
  const size_t size = kReferences * (8 + layout.address_bytes);
  if (input.size() < size) return;
  const HeapReader reader(std::make_shared<References>(input.substr(0, size)),
                          FileRef(as_file(input.substr(size))), layout);
  read_all(reader, *new_context());
}

}  // namespace turboloader
