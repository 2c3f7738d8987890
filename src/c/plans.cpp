// The C interface: models and plans.
#include <algorithm>
#include <cstddef>
#include <memory>

#include "arguments.hpp"
#include "ropekit/plan/transition.hpp"
#include "ropekit/read/ggml_op.hpp"
#include "ropekit/read/named_scheme.hpp"
#include "ropekit/readers.hpp"

namespace ropekit::c {
namespace {

static_assert(static_cast<int>(Pairing::adjacent) == ROPEKIT_ADJACENT);
static_assert(static_cast<int>(Numerics::transformers) == ROPEKIT_TRANSFORMERS);
static_assert(vision_layer == ROPEKIT_VISION_TOWER && indexer_layer == ROPEKIT_INDEXER);
static_assert(mtp_layer(1) == ROPEKIT_FIRST_MTP_LAYER - 1);

Status check_key(const ropekit_key& key) {
  ROPEKIT_TRY(check_given("the name of a key", key.name));
  const int forms =
      int{key.text != nullptr} + int{is_set(key.values)} + int{!detail::is_zero(key.number)};
  if (forms <= 1) return {};
  return argument_error("{} has more than one of text, values and number",
                        detail::printable(key.name).c_str());
}

Status read_scheme(const char* name, const ropekit_key* keys, int32_t count, Scaling& scaling) {
  std::map<std::string, std::vector<double>> given;
  const auto read_key = [&](const ropekit_key& key) -> Status {
    ROPEKIT_TRY(check_key(key));
    const auto values = numbers_of(key.name, key.values);
    ROPEKIT_TRY(values);
    if (key.text == nullptr &&
        given.emplace(key.name, values->empty() ? std::vector{key.number} : *values).second) {
      return {};
    }
    return argument_error("{} must be given once, as numbers", detail::printable(key.name).c_str());
  };
  ROPEKIT_TRY(for_each_struct("scheme_keys", keys, count, read_key));
  const Result<Scaling> made = make_scaling(name != nullptr ? name : "default", std::move(given));
  ROPEKIT_TRY(made);
  scaling = *made;
  return {};
}

Status read_gguf_key(const ropekit_key& key, GgufMetadata& metadata) {
  ROPEKIT_TRY(check_key(key));
  const auto values = numbers_of(key.name, key.values);
  ROPEKIT_TRY(values);
  if (metadata.strings.contains(key.name) || metadata.numbers.contains(key.name) ||
      metadata.arrays.contains(key.name) || metadata.tensors.contains(key.name)) {
    return argument_error("{} is given twice", detail::printable(key.name).c_str());
  }
  const std::string_view name = key.name;
  if (key.text != nullptr) {
    metadata.strings[key.name] = key.text;
  } else if (name.ends_with(".weight") && !name.starts_with("rope_")) {
    metadata.tensor_names.insert(key.name);
  } else if (values->empty()) {
    metadata.numbers[key.name] = key.number;
  } else if (name.starts_with("rope_")) {
    std::vector<float>& tensor = metadata.tensors[key.name] = {};
    for (const double value : *values) tensor.push_back(static_cast<float>(value));
  } else {
    metadata.arrays[key.name] = *values;
  }
  return {};
}

Status read_options(const ropekit_source& source, LoadOptions& options) {
  ROPEKIT_TRY(check_enum("numerics", source.numerics, ROPEKIT_EXACT, ROPEKIT_TRANSFORMERS));
  ROPEKIT_TRY(check_enum("pairing", source.pairing, 0, ROPEKIT_ADJACENT));
  options.policy = source.lenient != 0 ? Policy::lenient : Policy::strict;
  options.numerics = static_cast<Numerics>(source.numerics);
  options.sequence_length = source.sequence_length;
  if (source.pairing != 0) options.pairing = static_cast<Pairing>(source.pairing);
  if (!detail::is_zero(source.theta)) options.theta = source.theta;
  if (source.on_warning != nullptr) {
    options.repeat_warnings = true;
    options.on_warning = [&source](std::string_view warning) {
      source.on_warning(std::string(warning).c_str(), source.context);
    };
  }
  ROPEKIT_TRY(refuse_unused(source.context != nullptr && source.on_warning == nullptr, "context",
                            "on_warning is not"));
  if (source.like != nullptr) options.like = source.like;
  ROPEKIT_TRY(
      check_array("ignore", {static_cast<const void*>(source.ignore), source.ignore_count, 0}));
  for (int32_t i = 0; i < source.ignore_count; ++i) {
    ROPEKIT_TRY(check_given("a key of ignore", source.ignore[i]));
    options.ignore.emplace_back(source.ignore[i]);
  }
  if (source.scheme == nullptr && source.scheme_keys == nullptr && source.scheme_key_count == 0) {
    return {};
  }
  options.scaling = Scaling{};
  return read_scheme(source.scheme, source.scheme_keys, source.scheme_key_count, *options.scaling);
}

Result<Model> read_source(const ropekit_source& source) {
  const auto options = std::make_unique<LoadOptions>();
  ROPEKIT_TRY(read_options(source, *options));
  if (int{source.path != nullptr} + int{source.json != nullptr} +
          int{source.gguf_keys != nullptr} !=
      1) {
    return argument_error("exactly one of path, json and gguf_keys must be set");
  }
  ROPEKIT_TRY(refuse_unused(source.gguf_key_count != 0 && source.gguf_keys == nullptr,
                            "gguf_key_count", "gguf_keys is not"));
  if (source.path != nullptr) {
    ROPEKIT_TRY(refuse_unused(source.label != nullptr, "label", "a file is named by its path"));
    const std::u8string path(source.path, source.path + std::strlen(source.path));
    return readers::load_model(path, *options);
  }
  const char* const label = source.label != nullptr ? source.label : "model";
  if (source.json != nullptr) return readers::parse_config(source.json, label, *options);
  GgufMetadata metadata;
  ROPEKIT_TRY(
      for_each_struct("gguf_keys", source.gguf_keys, source.gguf_key_count,
                      [&](const ropekit_key& key) { return read_gguf_key(key, metadata); }));
  return readers::parse_gguf(metadata, label, *options);
}

Status read_pair_values(const char* name, const ropekit_array& array, PairValues& list) {
  const auto values = numbers_of(name, array);
  ROPEKIT_TRY(values);
  for (const double value : *values) list.push_back(value);
  return {};
}

Status read_axes(const ropekit_spec& given, AxisLayout& axes) {
  ROPEKIT_TRY(check_enum("axes", given.axes, ROPEKIT_ONE_AXIS, ROPEKIT_AXIS_BLOCKS));
  const auto [a, b, c, d] = given.sections;
  if (given.axes == ROPEKIT_SECTIONED) axes = Sectioned{a, b, c};
  if (given.axes == ROPEKIT_INTERLEAVED) axes = Interleaved{a, b, c};
  if (given.axes == ROPEKIT_AXIAL) axes = Axial{};
  if (given.axes == ROPEKIT_AXIS_BLOCKS) axes = AxisBlocks{{a, b, c, d}};
  const bool has_three = given.axes == ROPEKIT_SECTIONED || given.axes == ROPEKIT_INTERLEAVED;
  const bool has_unread = given.axes != ROPEKIT_AXIS_BLOCKS && (has_three ? d : a | b | c | d) != 0;
  ROPEKIT_TRY(refuse_unused(has_unread, "a section", "these axes do not read it"));
  if (given.axes != ROPEKIT_LISTED_AXES) {
    return refuse_unused(given.axis_count != 0 || is_set(given.axis) || is_set(given.frequency),
                         "axis_count, axis or frequency", "axes is not ROPEKIT_LISTED_AXES");
  }
  const auto listed = std::make_unique<ListedAxes>();
  listed->count = given.axis_count;
  ROPEKIT_TRY(read_pair_values("axis", given.axis, listed->axis));
  ROPEKIT_TRY(read_pair_values("frequency", given.frequency, listed->frequency));
  axes = *listed;
  return {};
}

Recipe recipe_of(const Spec* spec) {
  if (spec == nullptr) return {};
  return {detail::scheme_name(spec->scaling), spec->theta};
}

Status hand_over(std::vector<Plan> plans, const Recipe& recipe, ropekit_plan** out) {
  ROPEKIT_TRY(check_given("plan", out));
  *out = new ropekit_plan{
      .plans = plans.data(), .count = plans.size(), .owned = std::move(plans), .recipe = recipe};
  return {};
}

Status hand_over(const Result<Plan>& plan, const Recipe& recipe, ropekit_plan** out) {
  ROPEKIT_TRY(plan);
  return hand_over(std::vector<Plan>(1, *plan), recipe, out);
}

Status make_from(const ropekit_spec* given, ropekit_plan** out) {
  ROPEKIT_TRY(check_struct("spec", given));
  const auto spec = std::make_unique<Spec>();
  spec->head_dim = given->head_dim;
  spec->theta = given->theta;
  spec->pairing = static_cast<Pairing>(given->pairing);
  spec->rotary_dim = given->rotary_dim;
  spec->rotary_offset = given->rotary_offset;
  spec->numerics = static_cast<Numerics>(given->numerics);
  spec->reversed = given->reversed != 0;
  if (!detail::is_zero(given->softmax_multiplier)) {
    spec->softmax_multiplier = given->softmax_multiplier;
  }
  if (!detail::is_zero(given->gain)) spec->gain = given->gain;
  ROPEKIT_TRY(
      read_scheme(given->scheme, given->scheme_keys, given->scheme_key_count, spec->scaling));
  ROPEKIT_TRY(read_axes(*given, spec->axes));
  ROPEKIT_TRY(read_pair_values("divisors", given->divisors, spec->divisors));
  return hand_over(make_plan(*spec, given->sequence_length), recipe_of(spec.get()), out);
}

Status make_from(const ropekit_ggml_rope* op, ropekit_plan** out) {
  ROPEKIT_TRY(check_struct("op", op));
  const auto numbers = numbers_of("freq_factors", op->freq_factors);
  ROPEKIT_TRY(numbers);
  std::vector<float> factors;
  for (const double factor : *numbers) factors.push_back(static_cast<float>(factor));
  const auto [a, b, c, d] = op->sections;
  const GgmlRope rope{op->head_dim,  op->n_dims,           op->mode,         op->n_ctx_orig,
                      op->freq_base, op->freq_scale,       op->ext_factor,   op->attn_factor,
                      op->beta_fast, op->beta_slow,        {a, b, c, d},     factors,
                      op->n_offs,    op->no_truncate == 0, op->backward != 0};
  const Result<Spec> spec = detail::ggml::checked_spec_of(rope);
  ROPEKIT_TRY(spec);
  return hand_over(make_plan(*spec), recipe_of(&*spec), out);
}

}  // namespace
}  // namespace ropekit::c

using namespace ropekit;
using namespace ropekit::c;

int32_t ropekit_load(const ropekit_source* source, ropekit_model** model, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ropekit_source whole{};
    ROPEKIT_TRY(copy_struct("source", source, offsetof(ropekit_source, like), whole));
    ROPEKIT_TRY(check_given("model", model));
    const Result<Model> loaded = read_source(whole);
    ROPEKIT_TRY(loaded);
    auto handle = std::make_unique<ropekit_model>();
    handle->model = *loaded;
    const auto add_plan = [&](int layer) {
      const Plan* const plan = &*handle->model.layer(layer);
      handle->plans.try_emplace(
          plan, ropekit_plan{.plans = plan, .recipe = recipe_of(handle->model.spec(layer))});
    };
    for (const int layer : loaded->other_layers()) add_plan(layer);
    for (int layer = 0; layer < loaded->layer_count(); ++layer) {
      add_plan(layer);
      if (loaded->attentions) handle->attentions.push_back({*loaded->attention(layer)});
    }
    *model = handle.release();
    return {};
  });
}

int32_t ropekit_load_config(const char* path, int64_t length, ropekit_model** model,
                            ropekit_error* error) {
  if (path == nullptr) return guarded(error, [&] { return check_given("path", path); });
  ropekit_source source{};
  source.size = sizeof source;
  source.path = path;
  source.sequence_length = length;
  return ropekit_load(&source, model, error);
}

void ropekit_free_model(ropekit_model* model) { delete model; }

int32_t ropekit_layer_count(const ropekit_model* model) {
  return model == nullptr ? 0 : model->model.layer_count();
}

const char* ropekit_warning(const ropekit_model* model, int32_t index) {
  const auto at = static_cast<std::size_t>(index);
  if (model == nullptr || at >= model->model.warnings.size()) return nullptr;
  return model->model.warnings[at].c_str();
}

int32_t ropekit_layer_plan(const ropekit_model* model, int32_t layer, const ropekit_plan** plan,
                           ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("model", model));
    ROPEKIT_TRY(check_given("plan", plan));
    ROPEKIT_TRY(model->model.layer(layer));
    *plan = &model->plans.at(&*model->model.layer(layer));
    return {};
  });
}

int32_t ropekit_make_plan(const ropekit_spec* spec, ropekit_plan** plan, ropekit_error* error) {
  return guarded(error, [&] { return make_from(spec, plan); });
}

int32_t ropekit_ggml_plan(const ropekit_ggml_rope* op, ropekit_plan** plan, ropekit_error* error) {
  return guarded(error, [&] { return make_from(op, plan); });
}

int32_t ropekit_model_plan(const ropekit_model* model, int32_t layer, int64_t length,
                           ropekit_plan** plan, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("model", model));
    return hand_over(model->model.plan(layer, length), recipe_of(model->model.spec(layer)), plan);
  });
}

int32_t ropekit_derive_plan(int32_t how, const ropekit_plan* const* from, int32_t count,
                            ropekit_plan** plan, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_enum("how", how, ROPEKIT_INVERSE, ROPEKIT_PLAN_LIST));
    ROPEKIT_TRY(check_given("from", from));
    const int32_t least = how == ROPEKIT_TRANSITION ? 2 : 1;
    ROPEKIT_TRY(check_enum("count", count, least, how == ROPEKIT_PLAN_LIST ? INT32_MAX : least));
    std::vector<Plan> plans;
    for (int32_t i = 0; i < count; ++i) {
      ROPEKIT_TRY(one_plan(from[i]));
      plans.push_back(*from[i]->plans);
    }
    if (how == ROPEKIT_INVERSE) return hand_over(inverse(plans[0]), {}, plan);
    if (how == ROPEKIT_TRANSITION) return hand_over(transition(plans[0], plans[1]), {}, plan);
    if (how == ROPEKIT_PINNED) plans[0] = pinned(plans[0]);
    return hand_over(std::move(plans), from[0]->recipe, plan);
  });
}

void ropekit_free_plan(ropekit_plan* plan) {
  if (plan != nullptr && !plan->owned.empty()) delete plan;
}
