// Loading, printing and comparing models.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "errors.hpp"
#include "json.hpp"
#include "layers.hpp"
#include "pictures.hpp"
#include "ropekit/readers.hpp"
#include "state.hpp"
#include "summary.hpp"

namespace ropekit::python {
namespace {

using NamedScaling = std::pair<std::string, std::map<std::string, std::vector<double>>>;

LoadOptions options_of(bool lenient, bool exact, std::int64_t length,
                       const std::optional<NamedScaling>& scaling, std::optional<double> theta,
                       std::optional<bool> adjacent, std::string like,
                       std::vector<std::string> ignore) {
  // Python raises the warnings itself, from the model's list.
  LoadOptions options{.policy = lenient ? Policy::lenient : Policy::strict,
                      .numerics = exact ? Numerics::exact : Numerics::transformers,
                      .sequence_length = length,
                      .theta = theta,
                      .on_warning = [](std::string_view /*warning*/) {},
                      .like = std::move(like),
                      .ignore = std::move(ignore)};
  if (scaling) options.scaling = value_of(make_scaling(scaling->first, scaling->second));
  if (adjacent) options.pairing = *adjacent ? Pairing::adjacent : Pairing::half;
  return options;
}

std::string layer_text(const ModelState& state, int number) {
  const Model& model = state.model;
  LayerState layer{.head_dim = model.layer(number)->head_dim, .length = state.length};
  if (const Spec* const spec = model.spec(number)) layer.spec = *spec;
  if (const Result<Attention> attention = model.attention(number)) {
    layer.attention = *attention;
  } else {
    layer.attention_error = attention.error().message;
  }
  return text_of(layer);
}

std::vector<std::string> text_layers(const ModelState& state) {
  std::vector<std::string> texts;
  texts.reserve(state.model.layers().size());
  for (int i = 0; i < state.model.layer_count(); ++i) texts.push_back(layer_text(state, i));
  return texts;
}

std::map<std::string, std::string> other_layers(const ModelState& state) {
  std::map<std::string, std::string> texts;
  for (const int number : state.model.other_layers()) {
    texts[cli::layer_word(number)] = layer_text(state, number);
  }
  return texts;
}

nb::list warnings_of(const ModelState& state) {
  nb::list warnings;
  for (const std::string& warning : state.model.warnings) warnings.append(str_of(warning));
  return warnings;
}

std::string differences(const ModelState& a, const ModelState& b, std::int64_t length) {
  cli::Json list = cli::Json::array();
  for (const Difference& difference : value_of(diff(a.model, b.model, length))) {
    list.push_back(cli::json_of(difference));
  }
  return cli::line_of(list);
}

}  // namespace

void bind_model(nb::module_& module) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  const nb::class_<LoadOptions> options_type(module, "LoadOptions");
  module.def("load_options", options_of, nb::arg("lenient"), nb::arg("exact"), nb::arg("length"),
             nb::arg("scaling").none(), nb::arg("theta").none(), nb::arg("adjacent").none(),
             nb::arg("like"), nb::arg("ignore"));
  nb::class_<ModelState>(module, "Model")
      .def("text", [](const ModelState& state) { return text_of(state); })
      .def("layers", text_layers)
      .def("other_layers", other_layers)
      .def("warnings", warnings_of)
      .def("model_type", [](const ModelState& state) { return str_of(state.model.model_type); })
      .def("trained_length", [](const ModelState& state) { return state.model.trained_length; })
      .def("fingerprint", [](const ModelState& state) { return fingerprint(state.model); })
      .def("summary", [](const ModelState& state) { return str_of(cli::summary_of(state.model)); })
      .def("chart", [](const ModelState& state) { return str_of(cli::draw_plans(state.model)); })
      .def("differences", differences);
  module.def("restore_model", model_from);
  module.def(
      "load_path",
      [](const std::filesystem::path& path, const LoadOptions& options) {
        return ModelState{value_of(readers::load_model(path, options)), options.sequence_length};
      },
      WithoutGil());
  module.def(
      "parse_config",
      [](const std::string& text, const std::string& label, const LoadOptions& options) {
        return ModelState{value_of(readers::parse_config(text, label, options)),
                          options.sequence_length};
      },
      WithoutGil());
}

}  // namespace ropekit::python
