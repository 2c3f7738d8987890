// ropekit in place of ggml's rope op, on ggml's CPU backend. For C++17; link ropekit::c.
//
// The adapter replaces nodes that ggml's own functions have built. So it needs no second list of
// arguments, and ggml_rope_set_offset and the in-place forms keep working. The price is that it
// reads op_params, whose layout is private to ggml. It therefore builds a node from what it read,
// and refuses to go on unless that has the same op_params.
#pragma once

#include <ggml.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ropekit/interop/c_api.h"

namespace ropekit {

/// What a rope node is for. ggml builds both kinds alike, so the caller must say.
enum class GgmlUse {
  rotate,  ///< Rotates Q or K to the node's positions, as ggml's op does.
  shift    ///< Moves rotated keys by one delta a token, and applies no gain again.
};

namespace detail::ggml_adapter {

using OpParams = std::array<std::int32_t, GGML_MAX_OP_PARAMS / sizeof(std::int32_t)>;
using OwnedContext = std::unique_ptr<ggml_context, decltype(&ggml_free)>;
using OwnedPlan = std::unique_ptr<ropekit_plan, decltype(&ropekit_free_plan)>;

inline ropekit_error error_at(const ggml_tensor& node, std::int32_t code, const char* message) {
  ropekit_error error{code, {}};
  std::snprintf(error.message, sizeof error.message, "node '%.64s': %.430s", node.name, message);
  return error;
}

inline bool is_rope(const ggml_tensor& node) {
  return node.op == GGML_OP_ROPE || node.op == GGML_OP_ROPE_BACK;
}

inline OpParams op_params_of(const ggml_tensor& node) {
  OpParams words;
  std::memcpy(words.data(), node.op_params, sizeof words);
  return words;
}

// This is a guess at ggml's layout, until `builds_node` has confirmed it.
inline ropekit_ggml_rope read_op(const ggml_tensor& node) {
  static_assert(sizeof node.op_params >= 16 * sizeof(std::int32_t), "this ggml is too old");
  ropekit_ggml_rope op{};
  op.size = sizeof op;
  op.head_dim = static_cast<std::int32_t>(std::min<std::int64_t>(node.ne[0], INT32_MAX));
  op.backward = node.op == GGML_OP_ROPE_BACK ? 1 : 0;
  const std::int32_t* word = node.op_params + 1;
  const auto read = [&](auto&... field) { (std::memcpy(&field, word++, sizeof field), ...); };
  read(op.n_dims, op.mode, op.no_truncate, op.n_ctx_orig, op.freq_base, op.freq_scale,
       op.ext_factor, op.attn_factor, op.beta_fast, op.beta_slow, op.sections[0], op.sections[1],
       op.sections[2], op.sections[3], op.n_offs);
  return op;
}

// An older ggml lacks these setters, and gets the overloads that do nothing.
template <class Node>
auto set_offset(Node* node, int n_offs) -> decltype(ggml_rope_set_offset(node, n_offs)) {
  return ggml_rope_set_offset(node, n_offs);
}
template <class Node>
auto set_truncate(Node* node, bool truncate) -> decltype(ggml_rope_set_truncate(node, truncate)) {
  return ggml_rope_set_truncate(node, truncate);
}
inline void set_offset(const void*, int) {}
inline void set_truncate(const void*, bool) {}

// Whether ggml makes this node of `op`. ggml asserts on bad parameters, so they must have a plan.
inline bool builds_node(ggml_context* scratch, ropekit_ggml_rope op, const ggml_tensor& node) {
  ggml_tensor* const x = ggml_new_tensor_3d(scratch, GGML_TYPE_F32, op.head_dim, 1, 0);
  ggml_tensor* const positions = ggml_new_tensor_1d(scratch, GGML_TYPE_I32, 0);
  ggml_tensor* const built = (op.backward != 0 ? ggml_rope_multi_back : ggml_rope_multi)(
      scratch, x, positions, nullptr, op.n_dims, op.sections, op.mode, op.n_ctx_orig, op.freq_base,
      op.freq_scale, op.ext_factor, op.attn_factor, op.beta_fast, op.beta_slow);
  if (op.n_offs != 0) set_offset(built, op.n_offs);
  if (op.no_truncate != 0) set_truncate(built, false);
  return op_params_of(*built) == op_params_of(node);
}

inline std::int32_t dtype_of(const ggml_tensor& x) {
  if (x.type == GGML_TYPE_F32) return ROPEKIT_F32;
  if (x.type == GGML_TYPE_F16) return ROPEKIT_F16;
  return x.type == GGML_TYPE_BF16 ? ROPEKIT_BF16 : 0;
}

inline ropekit_view view_of(const ggml_tensor& x) {
  const std::size_t size = x.type == GGML_TYPE_F32 ? 4 : 2;
  const auto stride = [&](int i) { return static_cast<std::int64_t>(x.nb[i] / size); };
  return {x.data, dtype_of(x), x.ne[3], x.ne[2], x.ne[1], x.ne[0], stride(3), stride(2), stride(1)};
}

// The C library would take a stride of 0 for that of dense memory.
inline bool has_usable_strides(const ggml_tensor& x) {
  const std::size_t size = ggml_type_size(x.type);
  const auto fits = [&](int i) { return x.ne[i] == 1 || (x.nb[i] != 0 && x.nb[i] % size == 0); };
  return ggml_is_empty(&x) || (x.nb[0] == size && fits(1) && fits(2) && fits(3));
}

// The plans of one set of parameters. The nodes that have those parameters point to it.
class Plans {
 public:
  explicit Plans(const ropekit_ggml_rope& op) : op_(op) {}

  int pairs() const { return op_.mode == GGML_ROPE_TYPE_VISION ? op_.n_dims : op_.n_dims / 2; }
  int planes() const { return (op_.mode & GGML_ROPE_TYPE_MROPE) != 0 ? 4 : 1; }

  std::size_t count() const {
    const std::shared_lock lock(mutex_);
    return by_factors_.size();
  }

  // Returns null on an error. An address says nothing of the factors, so their bytes are the key.
  const ropekit_plan* get(const ggml_tensor* factors, ropekit_error& error) {
    ropekit_array values{};
    if (factors != nullptr) values = {factors->data, pairs(), ROPEKIT_F32};
    const std::string_view key(static_cast<const char*>(values.data),
                               static_cast<std::size_t>(values.count) * sizeof(float));
    {
      const std::shared_lock lock(mutex_);
      if (const auto at = by_factors_.find(key); at != by_factors_.end()) return at->second.get();
    }
    ropekit_ggml_rope op = op_;
    op.freq_factors = values;
    ropekit_plan* made = nullptr;
    if (ropekit_ggml_plan(&op, &made, &error) != ROPEKIT_OK) return nullptr;
    OwnedPlan plan(made, ropekit_free_plan);
    const std::lock_guard lock(mutex_);
    return by_factors_.emplace(key, std::move(plan)).first->second.get();
  }

 private:
  ropekit_ggml_rope op_;
  mutable std::shared_mutex mutex_;
  std::map<std::string, OwnedPlan, std::less<>> by_factors_;
};

// A custom op cannot report an error, so it aborts, as ggml's own ops do. ggml never runs an empty
// node, whose batch of 0 the C library would take for 1.
template <std::int32_t Form>
void compute(ggml_tensor* node, int thread, int threads, void* userdata) {
  Plans& plans = *static_cast<Plans*>(userdata);
  ropekit_error error;
  ropekit_angles angles{};
  angles.size = sizeof angles;
  angles.plan = plans.get(node->src[2], error);
  angles.form = Form;
  angles.list = {node->src[1]->data, node->src[1]->ne[0], ROPEKIT_I32};
  angles.axis_count = plans.planes();
  ropekit_tensor tensor{};
  tensor.size = sizeof tensor;
  tensor.in = view_of(*node->src[0]);
  tensor.out = view_of(*node);  // It may be the same view, even if the node was not built in place.
  if (angles.plan == nullptr || ropekit_run(&angles, &tensor, 1, thread, threads, &error) != 0) {
    GGML_ABORT("ropekit: %s", error_at(*node, error.code, error.message).message);
  }
}

// What takes the place of the rope nodes that have one set of parameters.
struct Replacement {
  std::unique_ptr<Plans> plans;
  OpParams rotate, shift;  // These are the op_params of the two custom ops.
};

inline ropekit_error make_replacement(const ggml_tensor& node, Replacement& made) {
  const ropekit_ggml_rope op = read_op(node);
  made.plans = std::make_unique<Plans>(op);
  ropekit_error error{};
  if (made.plans->get(nullptr, error) == nullptr) return error_at(node, error.code, error.message);
  const OwnedContext scratch(ggml_init({8 * ggml_tensor_overhead(), nullptr, true}), ggml_free);
  if (!builds_node(scratch.get(), op, node)) {
    return error_at(node, ROPEKIT_UNSUPPORTED, "its op_params have a layout that is not known");
  }
  const auto custom = [&](ggml_custom_op_t function) {
    return op_params_of(*ggml_custom_4d(scratch.get(), GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0,
                                        function, GGML_N_TASKS_MAX, made.plans.get()));
  };
  made.rotate = custom(compute<ROPEKIT_IDS>);
  made.shift = custom(compute<ROPEKIT_SHIFT>);
  return {};
}

// Returns what is wrong with the node's tensors, or null.
inline const char* fault_of_tensors(const ggml_tensor& node, const Plans& plans, GgmlUse use) {
  if (dtype_of(node) == 0) return "its type must be F32, F16 or BF16; cast a quantised one first";
  if (!has_usable_strides(*node.src[0])) {
    return "a head must be contiguous, and other strides positive multiples of the type's size";
  }
  if (node.src[2] != nullptr && node.src[2]->ne[0] < plans.pairs()) {
    return "freq_factors needs one value for each pair, which in VISION mode is n_dims values";
  }
  if (std::any_of(node.src + 3, std::end(node.src), [](auto* src) { return src != nullptr; })) {
    return "it has an input beyond the tensor, the positions and freq_factors";
  }
  if (use == GgmlUse::shift && plans.planes() != 1) {
    return "a shift takes one delta a token; for MROPE and IMROPE keys, build it in NEOX mode";
  }
  return nullptr;
}

}  // namespace detail::ggml_adapter

/// Turns ggml's rope nodes into custom ops that run ropekit, and owns their plans. It must outlive
/// the graphs, and is safe to use from several threads.
///
/// It keeps one plan for each distinct set of parameters, and one more for each distinct list of
/// freq_factors under them. It keeps nothing for a node or a graph. The factors are read at each
/// run, so one that is not positive and finite is found only then, and aborts with a message.
class GgmlAdapter {
 public:
  /// Replaces every rope node of a finished graph, forward or backward, in place or not. Call it
  /// before a scheduler gets the graph, and after ggml_build_backward_expand.
  /// The result's `code` is ROPEKIT_OK, or else no node has changed. Errors: parameters that
  /// ropekit_ggml_plan refuses; a type other than F32, F16 and BF16; a stride of 0; too few
  /// freq_factors; a shift in a mode with sections; op_params in an unknown layout.
  [[nodiscard]] ropekit_error replace(ggml_cgraph* graph, GgmlUse use) {
    std::vector<ggml_tensor*> nodes;
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
      ggml_tensor* const node = ggml_graph_node(graph, i);
      if (detail::ggml_adapter::is_rope(*node)) nodes.push_back(node);
    }
    return replace_all(nodes, use);
  }

  /// Replaces one rope node, once its offset is set. Any other node is an error.
  [[nodiscard]] ropekit_error replace(ggml_tensor* node, GgmlUse use) {
    if (detail::ggml_adapter::is_rope(*node)) return replace_all({node}, use);
    return detail::ggml_adapter::error_at(*node, ROPEKIT_INVALID_ARGUMENT,
                                          "it is not a rope node, or was replaced already");
  }

  /// The number of plans that it holds.
  std::size_t plan_count() const {
    const std::lock_guard lock(mutex_);
    std::size_t count = 0;
    for (const auto& entry : replacements_) count += entry.second.plans->count();
    return count;
  }

 private:
  using Key = std::tuple<ggml_op, std::int64_t, detail::ggml_adapter::OpParams>;

  ropekit_error replace_all(const std::vector<ggml_tensor*>& nodes, GgmlUse use) {
    namespace adapter = detail::ggml_adapter;
    const std::lock_guard lock(mutex_);
    std::vector<const adapter::OpParams*> customs;
    for (const ggml_tensor* node : nodes) {
      const Key key{node->op, node->ne[0], adapter::op_params_of(*node)};
      auto at = replacements_.find(key);
      if (at == replacements_.end()) {
        adapter::Replacement made{};
        const ropekit_error error = adapter::make_replacement(*node, made);
        if (error.code != ROPEKIT_OK) return error;
        at = replacements_.emplace(key, std::move(made)).first;
      }
      if (const char* fault = adapter::fault_of_tensors(*node, *at->second.plans, use)) {
        return adapter::error_at(*node, ROPEKIT_INVALID_ARGUMENT, fault);
      }
      customs.push_back(use == GgmlUse::shift ? &at->second.shift : &at->second.rotate);
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      nodes[i]->op = GGML_OP_CUSTOM;
      std::memcpy(nodes[i]->op_params, customs[i]->data(), sizeof nodes[i]->op_params);
    }
    return {};
  }

  mutable std::mutex mutex_;
  std::map<Key, detail::ggml_adapter::Replacement> replacements_;
};

}  // namespace ropekit
