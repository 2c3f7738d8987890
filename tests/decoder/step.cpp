#include "step.hpp"

namespace decoder {

Result<Step> Step::make(const std::vector<Request>& requests, const std::vector<Index>& cached,
                        Index capacity) {
  Step step;
  step.capacity = capacity;
  for (std::size_t s = 0; s < requests.size(); ++s) {
    const Request& request = requests[s];
    const Span span{&request, static_cast<Index>(s), cached[s], std::ssize(request.tokens),
                    std::ssize(step.tokens)};
    if (span.begin >= span.end || span.end > capacity) {
      return error("a request has no new token, or more than the cache holds");
    }
    step.spans.push_back(span);
    const std::size_t prompt = request.positions.ids.size() / 3;
    for (Index t = span.begin; t < span.end; ++t) {
      const auto at = static_cast<std::size_t>(t);
      step.tokens.push_back(request.tokens[at]);
      step.slots.push_back(span.sequence * capacity + t);
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const auto position =
            at < prompt
                ? Result<std::int64_t>(request.positions.ids[axis * prompt + at])
                : ropekit::decode_position(request.positions, t - static_cast<Index>(prompt));
        ROPEKIT_TRY(position);
        step.positions_[axis].push_back(*position);
      }
    }
  }
  return step;
}

Result<ropekit::Rotation> Step::rotation(const ropekit::Plan& plan) {
  if (const auto known = tables_.find(&plan); known != tables_.end()) return known->second.rotation;
  std::vector<std::int64_t> ids = positions_[0];
  const bool is_text = positions_[1] == ids && positions_[2] == ids;
  if (!is_text) {
    for (const int axis : {1, 2})
      ids.insert(ids.end(), positions_[axis].begin(), positions_[axis].end());
  }
  std::vector<float> storage(tokens.size() * ropekit::rotation_floats_per_token(plan));
  const auto rotation = ropekit::dispatch::make_rotation(
      plan, ropekit::Positions::axes(ids, is_text ? 1 : 3), 1, std::ssize(tokens), storage);
  if (rotation) tables_[&plan] = {std::move(storage), *rotation};
  return rotation;
}

}  // namespace decoder
