#include "engine/field.h"

#include "engine/platform.h"

namespace turboloader {

Array Field::load_alone(uint64_t index, Key key, Workspace& workspace) const {
  Array array;
  load(index, key, workspace, [&](const ArraySpec& spec) {
    array = {spec, platform::allocate(spec.bytes())};
    return array.data.get();
  });
  return array;
}

}  // namespace turboloader
