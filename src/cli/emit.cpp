// `ropekit emit`. The header holds Specs, which the compiler turns into the same bits as a load.
// This file does without {fmt}, so that ropekit_embed_plan needs no package but nlohmann_json.
#include <algorithm>
#include <charconv>
#include <iomanip>
#include <sstream>
#include <utility>

#include "commands.hpp"
#include "layers.hpp"
#include "norm_names.hpp"
#include "ropekit/core/version.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::cli {
namespace {

// The shortest digits that read back as the same double.
std::string code(double value) {
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}
std::string code(std::int64_t value) { return std::to_string(value); }
std::string code(int value) { return std::to_string(value); }
std::string code(bool value) { return value ? "true" : "false"; }

std::string code(const std::vector<double>& list) {
  std::string items;
  for (std::size_t i = 0; i < list.size(); ++i) {
    items.append(i == 0 ? "" : ", ")
        .append(i % 4 == 0 ? "\n            " : "")
        .append(code(list[i]));
  }
  return "{" + items + "}";
}
std::string code(const PairValues& list) {
  return code(std::vector(list.values, list.values + list.size));
}

std::string code(const Scaling& scaling) {
  const NamedScheme scheme = named_scheme(scaling);
  std::string members;
  for (const auto& [key, value] : scheme.members) {
    members.append(members.empty() ? "" : ",").append("\n        .").append(key).append(" = ");
    members += std::visit([](const auto& held) { return code(held); }, value);
  }
  return "::ropekit::" + scheme.struct_name + "{" + members + "}";
}

std::string braced(const auto& first, const auto&... others) {
  std::string text = "{";
  text += code(first);
  (text.append(", ").append(code(others)), ...);
  return text + "}";
}

std::string code(OneAxis /*axes*/) { return "OneAxis{}"; }
std::string code(Axial /*axes*/) { return "Axial{}"; }
std::string code(Sectioned a) { return "Sectioned" + braced(a.time, a.height, a.width); }
std::string code(Interleaved a) { return "Interleaved" + braced(a.time, a.height, a.width); }
std::string code(AxisBlocks a) {
  return "AxisBlocks{" + braced(a.dims[0], a.dims[1], a.dims[2], a.dims[3]) + "}";
}
std::string code(const ListedAxes& a) {
  return "ListedAxes" + braced(a.count, a.axis, a.frequency);
}

using Members = std::initializer_list<std::pair<const char*, std::string>>;

std::string designated(Members members, const char* space) {
  std::string text;
  for (const auto& [key, value] : members) {
    text.append(text.empty() ? "{" : ",").append(space).append(".").append(key).append(" = ");
    text += value;
  }
  return text + "}";
}

std::string code(const Spec& spec) {
  return designated(
      {{"head_dim", code(spec.head_dim)},
       {"theta", code(spec.theta)},
       {"pairing", std::string("::ropekit::Pairing::") + name_of(spec.pairing)},
       {"scaling", code(spec.scaling)},
       {"axes", "::ropekit::" + spec.axes.visit([](const auto& axes) { return code(axes); })},
       {"rotary_dim", code(spec.rotary_dim)},
       {"rotary_offset", code(spec.rotary_offset)},
       {"numerics", std::string("::ropekit::Numerics::") + name_of(spec.numerics)},
       {"reversed", code(spec.reversed)},
       {"softmax_multiplier", code(spec.softmax_multiplier)},
       {"gain", code(spec.gain)},
       {"divisors", code(spec.divisors)},
       {"max_length", code(spec.max_length)}},
      "\n    ");
}

std::string code(const Norm& norm) {
  if (norm.kind == Norm::Kind::none) return "{}";
  return designated(
      {{"kind", std::string("::ropekit::Norm::Kind::") + detail::name_of(norm.kind)},
       {"epsilon", code(norm.epsilon)},
       {"weights", std::string("::ropekit::Norm::Weights::") + detail::name_of(norm.weights)},
       {"plus_one", code(norm.plus_one)},
       {"has_bias", code(norm.has_bias)},
       {"whole_projection", code(norm.whole_projection)},
       {"after_rotation", code(norm.after_rotation)}},
      "\n              ");
}

std::string code(const Attention& a) {
  return designated(
      {{"kind", std::string("::ropekit::LayerKind::") + detail::name_of(a.kind)},
       {"query_heads", code(a.query_heads)},
       {"key_heads", code(a.key_heads)},
       {"head_dim", code(a.head_dim)},
       {"window", code(a.window)},
       {"is_chunked", code(a.is_chunked)},
       {"key_layers_back", code(a.key_layers_back)},
       {"clip", code(a.clip)},
       {"query_norm", code(a.query_norm)},
       {"key_norm", code(a.key_norm)},
       {"query_scale", braced(a.query_scale.beta, a.query_scale.period, a.query_scale.offset)},
       {"softmax_scale", code(a.softmax_scale)},
       {"softcap", code(a.softcap)}},
      "\n          ");
}

int unrotated_head_dim(const Model& model) {
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.layer(layer)->unrotated) return model.layer(layer)->head_dim;
  }
  return no_rope.head_dim;
}

// A spec and its plan, by their names in the header, and the layers that take them.
struct NamedPlan {
  std::string spec_name, plan_name;
  const Spec* spec;  // null if they rotate nothing
  std::vector<int> layers{};
};

std::vector<NamedPlan> name_plans(const Model& model) {
  std::vector<NamedPlan> plans;
  for (const Spec& spec : model.specs()) {
    const std::string number = std::to_string(plans.size());
    plans.push_back({"spec_" + number, "plan_" + number, &spec});
  }
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    const int index = model.layers()[static_cast<std::size_t>(layer)];
    if (index != Model::no_plan) plans[static_cast<std::size_t>(index)].layers.push_back(layer);
  }
  for (const int layer : model.other_layers()) {
    std::string name = layer_word(layer);
    std::replace(name.begin(), name.end(), '.', '_');
    plans.push_back({name + "_spec", name, model.spec(layer), {layer}});
  }
  std::erase_if(plans, [](const NamedPlan& plan) { return plan.spec == nullptr; });
  return plans;
}

void write_plans(std::ostream& out, const Model& model, std::int64_t length) {
  for (const NamedPlan& plan : name_plans(model)) {
    out << "inline constexpr ::ropekit::Spec " << plan.spec_name << code(*plan.spec) << ";\n"
        << "inline constexpr ::ropekit::Plan " << plan.plan_name << " = ::ropekit::make_plan("
        << plan.spec_name << ", " << length << ").value();\n\n";
  }
  out << "inline constexpr ::ropekit::Plan plan_none = ::ropekit::no_rope_of("
      << unrotated_head_dim(model) << ");\n\n";
}

std::string layer_code(int layer) {
  if (layer >= 0) return code(layer);
  const int mtp = detail::mtp_number(layer);
  return "::ropekit::" + (mtp < 0 ? layer_word(layer) + "_layer" : "mtp_layer(" + code(mtp) + ")");
}

void write_cases(std::ostream& out, const std::vector<int>& layers, const std::string& statement) {
  int count = 0;
  for (const int layer : layers) {
    out << (count++ % 8 == 0 ? "\n    " : " ") << "case " << layer_code(layer) << ":";
  }
  out << "\n      " << statement << ";";
}

// The body of a function that returns a layer's plan: its own, or one made for `length`.
void write_switch(std::ostream& out, const Model& model, bool makes_plan) {
  out << "  switch (number) {";
  for (const NamedPlan& plan : name_plans(model)) {
    write_cases(out, plan.layers,
                "return " + (makes_plan ? "::ropekit::make_plan(" + plan.spec_name + ", length)"
                                        : plan.plan_name));
  }
  out << "\n    default:\n      return plan_none;\n  }\n";
}

// The origin is taken from the plan, so that it is that of whichever release compiles the header.
void write_attention(std::ostream& out, const Model& model) {
  out << R"(
/// A layer's heads, norms and scales, for ropekit::as_query and ropekit::as_key.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Attention> layer_attention(
    [[maybe_unused]] int number) {
)";
  if (!model.attentions) {
    out << R"(  return ::ropekit::Error{::ropekit::ErrorCode::unsupported,
                          "the attention of this model is not described; `ropekit plan` says why"};
}
)";
    return;
  }
  out << "  ::ropekit::Attention attention{};\n  switch (number) {";
  const DistinctAttention distinct(model);
  std::vector<std::vector<int>> groups(distinct.first_layers.size());
  for (int layer = 0; const int group : distinct.layers) {
    groups[static_cast<std::size_t>(group)].push_back(layer++);
  }
  for (const std::vector<int>& layers : groups) {
    write_cases(out, layers, "attention = " + code(*model.attention(layers[0])) + ";\n      break");
  }
  out << R"(
    default:
      return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                              "the layer is not one of the text model's"};
  }
  if (attention.kind != ::ropekit::LayerKind::none) attention.plan_origin = layer(number).origin;
  return attention;
}
)";
}

void write_functions(std::ostream& out, const Model& model) {
  out << R"(// These are static so that a copy built for one CPU never serves a file built for another.
[[maybe_unused]] static constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
)";
  for (const int layer : model.other_layers()) {
    out << "  if (number == " << layer_code(layer) << ") return {};\n";
  }
  out << R"(  return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                          "the layer is outside the model, which has )"
      << model.layer_count() << R"( layers"};
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); plan_none if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
[[maybe_unused]] static constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
)";
  write_switch(out, model, /*makes_plan=*/false);
  out << R"(}

/// A layer's plan for a sequence of `length` tokens, at compile time or at run time.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Plan> layer_at_length(
    int number, [[maybe_unused]] ::std::int64_t length) {
  if (const ::ropekit::Status status = check_layer(number); !status) return status.error();
)";
  write_switch(out, model, /*makes_plan=*/true);
  out << "}\n";
}

}  // namespace

Result<Output> run_emit(const Model& model, const Arguments& arguments) {
  std::ostringstream out;
  // A comment ends in a full stop, since a backslash from the config would join the next line to
  // it.
  out << "// Written by `ropekit emit` " << version << " for the model type "
      << std::quoted(model.model_type) << ".\n";
  for (const std::string& warning : model.warnings) out << "// warning: " << warning << ".\n";
  out << "#pragma once\n\n"
      << "#include <cstdint>\n"
      << "#include <ropekit/plan/attention.hpp>\n"
      << "#include <ropekit/plan/make_plan.hpp>\n"
      << "#include <ropekit/plan/other_layers.hpp>\n\n"
      << "namespace " << arguments.name_space << " {\n\n"
      << "inline constexpr int layer_count = " << model.layer_count() << ";\n"
      << "/// The longest sequence that the plans of layer() serve; "
         "past it, use layer_at_length().\n"
      << "inline constexpr ::std::int64_t max_length = " << model.max_length() << ";\n\n";
  write_plans(out, model, arguments.options.sequence_length);
  write_functions(out, model);
  write_attention(out, model);
  out << "\n}  // namespace " << arguments.name_space << "\n";
  return Output{out.str()};
}

}  // namespace ropekit::cli
