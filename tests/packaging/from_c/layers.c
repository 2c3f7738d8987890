#include <ropekit/interop/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  ropekit_model* model = NULL;
  ropekit_error error = {0, ""};
  ropekit_load_config(argv[argc - 1], 0, &model, &error);
  printf("%d layers %s\n", (int)ropekit_layer_count(model), error.message);
  ropekit_free_model(model);
  return 0;
}
