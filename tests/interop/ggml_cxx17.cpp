// The manual's use of the adapter. It is compiled as C++17, without exceptions or RTTI.
#include <ggml.h>
#include <ropekit/interop/ggml_adapter.hpp>

void use_ropekit(ggml_cgraph* graph, bool is_k_shift) {
  static ropekit::GgmlAdapter adapter;
  const auto use = is_k_shift ? ropekit::GgmlUse::shift : ropekit::GgmlUse::rotate;
  const ropekit_error error = adapter.replace(graph, use);
  if (error.code != ROPEKIT_OK) GGML_ABORT("%s", error.message);
}
