// The parts of turboloader._core. Keep turboloader/_core.pyi in step with them.
#pragma once

#include <pybind11/pybind11.h>

namespace turboloader::bindings {

void bind_transforms(pybind11::module_& module);
void bind_column_readers(pybind11::module_& module);
void bind_samples(pybind11::module_& module);
void bind_grids(pybind11::module_& module);
void bind_records(pybind11::module_& module);
void bind_byte_ranges(pybind11::module_& module);
void bind_tables(pybind11::module_& module);
void bind_fields(pybind11::module_& module);
void bind_media(pybind11::module_& module);
void bind_objects(pybind11::module_& module);
void bind_deferred(pybind11::module_& module);
void bind_engine(pybind11::module_& module);
void bind_http(pybind11::module_& module);
void bind_remote(pybind11::module_& module);
void bind_gpu(pybind11::module_& module);

}  // namespace turboloader::bindings
