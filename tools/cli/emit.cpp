// `ropekit emit`. The header holds Specs, which the compiler turns into the same bits as a load.
#include <charconv>

#include "commands.hpp"
#include "describe.hpp"
#include "ropekit/core/version.hpp"

namespace ropekit::cli {
namespace {

// The shortest digits that read back as the same double.
std::string code(double value) {
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}
std::string code(std::int64_t value) { return std::to_string(value); }
std::string code(bool value) { return value ? "true" : "false"; }

std::string code(const std::vector<double>& list) {
  const auto item = [&](std::size_t i) {
    return (i % 4 == 0 ? "\n            " : "") + code(list[i]);
  };
  return format("{%s}", joined(list.size(), item));
}
std::string code(const PairValues& list) {
  return code(std::vector(list.values, list.values + list.size));
}

std::string code(const Scaling& scaling) {
  const NamedScheme scheme = named_scheme(scaling);
  std::string members;
  for (const auto& [key, value] : scheme.members) {
    members += format("%s\n        .%s = %s", members.empty() ? "" : ",", key,
                      std::visit([](const auto& held) { return code(held); }, value));
  }
  return format("::ropekit::%s{%s}", scheme.struct_name, members);
}

std::string code(OneAxis /*axes*/) { return "OneAxis{}"; }
std::string code(Axial /*axes*/) { return "Axial{}"; }
std::string code(Sectioned a) { return format("Sectioned{%d, %d, %d}", a.time, a.height, a.width); }
std::string code(Interleaved a) {
  return format("Interleaved{%d, %d, %d}", a.time, a.height, a.width);
}
std::string code(AxisBlocks a) {
  return format("AxisBlocks{{%d, %d, %d, %d}}", a.dims[0], a.dims[1], a.dims[2], a.dims[3]);
}
std::string code(const ListedAxes& a) {
  return format("ListedAxes{%d, %s, %s}", a.count, code(a.axis), code(a.frequency));
}

std::string code(const Spec& spec) {
  return format(R"({
    .head_dim = %d,
    .theta = %s,
    .pairing = ::ropekit::Pairing::%s,
    .scaling = %s,
    .axes = ::ropekit::%s,
    .rotary_dim = %d,
    .rotary_offset = %d,
    .numerics = ::ropekit::Numerics::%s,
    .reversed = %s,
    .softmax_multiplier = %s,
    .gain = %s,
    .divisors = %s,
    .max_length = %s})",
                spec.head_dim, code(spec.theta), name_of(spec.pairing), code(spec.scaling),
                spec.axes.visit([](const auto& axes) { return code(axes); }), spec.rotary_dim,
                spec.rotary_offset, name_of(spec.numerics), code(spec.reversed),
                code(spec.softmax_multiplier), code(spec.gain), code(spec.divisors),
                code(spec.max_length));
}

int unrotated_head_dim(const Model& model) {
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.layer(layer)->unrotated) return model.layer(layer)->head_dim;
  }
  return no_rope.head_dim;
}

std::string define_plans(const Model& model, std::int64_t length) {
  std::string text;
  for (std::size_t i = 0; i < model.specs().size(); ++i) {
    text += format("inline constexpr ::ropekit::Spec spec_%zu%s;\n", i, code(model.specs()[i]));
    text += format(
        "inline constexpr ::ropekit::Plan plan_%zu = ::ropekit::make_plan(spec_%zu, "
        "%s).value();\n\n",
        i, i, code(length));
  }
  text += format("inline constexpr ::ropekit::Plan plan_none = ::ropekit::no_rope_of(%d);\n\n",
                 unrotated_head_dim(model));
  if (model.vision) {
    text += format("inline constexpr ::ropekit::Spec vision_spec%s;\n", code(*model.vision));
    text +=
        "inline constexpr ::ropekit::Plan vision = ::ropekit::make_plan(vision_spec).value();\n\n";
  }
  return text;
}

// The body of a switch over the layers that rotate. `result` has one %zu, for the plan's number.
std::string cases(const Model& model, const char* result) {
  std::string text;
  for (std::size_t plan = 0; plan < model.plans().size(); ++plan) {
    int count = 0;
    for (std::size_t layer = 0; layer < model.layers().size(); ++layer) {
      if (model.layers()[layer] != static_cast<int>(plan)) continue;
      text += format("%scase %zu:", count++ % 8 == 0 ? "\n    " : " ", layer);
    }
    text += "\n      return " + format(result, plan) + ";";
  }
  return text;
}

// A comment ends in a full stop, since a backslash from the config would join the next line to it.
constexpr const char* header = R"(// Written by `ropekit emit` %s for the model type %s.
%s#pragma once

#include <cstdint>
#include <ropekit/plan/make_plan.hpp>

namespace %s {

inline constexpr int layer_count = %d;
/// The longest sequence that the plans of layer() serve; past it, use layer_at_length().
inline constexpr ::std::int64_t max_length = %s;

%s// These are static so that a copy built for one CPU never serves a file built for another.
[[maybe_unused]] static constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
  return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                          "the layer is outside the model, which has %d layers"};
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); plan_none if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
[[maybe_unused]] static constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
  switch (number) {%s
    default:
      return plan_none;
  }
}

/// A layer's plan for a sequence of `length` tokens, at compile time or at run time.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Plan> layer_at_length(
    int number, [[maybe_unused]] ::std::int64_t length) {
  if (const ::ropekit::Status status = check_layer(number); !status) return status.error();
  switch (number) {%s
    default:
      return plan_none;
  }
}

}  // namespace %s
)";

}  // namespace

Result<Output> run_emit(const Model& model, const Arguments& arguments) {
  std::string warnings;
  for (const std::string& warning : model.warnings) warnings += "// warning: " + warning + ".\n";
  return Output{format(header, version, string_literal(model.model_type), warnings,
                       arguments.name_space, model.layer_count(), code(model.max_length()),
                       define_plans(model, arguments.options.sequence_length), model.layer_count(),
                       cases(model, "plan_%zu"),
                       cases(model, "::ropekit::make_plan(spec_%zu, length)"),
                       arguments.name_space)};
}

}  // namespace ropekit::cli
