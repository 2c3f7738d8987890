/* The C interface, from C. Takes the source folder. Expected values are formulas. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ropekit/interop/c_api.h"

static int failures = 0;
static ropekit_error error;

#define CHECK(condition) \
  (void)((condition) ||  \
         (printf("line %d: %s (%s)\n", __LINE__, #condition, error.message), ++failures))
#define OK(call) CHECK((call) == ROPEKIT_OK)
#define REFUSED(words, call) CHECK((call) != ROPEKIT_OK && strstr(error.message, words))
#define NEAR(a, b) CHECK(fabs((a) - (b)) < 1e-6)
#define NEW(type, name, ...) type name = {.size = sizeof(type), __VA_ARGS__}
#define KEY(key, ...) \
  { .size = sizeof(ropekit_key), .name = (key), __VA_ARGS__ }

/* One head of 4 for each token. */
static ropekit_view heads(void* data, int32_t dtype, int64_t batch, int64_t tokens) {
  const ropekit_view view = {data, dtype, batch, tokens, 1, 4, 4 * tokens, 4, 4};
  return view;
}

/* Frequencies 1 and 0.01, divided by `factor`. */
static ropekit_plan* linear(double factor, double gain) {
  const ropekit_key keys[] = {KEY("factor", .number = factor)};
  NEW(ropekit_spec, spec, .head_dim = 4, .theta = 1e4, .pairing = ROPEKIT_ADJACENT,
      .scheme = "linear", .scheme_keys = keys, .scheme_key_count = 1, .gain = gain);
  ropekit_plan* plan = NULL;
  OK(ropekit_make_plan(&spec, &plan, &error));
  return plan;
}

/* Turns four tokens of (1, 0, 0, 0), and checks that they turned by these angles. */
static int turns_by(const ropekit_angles* angles, int64_t batch, double gain, double a, double b,
                    double c, double d) {
  const double want[] = {a, b, c, d};
  float x[4][4] = {{1}, {1}, {1}, {1}};
  NEW(ropekit_tensor, tensor, .in = heads(x, ROPEKIT_F32, batch, 4 / batch));
  int is_right = ropekit_run(angles, &tensor, 1, 0, 1, &error) == ROPEKIT_OK;
  for (int t = 0; t < 4; ++t) {
    is_right &=
        fabs(x[t][0] - gain * cos(want[t])) < 1e-6 && fabs(x[t][1] - gain * sin(want[t])) < 1e-6;
  }
  return is_right;
}

static void count_warning(const char* warning, void* count) {
  *(int*)count += strstr(warning, "mine: ") == warning;
}

/* `plan` is a layer of Llama 3.1. */
static void test_apply(const ropekit_plan* plan) {
  float q[2][128] = {{0}};
  uint16_t k[2][128] = {{0}};
  const int64_t ids[2] = {100000, 3};
  ropekit_positions positions = {0, ids, 2, 1};
  ropekit_view q_view = {q, ROPEKIT_F32, 1, 2, 1, 128, 0, 128, 128};
  ropekit_view k_view = {k, ROPEKIT_BF16, 1, 2, 1, 128, 0, 128, 128};
  const double slowest = pow(500000, -126.0 / 128) / 8;

  q[0][63] = 1;
  k[1][0] = 0x3f80; /* 1 */
  OK(ropekit_apply(plan, &positions, &q_view, &k_view, 0, 2, &error));
  CHECK(fabs(q[0][127] - sin(100000 * slowest)) < 1.5e-7 && k[1][0] == 0x3f80);
  OK(ropekit_apply(plan, &positions, &q_view, &k_view, 1, 2, &error));
  CHECK(k[1][0] == 0xbf7d); /* cos 3 */

  positions.ids = NULL;
  CHECK(ropekit_apply(plan, &positions, &q_view, NULL, 0, 1, &error) == ROPEKIT_INVALID_ARGUMENT);
  positions.id_count = 0;
  positions.start = -100000;
  OK(ropekit_apply(plan, &positions, &q_view, NULL, 0, 1, &error));
  CHECK(fabs(q[0][63] - 1.0) < 8e-7);
  k_view.head_dim = 64;
  REFUSED("k has head_dim 64", ropekit_apply(plan, &positions, &q_view, &k_view, 0, 1, &error));
  q_view.dtype = 9;
  REFUSED("dtype is 9", ropekit_apply(plan, &positions, &q_view, NULL, 0, 1, &error));
  CHECK(ropekit_apply(NULL, &positions, &q_view, NULL, 0, 1, NULL) == ROPEKIT_INVALID_ARGUMENT);
}

static void test_short_way(const char* source_folder) {
  char path[1024];
  ropekit_model* model = NULL;
  const ropekit_plan* plan = NULL;
  NEW(ropekit_plan_fields, fields, .gain = 0);
  CHECK(ropekit_load_config("no-such-checkpoint", 0, &model, &error) == ROPEKIT_IO);
  CHECK(error.code == ROPEKIT_IO && strstr(error.message, "no-such-checkpoint") && !model);

  snprintf(path, sizeof path, "%s/tools/demo/config.json", source_folder);
  OK(ropekit_load_config(path, 0, &model, &error));
  CHECK(ropekit_layer_count(model) == 32 && ropekit_warning(model, 0) == NULL);
  CHECK(ropekit_layer_plan(model, 32, &plan, NULL) == ROPEKIT_INVALID_ARGUMENT);
  OK(ropekit_layer_plan(model, 31, &plan, &error));
  CHECK(ropekit_read_plan(plan, NULL, NULL) == ROPEKIT_INVALID_ARGUMENT);
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(fields.head_dim == 128 && fields.rotary_offset == 0 && fields.rotary_dim == 128);
  CHECK(fields.axis_count == 1 && fields.softmax_multiplier == 1 && fields.max_length == 1LL << 31);
  test_apply(plan);
  ropekit_free_model(model);
}

static void test_models(const char* source_folder) {
  char path[1024];
  int warnings = 0;
  ropekit_model* model = NULL;
  ropekit_plan* plan = NULL;
  NEW(ropekit_plan_fields, fields, .gain = 0);
  NEW(ropekit_source, source, .path = path);
  snprintf(path, sizeof path, "%s/tests/read/gguf/files/phi3.gguf", source_folder);
  OK(ropekit_load(&source, &model, &error));
  OK(ropekit_model_plan(model, 1, 5000, &plan, &error));
  REFUSED("no vision tower", ropekit_model_plan(model, ROPEKIT_VISION_TOWER, 0, &plan, &error));
  ropekit_free_model(model);
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(fields.pairing == ROPEKIT_HALF && fields.gain == 1.25 && fields.head_dim == 8);
  NEAR(fields.inv_freq[3] * 8 / pow(5e5, -0.75), 1);
  ropekit_free_plan(plan);

  source.json = "{\"model_type\": \"llama\", \"rope_scaling\": {\"type\": \"new\"}}";
  REFUSED("exactly one", ropekit_load(&source, &model, &error));
  source.path = NULL;
  CHECK(ropekit_load(&source, &model, &error) == ROPEKIT_UNSUPPORTED);
  source.label = "mine";
  source.lenient = 1;
  source.pairing = ROPEKIT_ADJACENT;
  source.theta = 100;
  source.on_warning = count_warning;
  source.context = &warnings;
  OK(ropekit_load(&source, &model, &error));
  OK(ropekit_model_plan(model, 0, 0, &plan, &error));
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(warnings == 1 && ropekit_warning(model, 0) && fields.pairing == ROPEKIT_ADJACENT);
  NEAR(fields.inv_freq[32], 0.1);
  ropekit_free_plan(plan);
  ropekit_free_model(model);

  const float divisors[] = {2, 4};
  const ropekit_key keys[] = {KEY("general.architecture", .text = "llama"),
                              KEY("llama.block_count", .number = 3),
                              KEY("llama.attention.key_length", .number = 4),
                              KEY("rope_freqs.weight", .values = {divisors, 2, ROPEKIT_F32})};
  NEW(ropekit_source, parsed, .gguf_keys = keys, .gguf_key_count = 4);
  NEW(ropekit_angles, angles, .start = 0);
  OK(ropekit_load(&parsed, &model, &error));
  OK(ropekit_layer_plan(model, 2, &angles.plan, &error));
  CHECK(turns_by(&angles, 1, 1, 0, 0.5, 1, 1.5));
  ropekit_free_model(model);
}

static void test_positions(void) {
  ropekit_plan* plans[] = {linear(1, 0), linear(2, 0)};
  const int32_t narrow[] = {5, 9, 2, 7};
  const int64_t lengths[] = {0, 1, 4};
  const double times[] = {0.5, 7.25, -1.5, 3};
  const ropekit_array two = {narrow, 2, ROPEKIT_I32};
  NEW(ropekit_angles, ids, .plan = plans[0], .list = {narrow, 4, ROPEKIT_I32});
  NEW(ropekit_angles, fractional, .plan = plans[0], .list = {times, 4, ROPEKIT_F64});
  NEW(ropekit_angles, offsets, .plan = plans[0], .form = ROPEKIT_OFFSETS, .list = two);
  NEW(ropekit_angles, padded, .plan = plans[0], .form = ROPEKIT_LEFT_PADDED, .start = 10,
      .list = two);
  NEW(ropekit_angles, packed, .plan = plans[0], .form = ROPEKIT_PACKED,
      .list = {lengths, 3, ROPEKIT_I64}, .starts = two);
  CHECK(turns_by(&ids, 1, 1, 5, 9, 2, 7));
  CHECK(turns_by(&fractional, 1, 1, 0.5, 7.25, -1.5, 3));
  CHECK(turns_by(&offsets, 2, 1, 5, 6, 9, 10));
  CHECK(turns_by(&padded, 2, 1, 5, 6, 1, 2));
  CHECK(turns_by(&packed, 1, 1, 5, 9, 10, 11));

  ropekit_plan* list = NULL;
  OK(ropekit_derive_plan(ROPEKIT_PLAN_LIST, (const ropekit_plan* const*)plans, 2, &list, &error));
  offsets.plan = list;
  CHECK(!turns_by(&offsets, 2, 1, 5, 6, 9, 10) && strstr(error.message, "a list of 2"));
  offsets.plan_indices = (ropekit_array){lengths, 2, ROPEKIT_I64};
  CHECK(turns_by(&offsets, 2, 1, 5, 6, 4.5, 5));
  ropekit_free_plan(list);
  ropekit_free_plan(plans[0]);
  ropekit_free_plan(plans[1]);
}

static void test_derived_angles(void) {
  ropekit_plan* plans[] = {linear(1, 2), linear(4, 1)};
  const ropekit_plan* const* both = (const ropekit_plan* const*)plans;
  ropekit_plan* derived = NULL;
  NEW(ropekit_angles, angles, .plan = plans[0], .start = 1);
  NEW(ropekit_angles, shift, .plan = plans[0], .form = ROPEKIT_SHIFT, .start = -3);
  CHECK(turns_by(&angles, 1, 2, 1, 2, 3, 4));
  CHECK(turns_by(&shift, 1, 1, -3, -3, -3, -3)); /* a shift leaves the gain alone */

  float storage[4 * 32];
  NEW(ropekit_rotation, rotation, .batch = 1, .tokens = 4, .storage = storage, .count = 128);
  NEW(ropekit_angles, stored, .rotation = &rotation);
  CHECK(!turns_by(&stored, 1, 2, 1, 2, 3, 4) && strstr(error.message, "rotation is empty"));
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  CHECK(turns_by(&stored, 1, 2, 1, 2, 3, 4));

  NEW(ropekit_table, table, .dtype = ROPEKIT_F32, .rows = 4, .cos = storage, .count = 16);
  NEW(ropekit_angles, looked_up, .plan = plans[0], .table = &table);
  OK(ropekit_fill_table(&angles, &table, 0, 1, &error));
  NEAR(storage[4 + 3], 2 * sin(0.02));
  CHECK(turns_by(&looked_up, 1, 2, 1, 2, 3, 4));

  OK(ropekit_derive_plan(ROPEKIT_INVERSE, both, 1, &derived, &error));
  angles.plan = derived;
  CHECK(turns_by(&angles, 1, 0.5, -1, -2, -3, -4));
  ropekit_free_plan(derived);
  OK(ropekit_derive_plan(ROPEKIT_TRANSITION, both, 2, &derived, &error));
  angles.plan = derived;
  CHECK(turns_by(&angles, 1, 0.5, -0.75, -1.5, -2.25, -3));
  REFUSED("count is 1", ropekit_derive_plan(ROPEKIT_TRANSITION, both, 1, &derived, &error));
  ropekit_free_plan(derived);
  ropekit_free_plan(plans[0]);
  ropekit_free_plan(plans[1]);
}

static void test_whole_step(void) {
  ropekit_plan* plan = linear(1, 0);
  float q[4] = {2, 2, 2, 2};
  float k[4] = {1, 0, 0, 0};
  float v[4] = {-4, 1, 0, 0};
  float q_out[4];
  uint8_t k_cache[3][4] = {{0}};
  int8_t v_cache[3][4] = {{0}};
  float v_scales[3] = {0};
  const float weight[] = {2, -1, 0, 0};
  const float k_scale = 0.5F;
  const int32_t slot = 2;
  const ropekit_array slots = {&slot, 1, ROPEKIT_I32};
  NEW(ropekit_angles, angles, .plan = plan, .start = 1);
  ropekit_tensor tensors[] = {{.size = sizeof(ropekit_tensor),
                               .in = heads(q, ROPEKIT_F32, 1, 1),
                               .out = heads(q_out, ROPEKIT_F32, 1, 1),
                               .norm = ROPEKIT_HEAD_NORM,
                               .norm_plus_one = 1,
                               .norm_epsilon = 1e-12F,
                               .norm_weight = {weight, 4, ROPEKIT_F32}},
                              {.size = sizeof(ropekit_tensor),
                               .in = heads(k, ROPEKIT_F32, 1, 1),
                               .out = heads(k_cache, ROPEKIT_F8_E4M3, 1, 3),
                               .slots = slots,
                               .scales = {&k_scale, 1, ROPEKIT_F32}},
                              {.size = sizeof(ropekit_tensor),
                               .in = heads(v, ROPEKIT_F32, 1, 1),
                               .out = heads(v_cache, ROPEKIT_I8, 1, 3),
                               .slots = slots,
                               .turning = ROPEKIT_UNROTATED,
                               .int8_scales = {v_scales, ROPEKIT_F32, 1, 3, 1, 1, 3, 1, 1}}};
  OK(ropekit_run(&angles, tensors, 3, 0, 1, &error));
  NEAR(q_out[1], 3 * sin(1));
  CHECK(q[0] == 2 && k_cache[2][0] == 0x39 && k_cache[2][1] == 0x3d); /* 1.125 and 1.625 */
  CHECK(v_cache[2][0] == -127 && v_cache[2][1] == 32 && v_cache[0][0] == 0);
  NEAR(v_scales[2], 4.0 / 127);

  angles.form = ROPEKIT_SHIFT;
  REFUSED("shift takes no norm", ropekit_run(&angles, tensors, 1, 0, 1, &error));
  angles.form = 9;
  REFUSED("form is 9", ropekit_run(&angles, tensors, 1, 0, 1, &error));
  angles.form = ROPEKIT_IDS;
  REFUSED("count is 5", ropekit_run(&angles, tensors, 5, 0, 1, &error));
  REFUSED("tensors must not be null", ropekit_run(&angles, NULL, 1, 0, 1, &error));
  REFUSED("angles must not be null", ropekit_run(NULL, tensors, 1, 0, 1, &error));
  tensors[1].scales.count = 0;
  REFUSED("needs F32 scales", ropekit_run(&angles, tensors, 2, 0, 1, &error));
  tensors[1].size -= 8;
  REFUSED("size of tensors", ropekit_run(&angles, tensors, 2, 0, 1, &error));
  tensors[0].turning = -1;
  REFUSED("turning is -1", ropekit_run(&angles, tensors, 1, 0, 1, &error));
  tensors[0].in.dtype = ROPEKIT_I8;
  REFUSED("dtype is 5", ropekit_run(&angles, tensors, 1, 0, 1, &error));
  ropekit_free_plan(plan);
}

static void test_zeros_are_defaults(void) {
  ropekit_plan* plan = linear(1, 0);
  float x[3][4] = {{1}, {1}, {1}};
  const int64_t ids[] = {5, 6, 7};
  const ropekit_positions positions = {.ids = ids, .id_count = 3};
  ropekit_view view = {.data = x, .dtype = ROPEKIT_F32, .tokens = 3, .heads = 1, .head_dim = 4};
  OK(ropekit_apply(plan, &positions, &view, NULL, 0, 0, &error));
  for (int t = 0; t < 3; ++t) NEAR(x[t][1], sin(5 + t));
  view.heads = 0;
  REFUSED("heads is 0", ropekit_apply(plan, &positions, &view, NULL, 0, 1, &error));
  view.heads = 2;
  view.head_stride = 12;
  REFUSED("needs a token_stride", ropekit_apply(plan, &positions, &view, NULL, 0, 1, &error));
  ropekit_free_plan(plan);

  const char* const ignored[] = {"rope_odd"};
  ropekit_model* model = NULL;
  NEW(ropekit_source, source, .json = "{\"model_type\": \"new_lm\", \"rope_odd\": 1}",
      .like = "llama");
  REFUSED("rope_odd", ropekit_load(&source, &model, &error));
  source.ignore = ignored;
  REFUSED("ignore is set", ropekit_load(&source, &model, &error));
  source.ignore_count = 1;
  OK(ropekit_load(&source, &model, &error));
  ropekit_free_model(model);
  source.size = offsetof(ropekit_source, like); /* a caller whose struct ends there */
  source.json = "{\"model_type\": \"mistral\"}";
  source.like = "not read";
  OK(ropekit_load(&source, &model, &error));
  ropekit_free_model(model);
}

static void test_prepared(void) {
  ropekit_plan* plan = linear(2, 0);
  float x[2][4] = {{1}, {1}};
  int32_t ids[] = {2, 6};
  NEW(ropekit_angles, angles, .plan = plan, .list = {ids, 2, ROPEKIT_I32});
  NEW(ropekit_tensor, tensor, .in = heads(x, ROPEKIT_F32, 1, 2));
  ropekit_call* call = NULL;
  REFUSED("call must not be null", ropekit_prepare(&angles, &tensor, 1, NULL, &error));
  tensor.in.head_dim = 2;
  REFUSED("head_dim 2", ropekit_prepare(&angles, &tensor, 1, &call, &error));
  REFUSED("call must not be null", ropekit_run_prepared(call, 0, 1, &error));
  tensor.in.head_dim = 4;
  OK(ropekit_prepare(&angles, &tensor, 1, &call, &error));

  float storage[66];
  NEW(ropekit_rotation, rotation, .tokens = 2, .storage = storage, .count = 66);
  NEW(ropekit_angles, stored, .rotation = &rotation);
  ropekit_call* from_rotation = NULL;
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  OK(ropekit_prepare(&stored, &tensor, 1, &from_rotation, &error));
  CHECK(x[0][0] == 1 && x[1][1] == 0);

  /* Both follow their memory, and need neither the structs nor the plan. */
  ids[0] = 4;
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  ropekit_free_plan(plan);
  memset(&angles, 0, sizeof angles);
  memset(&rotation, 0, sizeof rotation);
  memset(&tensor, 0, sizeof tensor);
  OK(ropekit_run_prepared(call, 0, 2, &error));
  CHECK(x[1][1] == 0);
  OK(ropekit_run_prepared(call, 1, 2, &error));
  OK(ropekit_run_prepared(from_rotation, 0, 0, &error));
  NEAR(x[0][1], sin(2 + 2));
  NEAR(x[1][1], sin(3 + 3));

  ids[1] = INT32_MIN;
  REFUSED("is outside", ropekit_run_prepared(call, 0, 2, &error));
  REFUSED("part is 2 of 2", ropekit_run_prepared(call, 2, 2, &error));
  NEAR(x[0][1], sin(4));
  ropekit_free_call(call);
  ropekit_free_call(from_rotation);
  ropekit_free_call(NULL);
}

/* Whether each of four slots holds (1, 0, 0, 0) rotated to its position, or zeros for a negative
 * one. It clears the cache. */
static int holds(float cache[4][4], int a, int b, int c, int d) {
  const int at[] = {a, b, c, d};
  int is_right = 1;
  for (int s = 0; s < 4; ++s) {
    is_right &= at[s] < 0 ? cache[s][0] == 0 && cache[s][1] == 0
                          : fabs(cache[s][0] - cos(at[s])) + fabs(cache[s][1] - sin(at[s])) < 1e-6;
    is_right &= cache[s][2] == 0 && cache[s][3] == 0;
  }
  memset(cache, 0, 16 * sizeof(float));
  return is_right;
}

static void test_padding(void) {
  ropekit_plan* plan = linear(1, 0);
  float k[4][4] = {{1}, {1}, {NAN, NAN, NAN, NAN}, {NAN, NAN, NAN, NAN}};
  float cache[4][4] = {{0}};
  int32_t slots[] = {3, 1, 0, 0};
  NEW(ropekit_angles, angles, .plan = plan, .start = 5);
  NEW(ropekit_tensor, keys, .in = heads(k, ROPEKIT_F32, 1, 4),
      .out = heads(cache, ROPEKIT_F32, 1, 4), .slots = {slots, 4, ROPEKIT_I32});
  REFUSED("reserved slot", ropekit_run(&angles, &keys, 1, 0, 1, &error));
  keys.has_reserved_slot = 1;
  OK(ropekit_run(&angles, &keys, 1, 0, 1, &error));
  CHECK(holds(cache, -1, 6, -1, 5));
  keys.slots.count = 3;
  keys.reserved_slot = slots[2] = 2;
  OK(ropekit_run(&angles, &keys, 1, 0, 1, &error));
  CHECK(holds(cache, -1, 6, -1, 5));
  keys.slots.count = 0;
  REFUSED("its count is 0", ropekit_run(&angles, &keys, 1, 0, 1, &error));
  CHECK(holds(cache, -1, -1, -1, -1));

  /* A struct of an earlier header has no reserved slot, whatever follows it. */
  keys.size = offsetof(ropekit_tensor, query_of);
  keys.slots.count = 1;
  slots[0] = 2;
  OK(ropekit_run(&angles, &keys, 1, 0, 1, &error));
  CHECK(holds(cache, -1, -1, 5, -1));

  /* The padding of a rotation changes under a prepared call. */
  int32_t ends[] = {0, 1};
  const int32_t first = 7;
  float storage[132];
  NEW(ropekit_angles, packed, .plan = plan, .form = ROPEKIT_PACKED, .list = {ends, 2, ROPEKIT_I32},
      .starts = {&first, 1, ROPEKIT_I32});
  NEW(ropekit_rotation, rotation, .tokens = 4, .storage = storage, .count = 132);
  NEW(ropekit_angles, stored, .rotation = &rotation);
  ropekit_call* call = NULL;
  keys.slots.count = 4;
  slots[3] = 99;
  OK(ropekit_make_rotation(&packed, &rotation, 0, 1, &error));
  OK(ropekit_prepare(&stored, &keys, 1, &call, &error));
  OK(ropekit_run(&stored, &keys, 1, 0, 1, &error));
  CHECK(holds(cache, -1, -1, 7, -1));
  ends[1] = 2;
  OK(ropekit_make_rotation(&packed, &rotation, 0, 1, &error));
  OK(ropekit_run_prepared(call, 0, 1, &error));
  CHECK(holds(cache, -1, 8, 7, -1));
  packed.list.count = 1;
  packed.starts.count = 0;
  OK(ropekit_make_rotation(&packed, &rotation, 0, 1, &error));
  OK(ropekit_run_prepared(call, 0, 1, &error));

  /* These could not find the padding. */
  rotation.tokens = keys.in.tokens = keys.slots.count = 2;
  REFUSED("made for 4 tokens", ropekit_run(&stored, &keys, 1, 0, 1, &error));
  rotation.size = offsetof(ropekit_rotation, made_for);
  REFUSED("has made_for", ropekit_make_rotation(&packed, &rotation, 0, 1, &error));
  CHECK(holds(cache, -1, -1, -1, -1));
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  OK(ropekit_run(&stored, &keys, 1, 0, 1, &error));
  CHECK(holds(cache, -1, 6, 5, -1));
  ropekit_free_call(call);
  ropekit_free_plan(plan);
}

/* Whether ropekit_run, which may skip the full reading and checks, does as ropekit_prepare. */
static int runs_as_prepared(const ropekit_angles* angles, const ropekit_tensor* tensor,
                            float memory[32]) {
  float results[2][32];
  ropekit_error errors[2] = {{0}, {0}};
  for (int way = 0; way < 2; ++way) {
    ropekit_call* call = NULL;
    for (int i = 0; i < 32; ++i) memory[i] = (float)i;
    if (way == 0) {
      ropekit_run(angles, tensor, 1, 0, 1, &errors[0]);
    } else if (ropekit_prepare(angles, tensor, 1, &call, &errors[1]) == ROPEKIT_OK) {
      ropekit_run_prepared(call, 0, 1, &errors[1]);
    }
    ropekit_free_call(call);
    memcpy(results[way], memory, sizeof results[way]);
  }
  int is_same = strcmp(errors[0].message, errors[1].message) == 0;
  for (int i = 0; i < 32; ++i) is_same &= results[0][i] == results[1][i];
  return is_same;
}

/* Each member is changed in turn, from each of the calls that the short cut takes. */
static void test_one_token(void) {
  ropekit_plan* plan = linear(1, 0);
  float x[32] = {1};
  float storage[33];
  const int32_t ids[] = {3, 4};
  NEW(ropekit_angles, from_start, .plan = plan, .start = 3);
  NEW(ropekit_angles, from_id, .plan = plan, .list = {ids, 1, ROPEKIT_I32});
  NEW(ropekit_rotation, rotation, .tokens = 1, .storage = storage, .count = 33);
  NEW(ropekit_angles, stored, .rotation = &rotation);
  NEW(ropekit_table, table, .dtype = ROPEKIT_F32);
  NEW(ropekit_attention_fields, fields, .head_dim = 4);
  ropekit_attention* layer = NULL;
  OK(ropekit_make_attention(&fields, &layer, &error));
  OK(ropekit_make_rotation(&from_start, &rotation, 0, 1, &error));
  const ropekit_angles* const sources[] = {&from_start, &from_id, &stored};
  for (int form = 0; form < 6; ++form) {
    NEW(ropekit_tensor, usual, .in = heads(x, ROPEKIT_F32, 1, 1));
    if (form >= 3) usual.out = heads(x + 16, ROPEKIT_F32, 1, 1);
    memset(x, 0, sizeof x);
    x[0] = 1;
    OK(ropekit_run(sources[form % 3], &usual, 1, 0, 1, &error));
    NEAR(x[form >= 3 ? 17 : 1], sin(3));
#define WITH(change)                       \
  do {                                     \
    ropekit_angles a = *sources[form % 3]; \
    ropekit_tensor t = usual;              \
    (change);                              \
    CHECK(runs_as_prepared(&a, &t, x));    \
  } while (0)
    for (int n = -1; n <= 2; ++n) {
      WITH(a.form = n);
      WITH(a.start = n);
      WITH(a.list.count = n);
      WITH(a.list.dtype = n);
      WITH(a.starts.count = n);
      WITH(a.axis_count = n);
      WITH(a.first_column = n);
      WITH(a.columns = n);
      WITH(a.plan_indices.count = n);
      WITH(t.in.batch = n);
      WITH(t.in.tokens = n);
      WITH(t.in.heads = n);
      WITH(t.in.head_dim = n);
      WITH(t.in.head_stride = n);
      WITH(t.out.batch = n);
      WITH(t.out.tokens = n);
      WITH(t.out.heads = n);
      WITH(t.out.head_dim = n);
      WITH(t.slots.count = n);
      WITH(t.has_reserved_slot = n);
      WITH(t.reserved_slot = n);
      WITH(t.turning = n);
      WITH(t.rotary_offset = n);
      WITH(t.norm = n);
      WITH(t.norm_plus_one = n);
      WITH(t.norm_weight.count = n);
      WITH(t.scales.count = n);
      WITH(t.int8_scales.heads = n);
    }
    WITH(a.size = 8);
    WITH(a.plan = a.plan ? NULL : plan);
    WITH(a.table = &table);
    WITH(a.rotation = a.rotation ? NULL : &rotation);
    WITH(a.list.data = a.list.data ? NULL : ids);
    WITH(t.size = 8);
    WITH(t.in.data = NULL);
    WITH(t.in.dtype = ROPEKIT_I8);
    WITH(t.out.data = x + 1);
    WITH(t.out.dtype = 0);
    WITH(t.out.dtype = ROPEKIT_BF16);
    WITH(t.slots.dtype = ROPEKIT_I32);
    WITH(t.norm_epsilon = 1);
    WITH(t.query_of = layer);
    WITH(t.key_of = layer);
  }
  ropekit_free_attention(layer);
  ropekit_free_plan(plan);
}

static void test_unread_members(void) {
  ropekit_plan* plan = linear(1, 0);
  float x[4] = {1};
  float storage[32];
  const int64_t one[] = {5};
  const ropekit_array list = {one, 1, ROPEKIT_I64};
  const ropekit_array uncounted = {one, 0, ROPEKIT_I64};
  const ropekit_view view = heads(x, ROPEKIT_F32, 1, 1);
  NEW(ropekit_angles, plain, .plan = plan, .start = 1);
  NEW(ropekit_tensor, in_place, .in = view);
  NEW(ropekit_rotation, rotation, .tokens = 1, .storage = storage, .count = 32);
  OK(ropekit_make_rotation(&plain, &rotation, 0, 1, &error));
#define ANGLES(words, ...)                                            \
  do {                                                                \
    NEW(ropekit_angles, angles, __VA_ARGS__);                         \
    REFUSED(words, ropekit_run(&angles, &in_place, 1, 0, 1, &error)); \
  } while (0)
#define TENSOR(words, ...)                                         \
  do {                                                             \
    NEW(ropekit_tensor, tensor, .in = view, __VA_ARGS__);          \
    REFUSED(words, ropekit_run(&plain, &tensor, 1, 0, 1, &error)); \
  } while (0)
  ANGLES("start is set", .plan = plan, .list = list, .start = 1);
  ANGLES("a rotation holds", .rotation = &rotation, .start = 1);
  ANGLES("a rotation holds", .rotation = &rotation, .list = list);
  ANGLES("starts is set", .plan = plan, .list = list, .starts = list);
  ANGLES("first_column is set", .plan = plan, .form = ROPEKIT_LEFT_PADDED, .list = list,
         .first_column = 9);
  ANGLES("columns is set", .plan = plan, .columns = 1);
  ANGLES("axis_count is set", .plan = plan, .axis_count = 3);
  ANGLES("has 0 ids", .plan = plan, .form = ROPEKIT_SHIFT, .list = uncounted);
  ANGLES("plan_indices has 0", .plan = plan, .plan_indices = uncounted);
  TENSOR("norm_epsilon is set", .norm_epsilon = 1e-6F);
  TENSOR("norm_plus_one is set", .norm_plus_one = 1);
  TENSOR("count is 0", .norm = ROPEKIT_HEAD_NORM, .norm_epsilon = 1e-6F, .norm_weight = uncounted);
  TENSOR("slots is set", .slots = uncounted);
  TENSOR("has_reserved_slot is not", .reserved_slot = 1);
  TENSOR("has_reserved_slot is set", .has_reserved_slot = 1);
  TENSOR("no other has any", .scales = uncounted);
  const ropekit_positions both = {.start = 1, .ids = one, .id_count = 1};
  REFUSED("start is set", ropekit_apply(plan, &both, &view, NULL, 0, 1, &error));
  CHECK(x[0] == 1 && x[1] == 0);
  ropekit_free_plan(plan);

  NEW(ropekit_spec, spec, .head_dim = 4, .theta = 100, .pairing = ROPEKIT_HALF,
      .divisors = uncounted);
  REFUSED("divisors is set", ropekit_make_plan(&spec, &plan, &error));
  spec.divisors.data = NULL;
  spec.axes = ROPEKIT_AXIAL;
  spec.sections[0] = 1;
  REFUSED("a section is set", ropekit_make_plan(&spec, &plan, &error));
}

static void test_specs(void) {
  struct {
    ropekit_spec spec;
    int64_t from_a_later_release;
  } later = {{.size = sizeof later,
              .head_dim = 12,
              .theta = 100,
              .pairing = ROPEKIT_HALF,
              .axes = ROPEKIT_AXIS_BLOCKS,
              .sections = {4, 8}},
             0};
  ropekit_plan* plan = NULL;
  NEW(ropekit_plan_fields, fields, .gain = 0);
  OK(ropekit_make_plan(&later.spec, &plan, &error));
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(fields.axis_count == 2 && fields.axis[1] == 0 && fields.axis[2] == 1);
  NEAR(fields.inv_freq[4], 0.1);
  fields.size = 8;
  REFUSED("size of fields is 8", ropekit_read_plan(plan, &fields, &error));
  ropekit_free_plan(plan);
  plan = NULL;

  later.from_a_later_release = 1;
  CHECK(ropekit_make_plan(&later.spec, &plan, &error) == ROPEKIT_UNSUPPORTED);
  later.from_a_later_release = 0;
  REFUSED("plan must not be null", ropekit_make_plan(&later.spec, NULL, &error));
  later.spec.pairing = 3;
  REFUSED("pairing", ropekit_make_plan(&later.spec, &plan, &error));
  later.spec.scheme = "yarm";
  REFUSED("must be one of", ropekit_make_plan(&later.spec, &plan, &error));
  const ropekit_key misspelt[] = {KEY("facter", .number = 2)};
  later.spec.scheme = "linear";
  later.spec.scheme_keys = misspelt;
  later.spec.scheme_key_count = 1;
  REFUSED("no key facter", ropekit_make_plan(&later.spec, &plan, &error));
  CHECK(plan == NULL);

  NEW(ropekit_ggml_rope, op, .head_dim = 4, .n_dims = 4, .freq_base = 1e4F, .freq_scale = 0.5F,
      .attn_factor = 3, .backward = 1);
  OK(ropekit_ggml_plan(&op, &plan, &error));
  NEW(ropekit_angles, angles, .plan = plan);
  CHECK(turns_by(&angles, 1, 3, 0, -0.5, -1, -1.5));
  ropekit_free_plan(plan);
  const float factors[] = {1, INFINITY};
  op.freq_factors = (ropekit_array){factors, 2, ROPEKIT_F32};
  REFUSED("freq_factors[1] is infinite", ropekit_ggml_plan(&op, &plan, &error));
}

static void test_prompts(void) {
  const int32_t ids[] = {1, 5, 5, 1};
  const int64_t grid[] = {2, 2, 2};
  const float seconds = 0.5F;
  ropekit_key rules[] = {KEY("video_time", .number = 1), KEY("video_token_id", .number = 5),
                         KEY("tokens_per_second", .number = 13)};
  NEW(ropekit_prompt, prompt, .rules = rules, .rule_count = 3, .input_ids = {ids, 4, ROPEKIT_I32},
      .video_grid_thw = {grid, 3, ROPEKIT_I64}, .second_per_grid_ts = {&seconds, 1, ROPEKIT_F32});
  int64_t whole[16];
  float fractional[12];
  double delta = 9;
  OK(ropekit_prompt_positions(&prompt, whole, 12, ROPEKIT_I64, &delta, &error));
  CHECK(whole[2] == 2 && whole[6] == 1 && whole[11] == 3 && delta == 0);
  REFUSED("there are 12",
          ropekit_prompt_positions(&prompt, whole, 11, ROPEKIT_I64, &delta, &error));
  rules[0].number = 6; /* merged_audio */
  REFUSED("need F32 or F64",
          ropekit_prompt_positions(&prompt, whole, 12, ROPEKIT_I64, &delta, &error));
  OK(ropekit_prompt_positions(&prompt, fractional, 12, ROPEKIT_F32, &delta, &error));
  CHECK(fractional[2] == 7.5F && delta == 5.5);
  OK(ropekit_decode_position(&prompt, 2, &delta, &error));
  CHECK(delta == 11.5);
  rules[0].number = 8;
  REFUSED("video_time",
          ropekit_prompt_positions(&prompt, fractional, 12, ROPEKIT_F32, &delta, &error));

  const int32_t axes[] = {2, -1, 3, 0};
  const ropekit_array sizes = {axes, 4, ROPEKIT_I32};
  OK(ropekit_grid_positions(&sizes, 0, whole, 12, ROPEKIT_I64, &error));
  CHECK(whole[2] == -1 && whole[3] == 0 && whole[11] == 2);
  OK(ropekit_grid_positions(&prompt.video_grid_thw, 2, whole, 16, ROPEKIT_I64, &error));
  CHECK(whole[2] == 1 && whole[9] == 1);
}

static ropekit_model* model_of(const char* json) {
  NEW(ropekit_source, source, .json = json);
  ropekit_model* model = NULL;
  OK(ropekit_load(&source, &model, &error));
  return model;
}

/* Gemma 3 with a sliding and a full layer. Pair 0 turns a radian a token in both. */
/* Text at 0, an image at 1 and 2, text at 3 and a frame at 4, after two tokens of padding. */
static void test_padded_prompt(void) {
  const int32_t ids[] = {0, 0, 1, 4, 4, 4, 4, 1, 5};
  const int32_t mask[] = {0, 0, 1, 1, 1, 1, 1, 1, 1};
  const int32_t image[] = {1, 4, 4};
  const int32_t video[] = {1, 2, 2};
  const ropekit_key rules[] = {KEY("video_time", .number = 3), KEY("image_token_id", .number = 4),
                               KEY("video_token_id", .number = 5)};
  NEW(ropekit_prompt, prompt, .rules = rules, .rule_count = 3, .input_ids = {ids, 9, ROPEKIT_I32},
      .attention_mask = {mask, 9, ROPEKIT_I32}, .image_grid_thw = {image, 3, ROPEKIT_I32},
      .video_grid_thw = {video, 3, ROPEKIT_I32});
  int32_t rows[27];
  double next = -1;
  OK(ropekit_prompt_positions(&prompt, rows, 27, ROPEKIT_I32, NULL, &error));
  OK(ropekit_decode_position(&prompt, 0, &next, &error));
  CHECK(rows[8] == 4 && next == 5);
  REFUSED("outside", ropekit_decode_position(&prompt, -1, &next, &error));
  REFUSED("outside", ropekit_decode_position(&prompt, INT64_MAX, &next, &error));
  REFUSED("position must not be null", ropekit_decode_position(&prompt, 0, NULL, &error));

  int32_t tokens[4] = {0};
  int64_t count = -1;
  REFUSED("has 4 such", ropekit_media_tokens(&prompt, ROPEKIT_IMAGE, tokens, 3, &count, &error));
  REFUSED("null data", ropekit_media_tokens(&prompt, ROPEKIT_IMAGE, NULL, 4, &count, &error));
  REFUSED("medium is 0", ropekit_media_tokens(&prompt, 0, tokens, 4, &count, &error));
  CHECK(tokens[0] == 0 && count == -1 && next == 5);
  OK(ropekit_media_tokens(&prompt, ROPEKIT_IMAGE, tokens, 4, &count, &error));
  CHECK(count == 4 && tokens[0] == 3 && tokens[3] == 6);
  OK(ropekit_media_tokens(&prompt, ROPEKIT_VIDEO, tokens, 4, &count, &error));
  CHECK(count == 1 && tokens[0] == 8);
  OK(ropekit_media_tokens(&prompt, ROPEKIT_AUDIO, NULL, 0, &count, &error));
  CHECK(count == 0);
}

static int is_made_from(const ropekit_plan* plan, const char* scheme, double theta) {
  NEW(ropekit_plan_fields, fields, .gain = 0);
  return ropekit_read_plan(plan, &fields, &error) == ROPEKIT_OK &&
         strcmp(fields.scheme, scheme) == 0 && fields.theta == theta;
}

static void test_what_a_model_is(void) {
  ropekit_model* model = model_of(
      "{\"model_type\": \"smollm3\", \"max_position_embeddings\": 777, \"rope_theta\": 5e4,"
      " \"num_hidden_layers\": 4, \"head_dim\": 4,"
      " \"rope_scaling\": {\"type\": \"linear\", \"factor\": 2}}");
  NEW(ropekit_model_fields, fields, .trained_length = 0);
  OK(ropekit_read_model(model, &fields, &error));
  CHECK(strcmp(fields.model_type, "smollm3") == 0 && fields.trained_length == 777);
  REFUSED("model must not be null", ropekit_read_model(NULL, &fields, &error));
  CHECK(strspn(ropekit_version(), "0123456789.") >= 5);

  const ropekit_plan* layer = NULL;
  ropekit_plan* own = NULL;
  OK(ropekit_layer_plan(model, 3, &layer, &error));
  CHECK(is_made_from(layer, "none", 0));
  OK(ropekit_layer_plan(model, 0, &layer, &error));
  CHECK(is_made_from(layer, "linear", 5e4));
  OK(ropekit_derive_plan(ROPEKIT_INVERSE, &layer, 1, &own, &error));
  CHECK(is_made_from(own, "none", 0));
  ropekit_free_plan(own);
  OK(ropekit_derive_plan(ROPEKIT_PINNED, &layer, 1, &own, &error));
  CHECK(is_made_from(own, "linear", 5e4));
  ropekit_free_plan(own);
  OK(ropekit_model_plan(model, 0, 9, &own, &error));
  ropekit_free_model(model);
  CHECK(is_made_from(own, "linear", 5e4));
  ropekit_free_plan(own);
}

/* The formula is that of docs/mlx.md. */
static void test_phases(void) {
  ropekit_plan* plan = linear(3, 1);
  NEW(ropekit_plan_fields, fields, .gain = 0);
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(is_made_from(plan, "linear", 1e4));
  for (int32_t position = -1; position < 1 << 24; position += 999983) {
    for (int i = 0; i < 2; ++i) {
      const int32_t rest = (int32_t)((float)position * fields.phase_fraction[i]);
      const uint32_t phase = (uint32_t)position * fields.phase_whole[i] + (uint32_t)rest;
      const double angle = (float)(int32_t)phase * (float)(acos(-1) / 0x1p31);
      NEAR(cos(angle), cos(position * pow(0.01, i) / 3));
      NEAR(sin(angle), sin(position * pow(0.01, i) / 3));
    }
  }

  NEW(ropekit_plan_fields, shorter, .theta = 7);
  shorter.size = offsetof(ropekit_plan_fields, phase_whole);
  OK(ropekit_read_plan(plan, &shorter, &error));
  CHECK(shorter.head_dim == 4 && shorter.phase_whole == NULL && shorter.theta == 7);
  ropekit_free_plan(plan);
}

static void test_mlx(void) {
  ropekit_plan* plan = linear(4, 1.5);
  NEW(ropekit_mlx_arguments, mlx, .dims = 0);
  OK(ropekit_mlx_rope(plan, 0, &mlx, &error));
  CHECK(mlx.dims == 4 && mlx.traditional && mlx.base == 1e4F && mlx.scale == 0.25F);
  CHECK(mlx.gain == 1.5F && mlx.freq_count == 0);
  REFUSED("input is 4", ropekit_mlx_rope(plan, 4, &mlx, &error));
  REFUSED("arguments must not be null", ropekit_mlx_rope(plan, 0, NULL, &error));
  ropekit_free_plan(plan);

  const double divisors[] = {1, 2, 1};
  NEW(ropekit_spec, spec, .head_dim = 8, .theta = 1e3, .pairing = ROPEKIT_HALF, .rotary_offset = 2,
      .axes = ROPEKIT_SECTIONED, .sections = {1, 1, 1}, .divisors = {divisors, 3, ROPEKIT_F64});
  OK(ropekit_make_plan(&spec, &plan, &error));
  REFUSED("one axis", ropekit_mlx_rope(plan, ROPEKIT_WINDOW_ONLY, &mlx, &error));
  REFUSED("starts at dim 0", ropekit_mlx_rope(plan, ROPEKIT_TEXT_ONLY, &mlx, &error));
  CHECK(error.code == ROPEKIT_UNSUPPORTED && mlx.dims == 4);
  OK(ropekit_mlx_rope(plan, ROPEKIT_TEXT_ONLY | ROPEKIT_WINDOW_ONLY, &mlx, &error));
  CHECK(mlx.dims == 6 && !mlx.traditional && mlx.base == 0 && mlx.scale == 1 && mlx.gain == 1);
  CHECK(mlx.freq_count == 3 && mlx.freqs[0] == 1 && mlx.freqs[1] == 20 && mlx.freqs[2] == 100);
  ropekit_free_plan(plan);
}

static void test_layers(void) {
  ropekit_model* const model = model_of(
      "{\"model_type\": \"gemma3_text\", \"num_hidden_layers\": 2, \"head_dim\": 4,"
      "\"num_attention_heads\": 2, \"num_key_value_heads\": 1, \"sliding_window_pattern\": 2,"
      "\"sliding_window\": 5, \"query_pre_attn_scalar\": 16, \"rms_norm_eps\": 3}");
  const ropekit_attention *sliding = NULL, *full = NULL;
  NEW(ropekit_attention_fields, fields, .kind = 0);
  OK(ropekit_layer_attention(model, 0, &sliding, &error));
  OK(ropekit_layer_attention(model, 1, &full, &error));
  REFUSED("outside", ropekit_layer_attention(model, 2, &full, &error));
  OK(ropekit_read_attention(sliding, &fields, &error));
  CHECK(fields.kind == ROPEKIT_SLIDING && fields.window == 5 && fields.softmax_scale == 0.25);
  CHECK(fields.query_heads == 2 && fields.key_heads == 1 && fields.head_dim == 4);
  CHECK(fields.key_norm.kind == ROPEKIT_RMS_NORM && fields.key_norm.epsilon == 3);
  CHECK(fields.key_norm.weights == ROPEKIT_SHARED_WEIGHTS && fields.key_norm.plus_one);

  float storage[64], x[4] = {2};
  const float weights[4] = {0.5F};
  NEW(ropekit_angles, angles, .start = 3);
  NEW(ropekit_rotation, rotation, .tokens = 1, .storage = storage, .count = 64);
  NEW(ropekit_angles, stored, .rotation = &rotation);
  NEW(ropekit_tensor, k, .in = heads(x, ROPEKIT_F32, 1, 1), .key_of = full,
      .norm_weight = {weights, 4, ROPEKIT_F32});
  OK(ropekit_layer_plan(model, 0, &angles.plan, &error));
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  REFUSED("not that of the layer", ropekit_run(&stored, &k, 1, 0, 1, &error));
  k.query_of = k.key_of = sliding;
  REFUSED("so is query_of", ropekit_run(&stored, &k, 1, 0, 1, &error));
  k.query_of = NULL;
  k.norm = ROPEKIT_HEAD_NORM;
  REFUSED("the layer gives the norm", ropekit_run(&stored, &k, 1, 0, 1, &error));
  k.norm = ROPEKIT_NO_NORM;
  OK(ropekit_run(&stored, &k, 1, 0, 1, &error));
  NEAR(x[0], 2 / sqrt(1 + 3.0) * 1.5 * cos(3));

  /* A struct from a header that ended before `query_of` is not read past its end. */
  k.size = offsetof(ropekit_tensor, query_of);
  k.norm_weight = (ropekit_array){NULL, 0, 0};
  OK(ropekit_run(&angles, &k, 1, 0, 1, &error));
  NEAR(x[0], 1.5 * cos(6));
  ropekit_free_model(model);
}

static void test_scale_by_position(void) {
  ropekit_model* const model = model_of(
      "{\"model_type\": \"llama4_text\", \"num_hidden_layers\": 4, \"head_dim\": 4,"
      "\"floor_scale\": 8, \"attn_scale\": 0.5}");
  float storage[2], x[4] = {1};
  NEW(ropekit_angles, angles, .start = 23);
  NEW(ropekit_rotation, rotation, .tokens = 1, .storage = storage, .count = 2);
  NEW(ropekit_angles, stored, .rotation = &rotation);
  NEW(ropekit_tensor, q, .in = heads(x, ROPEKIT_F32, 1, 1));
  OK(ropekit_layer_plan(model, 3, &angles.plan, &error));
  OK(ropekit_layer_attention(model, 3, &q.query_of, &error));
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  OK(ropekit_run(&stored, &q, 1, 0, 1, &error));
  NEAR(x[0], 1 + 0.5 * log(4));

  NEW(ropekit_attention_fields, fields, .kind = 0);
  ropekit_attention* edited = NULL;
  OK(ropekit_read_attention(q.query_of, &fields, &error));
  fields.query_scale_period = 3;
  OK(ropekit_make_attention(&fields, &edited, &error));
  q.query_of = edited;
  x[0] = 1;
  OK(ropekit_run(&stored, &q, 1, 0, 1, &error));
  NEAR(x[0] / (1 + 0.5 * log(9)), 1);

  rotation.tokens = 2;
  OK(ropekit_make_rotation(&angles, &rotation, 0, 1, &error));
  rotation.tokens = 1;
  REFUSED("for the tokens of this call", ropekit_run(&stored, &q, 1, 0, 1, &error));
  ropekit_free_attention(edited);
  ropekit_free_model(model);
}

/* Unequal weights tell the order of the norm and the rotation, and two heads the norm's extent. */
static void test_made_norms(void) {
  ropekit_plan* const plan = linear(1, 1);
  const float weights[8] = {2, 5, 1, 1, 2, 5, 1, 1};
  for (int32_t flags = 0; flags < 16; ++flags) {
    const int32_t plus_one = flags & 1, whole = flags >> 1 & 1, after = flags >> 2 & 1;
    const int is_key = flags >> 3;
    NEW(ropekit_attention_fields, fields, .kind = ROPEKIT_FULL, .query_heads = 2, .key_heads = 2,
        .head_dim = 4, .query_scale_period = 1, .softmax_scale = 0.5);
    *(is_key ? &fields.key_norm : &fields.query_norm) =
        (ropekit_norm){ROPEKIT_RMS_NORM, ROPEKIT_WEIGHTS_PER_HEAD, plus_one, 0, whole, after, 3};
    ropekit_attention* attention = NULL;
    OK(ropekit_make_attention(&fields, &attention, &error));

    float x[8] = {2, 0, 0, 0, 6};
    NEW(ropekit_angles, angles, .plan = plan, .start = 1);
    NEW(ropekit_tensor, tensor, .in = {x, ROPEKIT_F32, 1, 1, 2, 4, 8, 8, 4},
        .norm_weight = {weights, 8, ROPEKIT_F32});
    *(is_key ? &tensor.key_of : &tensor.query_of) = attention;
    OK(ropekit_run(&angles, &tensor, 1, 0, 1, &error));
    const double normed = 2 / sqrt((whole ? 40 / 8.0 : 4 / 4.0) + 3);
    NEAR(x[0] / (normed * cos(1) * (2 + plus_one)), 1);
    NEAR(x[1] / (normed * sin(1) * ((after ? 5 : 2) + plus_one)), 1);
    ropekit_free_attention(attention);
  }
  ropekit_free_plan(plan);
}

/* Only its tensors show whether a GLM-4.5 file has norms. */
static void test_tensor_names(void) {
  const ropekit_key keys[] = {KEY("general.architecture", .text = "glm4moe"),
                              KEY("glm4moe.block_count", .number = 1),
                              KEY("glm4moe.attention.key_length", .number = 4),
                              KEY("glm4moe.attention.head_count", .number = 2),
                              KEY("glm4moe.attention.layer_norm_rms_epsilon", .number = 0.5),
                              KEY("blk.0.attn_q_norm.weight", .number = 0),
                              KEY("blk.0.attn_k_norm.weight", .number = 0)};
  NEW(ropekit_source, source, .gguf_keys = keys, .gguf_key_count = 7);
  NEW(ropekit_attention_fields, fields, .kind = 0);
  ropekit_model* model = NULL;
  const ropekit_attention* attention = NULL;
  OK(ropekit_load(&source, &model, &error));
  OK(ropekit_layer_attention(model, 0, &attention, &error));
  OK(ropekit_read_attention(attention, &fields, &error));
  CHECK(fields.query_norm.kind == ROPEKIT_RMS_NORM && fields.key_norm.epsilon == 0.5);
  ropekit_free_model(model);
}

static void test_other_layers(void) {
  ropekit_model* const model = model_of(
      "{\"model_type\": \"deepseek_v32\", \"num_hidden_layers\": 2,"
      "\"num_nextn_predict_layers\": 1}");
  const ropekit_plan* plan = NULL;
  const ropekit_attention* attention = NULL;
  NEW(ropekit_plan_fields, fields, .gain = 0);
  OK(ropekit_layer_plan(model, ROPEKIT_INDEXER, &plan, &error));
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(fields.head_dim == 128 && fields.rotary_offset == 0 && fields.pairing == ROPEKIT_HALF);
  OK(ropekit_layer_plan(model, ROPEKIT_FIRST_MTP_LAYER, &plan, &error));
  OK(ropekit_read_plan(plan, &fields, &error));
  CHECK(fields.head_dim == 192 && fields.pairing == ROPEKIT_ADJACENT);
  REFUSED("prediction layer 1",
          ropekit_layer_plan(model, ROPEKIT_FIRST_MTP_LAYER - 1, &plan, &error));
  REFUSED("only the text", ropekit_layer_attention(model, ROPEKIT_INDEXER, &attention, &error));
  ropekit_free_model(model);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  test_short_way(argv[1]);
  test_models(argv[1]);
  test_positions();
  test_derived_angles();
  test_whole_step();
  test_zeros_are_defaults();
  test_prepared();
  test_padding();
  test_one_token();
  test_unread_members();
  test_specs();
  test_prompts();
  test_padded_prompt();
  test_what_a_model_is();
  test_phases();
  test_mlx();
  test_layers();
  test_made_norms();
  test_scale_by_position();
  test_tensor_names();
  test_other_layers();
  return failures != 0;
}
