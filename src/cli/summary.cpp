// A model in words.
#include "summary.hpp"

#include <algorithm>
#include <span>

#include "commands.hpp"
#include "describe.hpp"
#include "layers.hpp"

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
    lines += fmt::format("  {:<13} {},\n", label, text.substr(0, cut));
    text.erase(0, cut + 2);
  }
  return lines + fmt::format("  {:<13} {}\n", label, text);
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
  if (band[0].band == PairScaling::stopped) return fmt::format("  {:<13} do not turn\n", numbers);
  const std::string slowdown = band[0].band == PairScaling::kept
                                   ? "unscaled"
                                   : range_of(band, [](auto p) { return p.slowdown(); }) + " times";
  const std::string turns =
      context > 0 ? range_of(band, [&](auto p) { return context / p.wavelength; }) : "-";
  return fmt::format("  {:<13} {:<22} {:<24} {}\n", numbers, slowdown,
                     range_of(band, [](auto p) { return p.wavelength; }), turns);
}

std::string describe_pairs(const Spec& spec, const Plan& plan, double context) {
  const std::vector<PairScaling> pairs = compare_with_unscaled(spec, plan);
  std::string text = fmt::format(
      "\n  {:<13} {:<22} {:<24} turns in {}\n", "pairs", "slowed by", "wavelength in tokens",
      context > 0 ? fmt::format("{:.0f} trained tokens", context) : "training");
  for (std::size_t first = 0, end = 0; first < pairs.size(); first = end) {
    while (end < pairs.size() && pairs[end].band == pairs[first].band) ++end;
    text += describe_band(std::span(pairs).subspan(first, end - first), first, context);
  }
  return text;
}

std::string describe_plan(const Spec& spec, const Plan& plan) {
  std::string text =
      row("scheme", describe_scheme(spec.scaling) +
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
  return text;
}

std::string describe_attention(const Model& model) {
  if (!model.attentions) {
    return "\nattention\n" + row("unknown", model.attentions.error().message);
  }
  const DistinctAttention distinct(model);
  std::string text;
  for (int i = 0; i < std::ssize(distinct.first_layers); ++i) {
    const std::string layers = layers_with(distinct.layers, i);
    const Attention attention =
        *model.attention(distinct.first_layers[static_cast<std::size_t>(i)]);
    if (attention.kind == LayerKind::none) {
      text += "\nno attention\n" + row("in", layers);
      continue;
    }
    text += "\nattention\n" + row("in", layers);
    for (const detail::AttentionFact& fact : detail::facts_of(attention)) {
      if (fact.text != detail::no_fact) text += row(fact.name, fact.text);
    }
  }
  return text;
}

std::string describe_other(const Model& model, int layer) {
  const std::string title =
      fmt::format("\n{} (--layer {})\n", layer_title(layer), layer_word(layer));
  const Plan& plan = *model.layer(layer);
  for (std::size_t i = 0; i < model.plans().size(); ++i) {
    if (fingerprint(model.plans()[i]) != fingerprint(plan)) continue;
    return title + row("rotates", fmt::format("as plan {}", i));
  }
  return title +
         (plan.unrotated ? row("rotates", "nothing") : describe_plan(*model.spec(layer), plan));
}

}  // namespace

std::string summary_of(const Model& model) {
  std::string text =
      fmt::format("{}: {} layer{}", model.model_type.empty() ? "model" : model.model_type,
                  model.layer_count(), model.layer_count() == 1 ? "" : "s");
  if (model.trained_length > 0) text += ", context " + std::to_string(model.trained_length);
  text += ", fingerprint " + hex(fingerprint(model)) + "\n";
  for (std::size_t i = 0; i < model.plans().size(); ++i) {
    const Spec& spec = model.specs()[i];
    const Plan& plan = model.plans()[i];
    text += fmt::format("\nplan {}\n", i) +
            row("used by", layers_with(model.layers(), static_cast<int>(i))) +
            describe_plan(spec, plan) + describe_pairs(spec, plan, trained_context(model, spec));
  }
  if (const std::string rest = layers_with(model.layers(), Model::no_plan); !rest.empty()) {
    text += "\nno rotation\n" + row("in", rest);
  }
  text += describe_attention(model);
  for (const int layer : model.other_layers()) text += describe_other(model, layer);
  return text;
}

}  // namespace ropekit::cli
