/* ropekit for C99, older C++ and foreign function interfaces. Link ropekit::c.
 *
 * A function that can fail returns ROPEKIT_OK or an error's code, and fills `error` unless it is
 * null; running out of memory is ROPEKIT_IO. A failed call writes nothing else, and no exception
 * leaves it. All are safe to call from several threads. Paths are UTF-8.
 *
 * Fill a struct with zeros, set its `size` to its sizeof, and then set what you need: zero means
 * the default unless the struct says otherwise, and a member that is set but would not be read is
 * an error. Later releases add members at the end. Structs without a `size` never grow.
 * Names are those of the C++ API, whose comments give the details. */
#ifndef ROPEKIT_INTEROP_C_API_H
#define ROPEKIT_INTEROP_C_API_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stddef.h>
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

/* Storage types. Inputs take the first three, and outputs all. */
enum { ROPEKIT_F32 = 1, ROPEKIT_F16, ROPEKIT_BF16, ROPEKIT_F8_E4M3, ROPEKIT_I8 };
/* Further types, for lists alone. */
enum { ROPEKIT_I32 = 64, ROPEKIT_I64, ROPEKIT_F64 };

typedef struct ropekit_model ropekit_model;
typedef struct ropekit_plan ropekit_plan;
typedef struct ropekit_attention ropekit_attention;
typedef struct ropekit_call ropekit_call;

typedef struct ropekit_error {
  int32_t code;
  char message[508]; /* NUL-terminated */
} ropekit_error;

/* [batch, tokens, heads, head_dim]. Strides count elements. A batch of 0 is one sequence, and a
 * stride of 0 is that of dense memory in this order. An empty view has 0 tokens. */
typedef struct ropekit_view {
  void* data;
  int32_t dtype;
  int64_t batch, tokens, heads, head_dim;
  int64_t batch_stride, token_stride, head_stride;
} ropekit_view;

/* The library's version, as MAJOR.MINOR.PATCH. It lives as long as the library. */
const char* ropekit_version(void);

/* ---- The short way: load a model, and rotate Q and K in place. ---- */

/* With no ids, token t is at start + t. Otherwise `ids` holds `axes` rows, each of
 * [batch, tokens] or [tokens]; `axes` is 0 or 1 for text. */
typedef struct ropekit_positions {
  int64_t start;
  const int64_t* ids;
  int64_t id_count;
  int32_t axes;
} ropekit_positions;

/* Reads a config, a GGUF file or a checkpoint folder, under the strict policy, with exact numerics.
 * `length` picks the plans of LongRoPE and dynamic NTK: the largest position plus one, or 0 for a
 * short sequence. */
int32_t ropekit_load_config(const char* path, int64_t length, ropekit_model** model,
                            ropekit_error* error);

/* Null is allowed. */
void ropekit_free_model(ropekit_model* model);

/* 0 for null. */
int32_t ropekit_layer_count(const ropekit_model* model);

/* The model's warning number `index`, or null past the last. It lives as long as the model. Only a
 * lenient load has any. */
const char* ropekit_warning(const ropekit_model* model, int32_t index);

/* In place of a layer. Multi-token-prediction layer n is ROPEKIT_FIRST_MTP_LAYER - n. */
enum { ROPEKIT_VISION_TOWER = -1000, ROPEKIT_INDEXER = -1001, ROPEKIT_FIRST_MTP_LAYER = -2000 };

/* The plan lives as long as the model. A layer without RoPE has one that changes nothing. */
int32_t ropekit_layer_plan(const ropekit_model* model, int32_t layer, const ropekit_plan** plan,
                           ropekit_error* error);

/* Does part `part` of `parts` of the tokens; 0 of 1, or of 0, is all. `k` may be null. */
int32_t ropekit_apply(const ropekit_plan* plan, const ropekit_positions* positions,
                      const ropekit_view* q, const ropekit_view* k, int32_t part, int32_t parts,
                      ropekit_error* error);

/* ---- Models and plans, with every option. ---- */

/* A borrowed list. To leave one out, leave `data` null and `count` 0. */
typedef struct ropekit_array {
  const void* data;
  int64_t count;
  int32_t dtype;
} ropekit_array;

/* A named value: one of `text`, `values` and `number`. */
typedef struct ropekit_key {
  size_t size;
  const char* name;
  double number;
  const char* text;
  ropekit_array values; /* I32, I64, F32 or F64 */
} ropekit_key;

enum { ROPEKIT_HALF = 1, ROPEKIT_ADJACENT };
enum { ROPEKIT_EXACT, ROPEKIT_TRANSFORMERS };

/* Set one of `path`, `json` and `gguf_keys`. The other members are LoadOptions. */
typedef struct ropekit_source {
  size_t size;
  const char* path; /* a config, a GGUF file or a folder */
  const char* json; /* the text of a config */
  /* A GGUF file that you have parsed: its keys, its RoPE tensors as keys with values, and
   * optionally all its other names that end in ".weight", as keys without. */
  const ropekit_key* gguf_keys;
  int32_t gguf_key_count;
  const char* label; /* names the last two in messages */

  int32_t lenient, numerics, pairing;
  int64_t sequence_length;
  double theta;
  const char* scheme; /* as in ropekit_spec */
  const ropekit_key* scheme_keys;
  int32_t scheme_key_count;
  /* Gets every warning of this load. If null, each goes to stderr once a process. */
  void (*on_warning)(const char* warning, void* context);
  void* context;
  const char* like;          /* a known model type or GGUF architecture to read it as */
  const char* const* ignore; /* keys to read as absent */
  int32_t ignore_count;
} ropekit_source;

/* Free the model with ropekit_free_model. */
int32_t ropekit_load(const ropekit_source* source, ropekit_model** model, ropekit_error* error);

/* What a model is. The text lives as long as the model. */
typedef struct ropekit_model_fields {
  size_t size;
  const char* model_type; /* the config's outermost one, or GGUF's architecture, in ASCII */
  int64_t trained_length; /* max_position_embeddings; 0 if the file has none */
  uint64_t fingerprint;   /* of all text layers' plans */
} ropekit_model_fields;

/* Set `fields->size` first. */
int32_t ropekit_read_model(const ropekit_model* model, ropekit_model_fields* fields,
                           ropekit_error* error);

enum {
  ROPEKIT_ONE_AXIS,
  ROPEKIT_SECTIONED,   /* `sections` counts the pairs of time, height and width */
  ROPEKIT_INTERLEAVED, /* likewise */
  ROPEKIT_AXIAL,
  ROPEKIT_LISTED_AXES, /* reads `axis_count`, `axis` and optionally `frequency` */
  ROPEKIT_AXIS_BLOCKS  /* `sections` counts the dims of each axis */
};

/* A Spec. `head_dim`, `theta` and `pairing` are required. */
typedef struct ropekit_spec {
  size_t size;
  int32_t head_dim;
  double theta;
  int32_t pairing;
  /* A rope_type such as "yarn", and its members under their keys in a config, such as "factor". */
  const char* scheme;
  const ropekit_key* scheme_keys;
  int32_t scheme_key_count;
  int32_t axes, sections[4], axis_count;
  ropekit_array axis, frequency;
  int32_t rotary_dim, rotary_offset, numerics, reversed;
  double softmax_multiplier, gain;
  ropekit_array divisors;
  int64_t sequence_length;
} ropekit_spec;

/* The parameters of ggml's rope op, as you would give them to it; here zero is no default. */
typedef struct ropekit_ggml_rope {
  size_t size;
  int32_t head_dim, n_dims, mode, n_ctx_orig;
  float freq_base, freq_scale, ext_factor, attn_factor, beta_fast, beta_slow;
  int32_t sections[4];
  ropekit_array freq_factors; /* F32 */
  int32_t n_offs, no_truncate, backward;
} ropekit_ggml_rope;

enum {
  ROPEKIT_INVERSE = 1, /* of one plan */
  ROPEKIT_PINNED,      /* of one plan */
  ROPEKIT_TRANSITION,  /* from the first of two plans to the second */
  ROPEKIT_PLAN_LIST    /* copies of any number, for ropekit_angles::plan_indices */
};

/* These four make a plan that is yours to free. `length` is the largest position plus one, and
 * `how` is one of the constants above. */
int32_t ropekit_make_plan(const ropekit_spec* spec, ropekit_plan** plan, ropekit_error* error);
int32_t ropekit_ggml_plan(const ropekit_ggml_rope* op, ropekit_plan** plan, ropekit_error* error);
int32_t ropekit_model_plan(const ropekit_model* model, int32_t layer, int64_t length,
                           ropekit_plan** plan, ropekit_error* error);
int32_t ropekit_derive_plan(int32_t how, const ropekit_plan* const* from, int32_t count,
                            ropekit_plan** plan, ropekit_error* error);

/* Null is allowed. */
void ropekit_free_plan(ropekit_plan* plan);

/* Every field of a Plan. The lists have rotary_dim / 2 values, and live as long as the plan. */
typedef struct ropekit_plan_fields {
  size_t size;
  int32_t head_dim, rotary_offset, rotary_dim; /* rotary_dim is 0 for a layer without RoPE */
  int32_t pairing, numerics, axis_count;
  double gain;
  double softmax_multiplier; /* a layer's softmax_scale already includes it */
  int64_t max_length;        /* past it, see ropekit_model_plan */
  const double* inv_freq;
  const int32_t* axis;
  uint64_t fingerprint;
  int64_t rotation_floats_per_token;
  /* inv_freq in 2^-32 turns per position: a whole number modulo 2^32, and a fraction. */
  const uint32_t* phase_whole;
  const float* phase_fraction;
  /* What the plan was made from, to show or log: a rope_type such as "yarn", and the theta before
   * any scaling. A layer without RoPE, an inverse and a transition have "none" and 0. */
  const char* scheme;
  double theta;
} ropekit_plan_fields;

/* Set `fields->size` first. */
int32_t ropekit_read_plan(const ropekit_plan* plan, ropekit_plan_fields* fields,
                          ropekit_error* error);

enum { ROPEKIT_MAX_PAIRS = 512 };
/* The promises of an MlxInput, to be joined with |. */
enum { ROPEKIT_TEXT_ONLY = 1, ROPEKIT_WINDOW_ONLY = 2 };

/* An MlxRope: the arguments of MLX's fast rope op, and the gain, which that op lacks. */
typedef struct ropekit_mlx_arguments {
  size_t size;
  int32_t dims; /* if 0, leave the op out */
  int32_t traditional;
  float base; /* if 0, give the op `freqs` in its place */
  float scale;
  float gain;         /* multiply the first `dims` dims of Q and of K by it */
  int32_t freq_count; /* dims / 2, or 0 with a base */
  float freqs[ROPEKIT_MAX_PAIRS];
} ropekit_mlx_arguments;

/* Set `arguments->size` first. A plan with several axes, or with a window that starts past dim 0,
 * is ROPEKIT_UNSUPPORTED unless `input` has the promise for it. */
int32_t ropekit_mlx_rope(const ropekit_plan* plan, int32_t input, ropekit_mlx_arguments* arguments,
                         ropekit_error* error);

/* ---- A layer's heads, norms and scales. ---- */

/* The attention lives as long as the model. A family that was not observed is an error. */
int32_t ropekit_layer_attention(const ropekit_model* model, int32_t layer,
                                const ropekit_attention** attention, ropekit_error* error);

enum { ROPEKIT_NO_ATTENTION, ROPEKIT_FULL, ROPEKIT_SLIDING, ROPEKIT_LATENT };
enum { ROPEKIT_RMS_NORM = 1, ROPEKIT_LAYER_NORM };
enum { ROPEKIT_NO_WEIGHTS, ROPEKIT_SHARED_WEIGHTS, ROPEKIT_WEIGHTS_PER_HEAD };

/* A Norm. Its `kind` is 0 if there is none. */
typedef struct ropekit_norm {
  int32_t kind, weights;
  int32_t plus_one, has_bias, whole_projection, after_rotation;
  double epsilon;
} ropekit_norm;

/* The fields of an Attention. */
typedef struct ropekit_attention_fields {
  size_t size;
  int32_t kind, query_heads, key_heads, head_dim;
  int64_t window;
  int32_t is_chunked, key_layers_back;
  double clip;
  ropekit_norm query_norm, key_norm;
  double query_scale_beta;
  int64_t query_scale_period, query_scale_offset;
  double softmax_scale; /* the plan's softmax_multiplier is in it */
  double softcap;
} ropekit_attention_fields;

/* Set `fields->size` first. */
int32_t ropekit_read_attention(const ropekit_attention* attention, ropekit_attention_fields* fields,
                               ropekit_error* error);

/* An attention of your own, or an edited one, which is yours to free. It takes any layer's plan,
 * and the call that uses it checks its fields. */
int32_t ropekit_make_attention(const ropekit_attention_fields* fields,
                               ropekit_attention** attention, ropekit_error* error);

/* Null is allowed. */
void ropekit_free_attention(ropekit_attention* attention);

/* ---- The whole call. ---- */

enum { ROPEKIT_COS_THEN_SIN, ROPEKIT_SEPARATE, ROPEKIT_HALVES_TWICE, ROPEKIT_VALUES_TWICE };

/* A Table. The layouts are vLLM's, ONNX's, transformers' and Cohere's. */
typedef struct ropekit_table {
  size_t size;
  int32_t layout, dtype;
  int64_t rows;
  void *cos, *sin; /* `sin` is null for ROPEKIT_COS_THEN_SIN */
  int64_t count;   /* of elements in each */
} ropekit_table;

/* A Rotation: the cos and sin of one step, for all layers that share a plan. */
typedef struct ropekit_rotation {
  size_t size;
  int64_t batch, tokens;
  float* storage;
  int64_t count;            /* at least batch x tokens x rotation_floats_per_token */
  const ropekit_plan* plan; /* ropekit_make_rotation sets it, in part 0 */
  int64_t made_for;         /* likewise, to batch x tokens, which a call with slots must keep */
} ropekit_rotation;

/* What `list` and `start` mean in ropekit_angles. */
enum {
  ROPEKIT_IDS,         /* `axis_count` rows of ids; if empty, token t is at start + t */
  ROPEKIT_OFFSETS,     /* the first position of each sequence */
  ROPEKIT_LEFT_PADDED, /* the padding of each sequence; `start` is the first column */
  ROPEKIT_PACKED,      /* cumulative lengths, and optionally `starts`; padding may follow */
  ROPEKIT_SHIFT        /* moves rotated keys by a delta each, or if empty all by `start` */
};

/* Where cos and sin come from: a plan and positions, or else `rotation` alone. */
typedef struct ropekit_angles {
  size_t size;
  const ropekit_plan* plan;
  int32_t form;
  int64_t start;
  ropekit_array list, starts; /* I32 or I64; ids may also be F32 or F64 */
  int32_t axis_count;
  int64_t first_column, columns; /* a chunk of the rows of whole ids; 0 columns means the rest */
  ropekit_array plan_indices;    /* into a ROPEKIT_PLAN_LIST, for each sequence or token */
  const ropekit_table* table;    /* read at the positions, in place of computing */
  const ropekit_rotation* rotation;
} ropekit_angles;

enum { ROPEKIT_AS_PLANNED, ROPEKIT_WINDOWED, ROPEKIT_UNROTATED };
enum { ROPEKIT_NO_NORM, ROPEKIT_HEAD_NORM, ROPEKIT_PROJECTION_NORM };

/* One tensor of a call, and what is done with it. */
typedef struct ropekit_tensor {
  size_t size;
  ropekit_view in;
  ropekit_view out;    /* in place if its dtype is 0, or if it equals `in` */
  ropekit_array slots; /* with a dtype, makes `out` a cache: [pages, page size, heads, head_dim] */
  /* ROPEKIT_AS_PLANNED, ROPEKIT_UNROTATED, or ROPEKIT_WINDOWED with its offset. */
  int32_t turning, rotary_offset;
  int32_t norm, norm_plus_one; /* an RMSNorm before the rotation */
  float norm_epsilon;
  ropekit_array norm_weight; /* may be empty */
  ropekit_array scales;      /* of an F8_E4M3 output: F32, one or one for each head */
  ropekit_view int8_scales;  /* of an I8 output: written, as F32 with a head_dim of 1 */
  /* In place of `norm`: the tensor is the Q or the K of this layer, as in as_query and as_key.
   * `norm_weight` then holds the checkpoint's weights, if the layer has any. */
  const ropekit_attention *query_of, *key_of;
  /* Padding is not written to the cache: a token whose slot is negative, or that lies past the end
   * of `slots` or of ROPEKIT_PACKED lengths. With `has_reserved_slot` set to 1, so is each token
   * whose slot is `reserved_slot`, as SGLang's 0. */
  int64_t has_reserved_slot, reserved_slot;
} ropekit_tensor;

/* Normalises, rotates and writes 1 to 4 tensors. These three do part `part` of `parts`, as
 * ropekit_apply does, and allocate nothing. */
int32_t ropekit_run(const ropekit_angles* angles, const ropekit_tensor* tensors, int32_t count,
                    int32_t part, int32_t parts, ropekit_error* error);
/* The plan of `angles` must outlive the rotation. */
int32_t ropekit_make_rotation(const ropekit_angles* angles, ropekit_rotation* rotation,
                              int32_t part, int32_t parts, ropekit_error* error);
/* Row r gets the r-th position of `angles`. */
int32_t ropekit_fill_table(const ropekit_angles* angles, const ropekit_table* table, int32_t part,
                           int32_t parts, ropekit_error* error);

/* Reads and checks the arguments of ropekit_run once, for a call that is yours to free. It copies
 * the structs and a single plan. It borrows a ROPEKIT_PLAN_LIST and all memory that the structs
 * point to, whose values may change between runs: give positions as a list, or as a rotation that
 * you make again with the same plan and shape. */
int32_t ropekit_prepare(const ropekit_angles* angles, const ropekit_tensor* tensors, int32_t count,
                        ropekit_call** call, ropekit_error* error);
/* Checks the positions, slots and scales again, and does part `part` of `parts`. Any thread may,
 * any number of times. It allocates nothing. */
int32_t ropekit_run_prepared(const ropekit_call* call, int32_t part, int32_t parts,
                             ropekit_error* error);
/* Null is allowed. */
void ropekit_free_call(ropekit_call* call);

/* ---- Multimodal positions. Their lists go to `count` values of I32, I64, F32 or F64. ---- */

/* A Prompt. Grids are flat: frames, height and width for each. */
typedef struct ropekit_prompt {
  size_t size;
  const ropekit_model* model; /* gives the rules */
  /* Members of MultimodalRules by name, laid over those; a model from GGUF has none of its own.
   * "video_time" counts from 1, in the order of VideoTime. */
  const ropekit_key* rules;
  int32_t rule_count;
  ropekit_array input_ids, attention_mask, image_grid_thw, video_grid_thw;
  ropekit_array second_per_grid_ts, audio_seqlens;
} ropekit_prompt;

/* Writes [3, tokens] positions. Qwen3-Omni's are fractional, and need F32 or F64. `delta` may be
 * null. It is transformers' rope_deltas, which counts from the tokens that are not padding, so take
 * the positions of generated tokens from the next function. */
int32_t ropekit_prompt_positions(const ropekit_prompt* prompt, void* positions, int64_t count,
                                 int32_t dtype, double* delta, ropekit_error* error);

/* The position, on all axes, of a generated token that follows the prompt and `generated` others,
 * however the prompt was padded. Positions count up by one, so one call with 0 is enough. */
int32_t ropekit_decode_position(const ropekit_prompt* prompt, int64_t generated, double* position,
                                ropekit_error* error);

enum { ROPEKIT_IMAGE = 1, ROPEKIT_VIDEO, ROPEKIT_AUDIO };

/* Writes the indices into `input_ids` of the tokens that stand for one medium's features, in
 * order, and their number. It is an error if there are more than `room`. Room for all of
 * `input_ids` is always enough. */
int32_t ropekit_media_tokens(const ropekit_prompt* prompt, int32_t medium, int32_t* indices,
                             int64_t room, int64_t* count, ropekit_error* error);

/* With a positive `merge_size`, patch_positions of the flat grids in `sizes`. With 0,
 * grid_positions of `sizes`, which holds a size and a first position for each axis. */
int32_t ropekit_grid_positions(const ropekit_array* sizes, int32_t merge_size, void* positions,
                               int64_t count, int32_t dtype, ropekit_error* error);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
