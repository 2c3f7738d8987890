// `ropekit emit`. The header holds Specs, which the compiler turns into the same bits as a load.
// This file does without {fmt}, so that ropekit_embed_plan needs no package but nlohmann_json.
#include <charconv>
#include <iomanip>
#include <sstream>
#include <utility>

#include "commands.hpp"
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

void write_spec(std::ostream& out, const std::string& name, const Spec& spec) {
  const std::pair<const char*, std::string> members[] = {
      {"head_dim", code(spec.head_dim)},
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
      {"max_length", code(spec.max_length)}};
  out << "inline constexpr ::ropekit::Spec " << name;
  const char* separator = "{";
  for (const auto& [key, value] : members) {
    out << std::exchange(separator, ",") << "\n    ." << key << " = " << value;
  }
  out << "};\n";
}

int unrotated_head_dim(const Model& model) {
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.layer(layer)->unrotated) return model.layer(layer)->head_dim;
  }
  return no_rope.head_dim;
}

void write_plans(std::ostream& out, const Model& model, std::int64_t length) {
  for (std::size_t i = 0; i < model.specs().size(); ++i) {
    write_spec(out, "spec_" + std::to_string(i), model.specs()[i]);
    out << "inline constexpr ::ropekit::Plan plan_" << i << " = ::ropekit::make_plan(spec_" << i
        << ", " << length << ").value();\n\n";
  }
  out << "inline constexpr ::ropekit::Plan plan_none = ::ropekit::no_rope_of("
      << unrotated_head_dim(model) << ");\n\n";
  if (model.vision) {
    write_spec(out, "vision_spec", *model.vision);
    out << "inline constexpr ::ropekit::Plan vision = "
           "::ropekit::make_plan(vision_spec).value();\n\n";
  }
}

// A switch over the layers. Each case returns its plan's number between `prefix` and `suffix`.
void write_switch(std::ostream& out, const Model& model, const char* prefix, const char* suffix) {
  out << "  switch (number) {";
  for (std::size_t plan = 0; plan < model.plans().size(); ++plan) {
    int count = 0;
    for (std::size_t layer = 0; layer < model.layers().size(); ++layer) {
      if (model.layers()[layer] != static_cast<int>(plan)) continue;
      out << (count++ % 8 == 0 ? "\n    " : " ") << "case " << layer << ":";
    }
    out << "\n      return " << prefix << plan << suffix << ";";
  }
  out << "\n    default:\n      return plan_none;\n  }\n";
}

void write_functions(std::ostream& out, const Model& model) {
  out << R"(// These are static so that a copy built for one CPU never serves a file built for another.
[[maybe_unused]] static constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
  return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                          "the layer is outside the model, which has )"
      << model.layer_count() << R"( layers"};
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); plan_none if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
[[maybe_unused]] static constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
)";
  write_switch(out, model, "plan_", "");
  out << R"(}

/// A layer's plan for a sequence of `length` tokens, at compile time or at run time.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Plan> layer_at_length(
    int number, [[maybe_unused]] ::std::int64_t length) {
  if (const ::ropekit::Status status = check_layer(number); !status) return status.error();
)";
  write_switch(out, model, "::ropekit::make_plan(spec_", ", length)");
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
      << "#include <ropekit/plan/make_plan.hpp>\n\n"
      << "namespace " << arguments.name_space << " {\n\n"
      << "inline constexpr int layer_count = " << model.layer_count() << ";\n"
      << "/// The longest sequence that the plans of layer() serve; "
         "past it, use layer_at_length().\n"
      << "inline constexpr ::std::int64_t max_length = " << model.max_length() << ";\n\n";
  write_plans(out, model, arguments.options.sequence_length);
  write_functions(out, model);
  out << "\n}  // namespace " << arguments.name_space << "\n";
  return Output{out.str()};
}

}  // namespace ropekit::cli
