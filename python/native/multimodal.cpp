// The multimodal positions of a batch. Python has checked the arrays' shapes, and owns them alone.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bindings.hpp"
#include "errors.hpp"
#include "ropekit/multimodal/prompt.hpp"
#include "state.hpp"

namespace ropekit::python {
namespace {

template <class T>
using Dense = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using Numbers = Dense<const std::int64_t>;

template <class T>
std::span<T> span_of(const Dense<T>& array) {
  return {array.data(), array.size()};
}

std::vector<Grid> grids_of(const Numbers& array) {
  const auto sides = span_of(array);
  std::vector<Grid> grids;
  for (std::size_t i = 0; i + 2 < sides.size(); i += 3) {
    grids.push_back({sides[i], sides[i + 1], sides[i + 2]});
  }
  return grids;
}

MultimodalRules rules_of(const Model& model, std::optional<int> merge_size) {
  if (!model.multimodal) {
    throw Refusal("model_type is \"" + model.model_type +
                  "\", which has no rule for multimodal positions; docs/models.md lists those that "
                  "have");
  }
  MultimodalRules rules = *model.multimodal;
  rules.spatial_merge_size = merge_size.value_or(rules.spatial_merge_size);
  require(detail::check_rules(rules));
  return rules;
}

// The ids show which videos have audio, so the flag can only agree with them or be wrong.
Status check_audio_in_video(std::span<const Segment> segments, bool is_expected) {
  for (const Segment& segment : segments) {
    if (segment.kind == Segment::Kind::video && (segment.audio_tokens > 0) != is_expected) {
      return detail::argument_error("use_audio_in_video is {}, but the tokens of a video have {}",
                                    is_expected ? "True" : "False",
                                    is_expected ? "no audio" : "audio");
    }
  }
  return {};
}

// Sample i has the ids from bounds[i] to bounds[i + 1]. It fills `positions`, [3, ids], except at
// padding, and `next_positions`. Returns whether the rule has fractions.
bool place_samples(const ModelState& state, const Numbers& ids, const Numbers& mask,
                   const Numbers& bounds, const Numbers& images, const Numbers& videos,
                   const Dense<const double>& seconds, const Numbers& audio,
                   std::optional<int> merge_size, std::optional<bool> audio_in_video,
                   const Dense<double>& positions, const Dense<double>& next_positions) {
  const nb::gil_scoped_release without_gil;
  const MultimodalRules rules = rules_of(state.model, merge_size);
  const bool is_fractional = detail::rule_of(rules).is_fractional;
  const std::vector<Grid> image_grids = grids_of(images);
  const std::vector<Grid> video_grids = grids_of(videos);
  const Prompt media{{}, {}, image_grids, video_grids, span_of(seconds), span_of(audio)};
  detail::PromptParser parser(rules, media);

  const auto place = [&](std::size_t sample) -> Status {
    const auto first = static_cast<std::size_t>(bounds.data()[sample]);
    const auto size = static_cast<std::size_t>(bounds.data()[sample + 1]) - first;
    const Prompt prompt{span_of(ids).subspan(first, size), span_of(mask).subspan(first, size)};
    const auto unpadded = detail::unpadded_tokens(prompt);
    ROPEKIT_TRY(unpadded);
    const auto segments = parser.parse(prompt.input_ids, *unpadded);
    ROPEKIT_TRY(segments);
    if (audio_in_video) ROPEKIT_TRY(check_audio_in_video(*segments, *audio_in_video));
    const Result<PromptPositions> found = prompt_positions(rules, *segments);
    ROPEKIT_TRY(found);
    for (std::size_t axis = 0, i = 0; axis < 3; ++axis) {
      double* const row = positions.data() + axis * ids.size() + first;
      for (const std::int32_t token : *unpadded) {
        row[token] = is_fractional ? double{found->fractional_ids[i++]} : found->ids[i++];
      }
    }
    next_positions.data()[sample] =
        static_cast<double>(found->next_position) + found->delta_fraction;
    return {};
  };
  for (std::size_t sample = 0; sample < next_positions.size(); ++sample) {
    if (const Status status = place(sample); !status) {
      throw Refusal("in sample " + std::to_string(sample) + ", " + status.error().message);
    }
  }
  require(parser.check_all_taken());
  return is_fractional;
}

}  // namespace

void bind_multimodal(nb::module_& module) {
  module.def("place_samples", place_samples, nb::arg("model"), nb::kw_only(), nb::arg("ids"),
             nb::arg("mask"), nb::arg("bounds"), nb::arg("images"), nb::arg("videos"),
             nb::arg("seconds"), nb::arg("audio"), nb::arg("merge_size").none(),
             nb::arg("audio_in_video").none(), nb::arg("positions").noconvert(),
             nb::arg("next_positions").noconvert());
}

}  // namespace ropekit::python
