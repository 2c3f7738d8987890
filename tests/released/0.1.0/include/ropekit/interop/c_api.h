/* ropekit for C99, older C++ and foreign function interfaces. Link ropekit::c.
 * Functions that can fail return ROPEKIT_OK or an error's code, and fill `error` unless it is
 * null; running out of memory is ROPEKIT_IO.
 * A failed call writes nothing else. All are safe to call from several threads. */
#ifndef ROPEKIT_INTEROP_C_API_H
#define ROPEKIT_INTEROP_C_API_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  ROPEKIT_OK,
  ROPEKIT_INVALID_SPEC,
  ROPEKIT_INVALID_ARGUMENT,
  ROPEKIT_INVALID_CONFIG,
  ROPEKIT_UNSUPPORTED,
  ROPEKIT_IO
};

enum { ROPEKIT_F32 = 1, ROPEKIT_F16, ROPEKIT_BF16 };

typedef struct ropekit_model ropekit_model;
typedef struct ropekit_plan ropekit_plan;

typedef struct ropekit_error {
  int32_t code;
  char message[508]; /* NUL-terminated */
} ropekit_error;

/* [batch, tokens, heads, head_dim], rotated in place. Strides count elements. */
typedef struct ropekit_view {
  void* data;
  int32_t dtype;
  int64_t batch, tokens, heads, head_dim;
  int64_t batch_stride, token_stride, head_stride;
} ropekit_view;

/* With no ids, token t is at start + t. Otherwise `ids` holds `axes` rows, each of
 * [batch, tokens] or [tokens]; `axes` is 1 for text. */
typedef struct ropekit_positions {
  int64_t start;
  const int64_t* ids;
  int64_t id_count;
  int32_t axes;
} ropekit_positions;

/* What an engine must know of a plan; see plan/plan.hpp. */
typedef struct ropekit_plan_info {
  int32_t head_dim, rotary_offset, rotary_dim; /* -1, 0, 0 for a layer without RoPE */
  int32_t axis_count;
  double softmax_multiplier; /* the engine must multiply its softmax scale by this */
  int64_t max_length;        /* past it, load the config again with a greater length */
  uint64_t fingerprint;
} ropekit_plan_info;

/* Reads a config.json or a checkpoint folder, under the strict policy, with exact numerics.
 * `length` picks the plans of LongRoPE and dynamic NTK: the largest position plus one, or 0 for a
 * short sequence. Each warning goes to stderr once a process; see also ropekit_warning. */
int32_t ropekit_load_config(const char* path, int64_t length, ropekit_model** model,
                            ropekit_error* error);

/* Null is allowed. */
void ropekit_free_model(ropekit_model* model);

/* 0 for null. */
int32_t ropekit_layer_count(const ropekit_model* model);

/* The model's warning number `index`, or null past the last. It lives as long as the model. */
const char* ropekit_warning(const ropekit_model* model, int32_t index);

/* The plan lives as long as the model. A layer without RoPE has one that changes nothing. */
int32_t ropekit_layer_plan(const ropekit_model* model, int32_t layer, const ropekit_plan** plan,
                           ropekit_error* error);

/* Fails only if `plan` or `info` is null. */
int32_t ropekit_describe_plan(const ropekit_plan* plan, ropekit_plan_info* info,
                              ropekit_error* error);

/* Does part `part` of `parts` of the tokens; 0 of 1 is all. `k` may be null. */
int32_t ropekit_apply(const ropekit_plan* plan, const ropekit_positions* positions,
                      const ropekit_view* q, const ropekit_view* k, int32_t part, int32_t parts,
                      ropekit_error* error);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
