// One layer's plans, and the Call that runs it on the CPU.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <memory>
#include <span>

#include "arrays.hpp"
#include "bindings.hpp"
#include "positions.hpp"
#include "ropekit/interop/mlx.hpp"
#include "run.hpp"
#include "state.hpp"

namespace ropekit::python {
namespace {

// As in ropekit/_call.py.
enum class Role { rotated, query, key, unrotated };

// One tensor of a call. It keeps the arrays that `args` points into.
struct Tensor {
  Array in, out, weight;
  std::vector<std::int64_t> slots;
  detail::TensorArgs args;

  // These two return false if the dims of a head do not lie side by side.
  bool set_input(std::string_view order) {
    const std::optional<Layout> layout = layout_of(in, order);
    if (layout) args = {in.data(), *layout, type_of(in)};
    return layout.has_value();
  }

  bool set_output(std::string_view order) {
    const std::optional<Layout> layout = layout_of(out, order);
    if (!layout) return false;
    args.has_output = true;
    args.out = {.data = const_cast<void*>(out.data()), .layout = *layout};
    args.out_type = type_of(out);
    if (!args.has_slots) prefer_huge_pages(out.data(), out.nbytes());
    return true;
  }
};

// What the kernels need of a framework.
struct Host {
  nb::object export_array;
  Threads::ParallelFor pool;

  // None gives an invalid array. The result is false if DLPack cannot describe the array.
  bool read(nb::handle object, Array& array) const {
    return object.is_none() || nb::try_cast(export_array(object), array, false);
  }
};

// Whether ids have the shape [tokens], [1, tokens] or [batch, tokens].
bool is_one_row(const Array& ids, const Layout& layout) {
  const auto has = [&](std::size_t dim, std::int64_t size) { return ids.shape_ptr()[dim] == size; };
  if (ids.ndim() == 1) return has(0, layout.tokens);
  return ids.ndim() == 2 && has(1, layout.tokens) && (has(0, 1) || has(0, layout.batch));
}

class Layer {
 public:
  explicit Layer(const std::string& text) : state_(layer_from(text)), shortest_(make(0)) {}

  // A `length` of 0 means the layer's own.
  Plan plan(std::int64_t length) { return *plan_for(length != 0 ? length : state_.length); }

  // The layer that rotates the other way, with the same gain: what gradients pass through.
  std::string transposed() const {
    LayerState other = state_;
    if (other.spec) other.spec->reversed = !other.spec->reversed;
    return text_of(other);
  }

  // Returns false, with nothing written, if the strides of an array do not suit the kernels.
  bool apply(const Host& host, const nb::list& operands, std::string_view layout, nb::handle ids,
             int axes, std::int64_t first, nb::handle offsets, nb::handle cu_seqlens,
             std::int64_t length, int threads) {
    const std::size_t count = operands.size();
    if (count < 1 || count > max_tensors) throw Refusal("a call takes from 1 to 4 tensors");
    std::array<Tensor, max_tensors> tensors;
    for (std::size_t i = 0; i < count; ++i) {
      if (!read(host, nb::cast<nb::tuple>(operands[i]), layout, tensors[i])) return false;
    }
    std::array<Array, 3> lists;
    if (!host.read(ids, lists[0]) || !host.read(offsets, lists[1]) ||
        !host.read(cu_seqlens, lists[2])) {
      return false;
    }
    const OwnedPositions positions(lists[0], axes, first, lists[1], lists[2]);
    require(run({tensors.data(), count}, positions, length, {threads, host.pool}));
    return true;
  }

  // The short cut for the usual `rotate`, whose checks would take longer in Python than one token
  // takes to rotate. It refuses nothing. If it is unsure of a call, it writes nothing and returns
  // false. The outputs are new and like their inputs, and `first` counts if `ids` is None.
  bool try_rotate(const Host& host, nb::handle q, nb::handle q_out, nb::handle k, nb::handle k_out,
                  std::string_view layout, nb::handle ids, std::int64_t first, int threads) {
    std::array<Tensor, 2> tensors;
    if (!read_usual(host, q, q_out, layout, tensors[0]) ||
        !read_usual(host, k, k_out, layout, tensors[1])) {
      return false;
    }
    const Layout& shape = tensors[0].args.in_layout;
    if (state_.attention && shape.heads > state_.attention->query_heads) return false;
    Array list;
    if (!host.read(ids, list)) return false;
    if (list.is_valid() &&
        (list.dtype() != nb::dtype<std::int64_t>() || !is_one_row(list, shape))) {
      return false;
    }
    return bool{run(tensors, {list, 1, first, {}, {}}, 0, {threads, host.pool})};
  }

 private:
  Status run(std::span<const Tensor> tensors, const OwnedPositions& positions, std::int64_t length,
             Threads threads) {
    if (length == 0) length = state_.length;
    if (length == 0 && shortest_->max_length < max_sequence_length) {
      length = positions.length(tensors[0].args.in_layout.tokens);
    }
    const std::shared_ptr<const Plan> chosen = plan_for(length);
    const detail::AngleSource angles = detail::source_of(*chosen, positions.borrowed());
    detail::Call call(angles);
    for (const Tensor& tensor : tensors) call.add(tensor.args);
    const nb::gil_scoped_release released;
    return run_on_threads(call, threads);
  }

  std::shared_ptr<const Plan> make(std::int64_t length) const {
    return std::make_shared<const Plan>(state_.spec ? value_of(make_plan(*state_.spec, length))
                                                    : no_rope_of(state_.head_dim));
  }

  // Keeps the last plan, since every layer of a step asks for the same one. The GIL guards it.
  std::shared_ptr<const Plan> plan_for(std::int64_t length) {
    if (length <= shortest_->max_length) return shortest_;
    if (last_ == nullptr || length < last_length_ || length > last_->max_length) {
      last_ = make(length);
      last_length_ = length;
    }
    return last_;
  }

  // `operand` is an Operand of ropekit/_kernels.py.
  bool read(const Host& host, const nb::tuple& operand, std::string_view layout,
            Tensor& tensor) const {
    Array slots;
    if (!host.read(operand[1], tensor.in) || !host.read(operand[2], tensor.out) ||
        !host.read(operand[3], tensor.weight) || !host.read(operand[5], slots) ||
        (tensor.weight.is_valid() && !is_dense(tensor.weight)) || !tensor.set_input(layout)) {
      return false;
    }
    if (slots.is_valid()) {
      layout = nb::cast<std::string_view>(operand[4]);
      tensor.slots = integers_of(slots);
      tensor.slots.reserve(1);  // The kernels take a list without data for one that was never set.
      tensor.args.has_slots = true;
      tensor.args.slots = {tensor.slots, nb::cast<std::int64_t>(operand[6])};
    }
    set_role(static_cast<Role>(nb::cast<int>(operand[0])), tensor.weight, tensor.args);
    return !tensor.out.is_valid() || tensor.set_output(layout);
  }

  static bool read_usual(const Host& host, nb::handle in, nb::handle out, std::string_view layout,
                         Tensor& tensor) {
    return host.read(in, tensor.in) && is_input_type(tensor.in) &&
           tensor.in.ndim() == layout.size() && tensor.set_input(layout) &&
           host.read(out, tensor.out) && tensor.set_output(layout);
  }

  void set_role(Role role, const Array& weight, detail::TensorArgs& args) const {
    if (role == Role::unrotated) {
      args.rotary_dims = detail::RotaryDims::none;
      return;
    }
    // Heads of any other width are the rotated dims alone.
    if (args.in_layout.head_dim != state_.head_dim) {
      args.rotary_dims = detail::RotaryDims::from_offset;
    }
    if (role == Role::rotated) return;
    if (!state_.attention) throw Refusal(state_.attention_error);
    detail::StoredWeights weights;
    if (weight.is_valid()) {
      weights = {weight.data(), static_cast<std::int64_t>(weight.size()), type_of(weight)};
    }
    detail::set_layer(args, role == Role::query ? detail::Role::query : detail::Role::key,
                      *state_.attention, weights);
  }

  LayerState state_;
  std::shared_ptr<const Plan> shortest_, last_;
  std::int64_t last_length_ = 0;
};

// The getter of one of a plan's lists, with a value for each pair.
template <auto List>
auto pairs_of(const Plan& plan) {
  return std::vector(plan.*List, plan.*List + plan.rotary_dim / 2);
}

nb::tuple mlx_arguments(const Plan& plan, bool text_only, bool window_only) {
  const MlxRope rope = value_of(mlx_rope(plan, {text_only, window_only}));
  return nb::make_tuple(rope.dims, rope.traditional, rope.base, rope.scale, rope.freqs, rope.gain);
}

}  // namespace

void bind_layer(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def_ro("head_dim", &Plan::head_dim)
      .def_ro("rotary_offset", &Plan::rotary_offset)
      .def_ro("rotary_dim", &Plan::rotary_dim)
      .def_ro("axis_count", &Plan::axis_count)
      .def_ro("gain", &Plan::gain)
      .def_ro("softmax_multiplier", &Plan::softmax_multiplier)
      .def_ro("max_length", &Plan::max_length)
      .def_prop_ro("pairing", [](const Plan& plan) { return detail::name_of(plan.pairing); })
      .def_prop_ro("is_exact", [](const Plan& plan) { return plan.numerics == Numerics::exact; })
      .def_prop_ro("inv_freq", pairs_of<&Plan::inv_freq>)
      .def_prop_ro("axis", pairs_of<&Plan::axis>)
      .def_prop_ro("phase_whole", pairs_of<&Plan::phase_whole>)
      .def_prop_ro("phase_fraction", pairs_of<&Plan::phase_fraction>)
      .def("mlx_rope", mlx_arguments);
  nb::class_<Host>(module, "Host")
      .def("__init__", [](Host* host, nb::object export_array, std::uintptr_t parallel_for) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes gives a function as a number.
        new (host)
            Host{std::move(export_array), reinterpret_cast<Threads::ParallelFor>(parallel_for)};
      });
  nb::class_<Layer>(module, "Layer")
      .def(nb::init<const std::string&>())
      .def("plan", &Layer::plan)
      .def("transposed", &Layer::transposed)
      .def("try_rotate", &Layer::try_rotate, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("apply", &Layer::apply, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace ropekit::python
