#include "engine/field.h"

#include "engine/platform.h"

namespace turboloader {

Array Array::allocate(const ArraySpec& spec) {
  if (spec.bytes() > PTRDIFF_MAX) throw std::bad_alloc();
  return {spec, platform::allocate(static_cast<size_t>(spec.bytes()))};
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
  if (const std::optional<ArraySpec> spec = values_->spec_ahead(index)) {
    checked_size("sample", spec->bytes(), workspace.max_bytes);
    values_->read(index, nullptr, allocate(*spec), workspace);
  } else {
    const ArrayView value = values_->view(index, workspace);
    const size_t bytes = checked_size("sample", value.spec.bytes(), workspace.max_bytes);
    copy_bytes(value.data, bytes, allocate(value.spec));
  }
  workspace.charge(kDecode);
}

}  // namespace turboloader
