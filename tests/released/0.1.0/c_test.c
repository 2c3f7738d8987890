/* The C interface, from C. Takes the path of a Llama 3.1 config. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ropekit/interop/c_api.h"

static int failures = 0;

#define CHECK(condition) \
  (void)((condition) || (printf("line %d: %s\n", __LINE__, #condition), ++failures))

int main(int argc, char** argv) {
  ropekit_model* model = NULL;
  const ropekit_plan* plan = NULL;
  ropekit_error error;
  ropekit_plan_info info;
  float q[2][128] = {{0}};
  uint16_t k[2][128] = {{0}};
  const int64_t ids[2] = {100000, 3};
  ropekit_positions positions = {0, ids, 2, 1};
  ropekit_view q_view = {q, ROPEKIT_F32, 1, 2, 1, 128, 0, 128, 128};
  ropekit_view k_view = {k, ROPEKIT_BF16, 1, 2, 1, 128, 0, 128, 128};
  const double slowest = pow(500000, -126.0 / 128) / 8;

  CHECK(ropekit_load_config("no-such-checkpoint", 0, &model, &error) == ROPEKIT_IO);
  CHECK(error.code == ROPEKIT_IO && strstr(error.message, "no-such-checkpoint") && !model);
  if (argc != 2 || ropekit_load_config(argv[1], 0, &model, &error) != ROPEKIT_OK) return 1;
  CHECK(ropekit_layer_count(model) == 32 && ropekit_warning(model, 0) == NULL);
  CHECK(ropekit_layer_plan(model, 32, &plan, NULL) == ROPEKIT_INVALID_ARGUMENT);
  CHECK(ropekit_layer_plan(model, 31, &plan, &error) == ROPEKIT_OK);
  CHECK(ropekit_describe_plan(plan, NULL, NULL) == ROPEKIT_INVALID_ARGUMENT);
  CHECK(ropekit_describe_plan(plan, &info, &error) == ROPEKIT_OK);
  CHECK(info.head_dim == 128 && info.rotary_offset == 0 && info.rotary_dim == 128);
  CHECK(info.axis_count == 1 && info.softmax_multiplier == 1 && info.max_length == 1LL << 31);

  q[0][63] = 1;
  k[1][0] = 0x3f80; /* 1 */
  CHECK(ropekit_apply(plan, &positions, &q_view, &k_view, 0, 2, &error) == ROPEKIT_OK);
  CHECK(fabs(q[0][127] - sin(100000 * slowest)) < 1.5e-7 && k[1][0] == 0x3f80);
  CHECK(ropekit_apply(plan, &positions, &q_view, &k_view, 1, 2, &error) == ROPEKIT_OK);
  CHECK(k[1][0] == 0xbf7d); /* cos 3 */

  positions.ids = NULL;
  CHECK(ropekit_apply(plan, &positions, &q_view, NULL, 0, 1, &error) == ROPEKIT_INVALID_ARGUMENT);
  positions.id_count = 0;
  positions.start = -100000;
  CHECK(ropekit_apply(plan, &positions, &q_view, NULL, 0, 1, &error) == ROPEKIT_OK);
  CHECK(fabs(q[0][63] - 1.0) < 8e-7);
  k_view.head_dim = 64;
  CHECK(ropekit_apply(plan, &positions, &q_view, &k_view, 0, 1, &error) != ROPEKIT_OK);
  CHECK(strstr(error.message, "k has head_dim 64"));
  q_view.dtype = 9;
  CHECK(ropekit_apply(plan, &positions, &q_view, NULL, 0, 1, &error) != ROPEKIT_OK);
  CHECK(strstr(error.message, "dtype is 9"));
  CHECK(ropekit_apply(NULL, &positions, &q_view, NULL, 0, 1, NULL) == ROPEKIT_INVALID_ARGUMENT);
  ropekit_free_model(model);
  return failures != 0;
}
