// The parts of the extension module. python/ropekit/_native.pyi describes what they define.
#pragma once

#include <nanobind/nanobind.h>

namespace ropekit::python {

void bind_diagnose(nanobind::module_& module);
void bind_layer(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_multimodal(nanobind::module_& module);

}  // namespace ropekit::python
