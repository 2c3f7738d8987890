#include <ropekit/interop/c_api.h>

static_assert(__cplusplus == 201703L, "linking ropekit::c must leave the standard alone");

int main() { return ropekit_layer_count(nullptr); }
