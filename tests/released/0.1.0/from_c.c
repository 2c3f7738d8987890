#include <ropekit/interop/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const char* checkpoint = argc > 1 ? argv[1] : ".";
  float head[128] = {1};

  ropekit_model* model = NULL;
  const ropekit_plan* plan = NULL;
  ropekit_error error;
  const ropekit_positions positions = {1, NULL, 0, 1};
  const ropekit_view q = {head, ROPEKIT_F32, 1, 1, 1, 128, 128, 128, 128};
  const int failed = ropekit_load_config(checkpoint, 0, &model, &error) ||
                     ropekit_layer_plan(model, 0, &plan, &error) ||
                     ropekit_apply(plan, &positions, &q, NULL, 0, 1, &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  ropekit_free_model(model);

  printf("cos 1 = %.4f\n", head[0]);
  return failed;
}
