// `ropekit plan`, as text and as JSON.
#include <algorithm>
#include <span>

#include "commands.hpp"
#include "describe.hpp"
#include "json.hpp"
#include "outputs.hpp"
#include "pictures.hpp"

namespace ropekit::cli {
namespace {

std::string short_number(double value) {
  return value >= 100 && value < 1e7 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

// A label and its text, which is folded at spaces to fit a terminal.
std::string row(const char* label, std::string text) {
  constexpr std::size_t width = 80;
  std::string lines;
  for (; text.size() > width; label = "") {
    const std::size_t cut = text.rfind(", ", width);
    if (cut == std::string::npos) break;
    lines += fmt::format("  {:<12} {},\n", label, text.substr(0, cut));
    text.erase(0, cut + 2);
  }
  return lines + fmt::format("  {:<12} {}\n", label, text);
}

std::string describe_scheme(const Scaling& scaling) {
  const NamedScheme scheme = named_scheme(scaling);
  std::string text = scheme.rope_type;
  for (const auto& [key, value] : scheme.members) {
    if (const bool* flag = std::get_if<bool>(&value)) {
      text += fmt::format(", {} {}", key, *flag);
    } else if (const double number = number_in(scaling, key); number != 0) {
      text += fmt::format(", {} {:.10g}", key, number);
    }
  }
  return text;
}

std::string describe_axes(const Plan& plan) {
  std::string letters;
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    letters += (plan.axis_count == 3 ? "thw" : "0123")[plan.axis[i]];
  }
  return fmt::format("{}, by pair: {}", plan.axis_count, letters);
}

// "least to most" of a quantity over some pairs.
std::string range_of(std::span<const PairScaling> pairs, const auto& quantity) {
  const auto [least, most] = std::minmax_element(
      pairs.begin(), pairs.end(), [&](auto a, auto b) { return quantity(a) < quantity(b); });
  const std::string low = short_number(quantity(*least));
  const std::string high = short_number(quantity(*most));
  return low == high ? low : low + " to " + high;
}

std::string describe_band(std::span<const PairScaling> band, std::size_t first, double context) {
  const std::string numbers = band.size() > 1 ? fmt::format("{}-{}", first, first + band.size() - 1)
                                              : std::to_string(first);
  if (band[0].band == PairScaling::stopped) return fmt::format("  {:<12} do not turn\n", numbers);
  const std::string slowdown = band[0].band == PairScaling::kept
                                   ? "unscaled"
                                   : range_of(band, [](auto p) { return p.slowdown(); }) + " times";
  const std::string turns =
      context > 0 ? range_of(band, [&](auto p) { return context / p.wavelength; }) : "-";
  return fmt::format("  {:<12} {:<22} {:<24} {}\n", numbers, slowdown,
                     range_of(band, [](auto p) { return p.wavelength; }), turns);
}

std::string describe_pairs(const Spec& spec, const Plan& plan, double context) {
  const std::vector<PairScaling> pairs = compare_with_unscaled(spec, plan);
  std::string text = fmt::format(
      "\n  {:<12} {:<22} {:<24} turns in {}\n", "pairs", "slowed by", "wavelength in tokens",
      context > 0 ? fmt::format("{:.0f} trained tokens", context) : "training");
  for (std::size_t first = 0, end = 0; first < pairs.size(); first = end) {
    while (end < pairs.size() && pairs[end].band == pairs[first].band) ++end;
    text += describe_band(std::span(pairs).subspan(first, end - first), first, context);
  }
  return text;
}

std::string describe_plan(const Model& model, std::size_t index) {
  const Spec& spec = model.specs()[index];
  const Plan& plan = model.plans()[index];
  std::string text = fmt::format("\nplan {}\n", index);
  text += row("used by", layers_with(model, static_cast<int>(index)));
  text += row("scheme", describe_scheme(spec.scaling) +
                            (spec.divisors.size != 0 ? ", with a divisor for each pair" : ""));
  text += row("theta",
              fmt::format("{:.10g}{}", spec.theta, spec.reversed ? ", turning backwards" : ""));
  text += row("window", fmt::format("dims {}-{} of {}, {} pairing", plan.rotary_offset,
                                    plan.rotary_offset + plan.rotary_dim - 1, plan.head_dim,
                                    name_of(plan.pairing)));
  if (plan.axis_count > 1) text += row("axes", describe_axes(plan));
  if (plan.gain != 1) text += row("gain", fmt::format("{:.6g}, on cos and sin", plan.gain));
  if (plan.softmax_multiplier != 1) {
    text += row("softmax",
                fmt::format("the engine multiplies its scale by {:.6g}", plan.softmax_multiplier));
  }
  if (plan.max_length < max_sequence_length) {
    text += row("holds", "up to " + std::to_string(plan.max_length) +
                             (plan.max_length == spec.max_length ? " tokens; no plan serves more"
                                                                 : " tokens; see --seq-len"));
  }
  text += row("fingerprint",
              fmt::format("{} ({} numerics)", hex(fingerprint(plan)), name_of(plan.numerics)));
  return text + describe_pairs(spec, plan, trained_context(model, spec));
}

std::string as_text(const Model& model) {
  std::string text =
      fmt::format("{}: {} layer{}", model.model_type.empty() ? "model" : model.model_type,
                  model.layer_count(), model.layer_count() == 1 ? "" : "s");
  if (model.trained_length > 0) text += ", context " + std::to_string(model.trained_length);
  text += ", fingerprint " + hex(fingerprint(model)) + "\n";
  for (std::size_t i = 0; i < model.plans().size(); ++i) text += describe_plan(model, i);
  if (const std::string rest = layers_with(model, ModelPlans::no_plan); !rest.empty()) {
    text += "\nno rotation\n" + row("in", rest);
  }
  if (model.vision) {
    text += fmt::format("\nvision tower: 2 axes, head_dim {}, theta {:.10g}\n",
                        model.vision->head_dim, model.vision->theta);
  }
  return text;
}

Json as_json(const Spec& spec, const Plan& plan) {
  const int pairs = plan.rotary_dim / 2;
  return {{"head_dim", plan.head_dim},
          {"rotary_offset", plan.rotary_offset},
          {"rotary_dim", plan.rotary_dim},
          {"pairing", name_of(plan.pairing)},
          {"scheme", named_scheme(spec.scaling).rope_type},
          {"theta", spec.theta},
          {"attention_factor", plan.gain},
          {"softmax_multiplier", plan.softmax_multiplier},
          {"max_length", plan.max_length < max_sequence_length ? Json(plan.max_length) : Json()},
          {"numerics", name_of(plan.numerics)},
          {"fingerprint", hex(fingerprint(plan))},
          {"inv_freq", std::vector(plan.inv_freq, plan.inv_freq + pairs)},
          {"axis_count", plan.axis_count},
          {"axis", plan.axis_count > 1 ? Json(std::vector(plan.axis, plan.axis + pairs)) : Json()}};
}

Json as_json(const Model& model) {
  Json layers = Json::array();
  for (const int index : model.layers()) {
    layers.push_back(index == Model::no_plan ? Json() : Json(index));
  }
  Json plans = Json::array();
  for (std::size_t i = 0; i < model.plans().size(); ++i) {
    plans.push_back(as_json(model.specs()[i], model.plans()[i]));
  }
  return {{"model_type", model.model_type},
          {"trained_length", model.trained_length > 0 ? Json(model.trained_length) : Json()},
          {"fingerprint", hex(fingerprint(model))},
          {"warnings", model.warnings},
          {"layers", layers},
          {"plans", plans},
          {"vision", model.vision ? as_json(*model.vision, *make_plan(*model.vision)) : Json()}};
}

}  // namespace

Result<Output> run_plan(const Model& model, const Arguments& arguments) {
  if (arguments.svg) ROPEKIT_TRY(write_picture(arguments, draw_plans(model)));
  return Output{arguments.json ? line_of(as_json(model)) : as_text(model)};
}

}  // namespace ropekit::cli
