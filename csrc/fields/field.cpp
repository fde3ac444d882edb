#include "fields/field.h"

#include "base/platform.h"

namespace turboloader {

Array Array::allocate(const ArraySpec& spec) {
  if (spec.bytes() > PTRDIFF_MAX) throw std::bad_alloc();
  return {spec, platform::allocate(static_cast<size_t>(spec.bytes()))};
}

void Workspace::align(size_t tile_number) {
  if (tile_number == image_sizes.size()) image_sizes.push_back(decoded_size);
  if (decoded_size == image_sizes.at(tile_number)) return;
  throw DataError("it has " + to_string(decoded_size) + " pixels, but the field before it has " +
                  to_string(image_sizes[tile_number]) +
                  "; an image and its mask need one size to share a transform");
}

Array Field::load_alone(uint64_t index, Key key, Workspace& workspace) const {
  Array array;
  load(index, key, workspace, [&](const ArraySpec& spec) {
    array = Array::allocate(spec);
    return array.data.get();
  });
  return array;
}

void PlainField::load(uint64_t index, Key /*key*/, Workspace& workspace,
                      const Allocate& allocate) const {
  if (!cache_) {
    read(index, workspace, allocate);
    return;
  }
  const SampleCache::Entry* held = cache_->find(index);
  workspace.count_cache_lookup(held != nullptr);
  if (held == nullptr) {
    std::unique_ptr<SampleCache::Entry> entry;
    read(index, workspace, [&](const ArraySpec& spec) {
      entry = cache_->reserve(spec.bytes());
      if (entry) entry->spec = spec;
      return entry ? entry->data.get() : allocate(spec);
    });
    if (!entry) return;
    held = cache_->add(index, std::move(entry));
  }
  copy_bytes(held->data.get(), static_cast<size_t>(held->spec.bytes()), allocate(held->spec));
  workspace.charge(kDecode);
}

void PlainField::read(uint64_t index, Workspace& workspace, const Allocate& allocate) const {
  if (const std::optional<ArraySpec> spec = reader_->spec_ahead(index)) {
    checked_size("sample", spec->bytes(), workspace.max_bytes);
    reader_->read(index, nullptr, allocate(*spec), workspace);
  } else {
    const ArrayView value = reader_->view(index, workspace);
    const size_t bytes = checked_size("sample", value.spec.bytes(), workspace.max_bytes);
    copy_bytes(value.data, bytes, allocate(value.spec));
  }
  workspace.charge(kDecode);
}

}  // namespace turboloader
