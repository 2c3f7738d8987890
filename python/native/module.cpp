#include <exception>

#include "bindings.hpp"
#include "errors.hpp"
#include "ropekit/core/limits.hpp"
#include "ropekit/core/version.hpp"

namespace ropekit::python {
namespace {

void raise_refusal(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    PyErr_SetObject(static_cast<PyObject*>(error_type), str_of(refusal.what()).ptr());
  }
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(
      false);  // PyTorch keeps what its operators refer to until the process ends.
  PyObject* const error_type = PyErr_NewExceptionWithDoc(
      "ropekit.Error", "Bad input. The message names the key or argument, and what is allowed.",
      PyExc_ValueError, nullptr);
  module.attr("Error") = nb::borrow(error_type);
  nb::register_exception_translator(raise_refusal, error_type);
  module.attr("version") = version;
  module.attr("max_axes") = max_axes;
  module.attr("max_position") = max_position;
  bind_layer(module);
  bind_model(module);
  bind_diagnose(module);
  bind_multimodal(module);
}

}  // namespace
}  // namespace ropekit::python

NB_MODULE(_native, module) { ropekit::python::bind(module); }  // NOLINT: the macro's code
