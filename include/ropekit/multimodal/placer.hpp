// Collects a prompt's positions, token by token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ropekit/core/math.hpp"
#include "ropekit/multimodal/segment.hpp"

namespace ropekit::detail {

// A token's place after the start of its segment.
struct Offset {
  double time, height, width;
};

class Placer {
 public:
  // Fractional positions take float32 steps, as in the model.
  Placer(std::int64_t tokens, bool is_fractional)
      : tokens_(static_cast<std::size_t>(tokens)), start_(0, is_fractional) {
    out_.fractional_ids.resize(is_fractional ? 3 * tokens_ : 0);
    out_.ids.resize(is_fractional ? 0 : 3 * tokens_);
  }

  double at(double offset) const { return (start_ + offset).value; }
  bool overflows() const { return largest_ > max_position; }

  void put(Segment::Kind kind, const Offset& offset) {
    const auto token = static_cast<std::int32_t>(placed_);
    if (kind == Segment::Kind::image) out_.image_tokens.push_back(token);
    if (kind == Segment::Kind::video) out_.video_tokens.push_back(token);
    if (kind == Segment::Kind::audio) out_.audio_tokens.push_back(token);
    std::size_t index = placed_++;
    for (const double position : {at(offset.time), at(offset.height), at(offset.width)}) {
      largest_ = max(largest_, position);
      recent_ = max(recent_, position);
      if (start_.round_to_float32) {
        out_.fractional_ids[index] = static_cast<float>(position);
      } else if (position <= max_position) {
        out_.ids[index] = static_cast<std::int32_t>(position);
      }
      index += tokens_;
    }
  }

  void put_marker(double height, double width) { put(Segment::Kind::text, {0, height, width}); }

  // Counts up on all axes, and moves the start past them.
  void put_run(Segment::Kind kind, std::int64_t count) {
    for (double i = 0; i < static_cast<double>(count); ++i) put(kind, {i, i, i});
    if (kind == Segment::Kind::text) {
      start_ = start_ + static_cast<double>(count);
      forget_recent();
    } else {
      move_on();
    }
  }

  // Moves the start to just past the largest recent position.
  void move_on() {
    if (recent_ >= 0) start_ = Real(recent_, start_.round_to_float32) + 1;
    forget_recent();
  }
  void forget_recent() { recent_ = -1; }

  PromptPositions finish() && {
    const Real delta = Real(largest_, start_.round_to_float32) + 1 - static_cast<double>(tokens_);
    out_.delta = static_cast<std::int64_t>(floor(delta.value));
    out_.delta_fraction = delta.value - floor(delta.value);
    return static_cast<PromptPositions&&>(out_);
  }

 private:
  std::size_t tokens_;
  std::size_t placed_ = 0;
  Real start_;
  double largest_ = -1;
  double recent_ = -1;
  PromptPositions out_;
};

}  // namespace ropekit::detail
