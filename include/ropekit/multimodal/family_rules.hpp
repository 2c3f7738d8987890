// One function for each VideoTime, which places an image or a video.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ropekit/multimodal/multimodal_rules.hpp"
#include "ropekit/multimodal/placer.hpp"

namespace ropekit::detail {

// A checked image or video, with its grid in tokens.
struct Picture {
  const MultimodalRules& rules;
  const Segment& segment;
  Grid size;

  bool is_video() const { return segment.kind == Segment::Kind::video; }
  double longer_side() const { return static_cast<double>(max(size.height, size.width)); }

  // Visits the tokens in order. A frame's first lies at origin_of(frame).
  template <class Origin, class Visit>
  void for_each_token(const Origin& origin_of, const Visit& visit) const {
    for (std::int64_t frame = 0; frame < size.frames; ++frame) {
      const Offset origin = origin_of(static_cast<double>(frame));
      for (std::int64_t row = 0; row < size.height; ++row) {
        for (std::int64_t column = 0; column < size.width; ++column) {
          visit(Offset{origin.time, origin.height + static_cast<double>(row),
                       origin.width + static_cast<double>(column)});
        }
      }
    }
  }

  template <class Origin>
  void place(Placer& placer, const Origin& origin_of) const {
    for_each_token(origin_of, [&](const Offset& offset) { placer.put(segment.kind, offset); });
  }
};

inline void by_frame_index(const Picture& picture, Placer& placer) {
  picture.place(placer, [](double frame) { return Offset{frame, 0, 0}; });
}

// The model's own float32 steps: a product that lies beside a whole number may round to it.
inline void by_seconds(const Picture& picture, Placer& placer) {
  if (!picture.is_video()) return by_frame_index(picture, placer);
  const Real step = Real(picture.segment.seconds_per_grid, true) * picture.rules.tokens_per_second;
  picture.place(placer, [&](double frame) {
    return Offset{floor(min((step * frame).value, 0x1p32)), 0, 0};
  });
}

inline void along_the_diagonal(const Picture& picture, Placer& placer) {
  picture.place(placer, [&](double frame) {
    const double corner = frame * picture.longer_side();
    return Offset{corner, corner, corner};
  });
}

inline void as_separate_frames(const Picture& picture, Placer& placer) {
  return picture.is_video() ? along_the_diagonal(picture, placer) : by_frame_index(picture, placer);
}

inline double omni_time(const Picture& picture, double frame) {
  const Real seconds = Real(frame, true) * picture.segment.seconds_per_grid;
  return min((seconds * picture.rules.tokens_per_second).value, 0x1p32);
}

// Picture and audio start together. Each token has a turn, turn_of(time, the turn before); the
// lower turn goes first, and at a tie the picture.
template <class Origin, class Turn, class Put>
void mix_in_audio(const Picture& picture, const Origin& origin_of, const Turn& turn_of,
                  const Put& put) {
  double audio = 0;
  double audio_turn = turn_of(0.0, 0.0);
  const auto put_audio_before = [&](double turn) {
    while (audio < static_cast<double>(picture.segment.audio_tokens) && audio_turn < turn) {
      put(Segment::Kind::audio, Offset{audio, audio, audio}, audio_turn);
      audio_turn = turn_of(++audio, audio_turn);
    }
  };
  double turn = 0;
  picture.for_each_token(origin_of, [&](const Offset& offset) {
    turn = turn_of(offset.time, turn);
    put_audio_before(turn);
    put(Segment::Kind::video, offset, turn);
  });
  put_audio_before(0x1p62);
}

inline void with_chunked_audio(const Picture& picture, Placer& placer) {
  const auto origin_of = [&](double frame) {
    return Offset{floor(omni_time(picture, frame)), 0, 0};
  };
  if (picture.segment.audio_tokens == 0) return picture.place(placer, origin_of);
  const auto put_two_markers = [&] {
    placer.put_marker(0, 0);
    placer.put_run(Segment::Kind::text, 1);
  };
  const double chunk =
      floor((Real(picture.rules.tokens_per_second) * picture.rules.seconds_per_chunk).value);
  const auto chunk_of = [&](double time, double before) {
    return time >= (before + 1) * chunk ? before + 1 : before;
  };
  put_two_markers();
  Segment::Kind last_kind{};
  double last_chunk = 0;
  mix_in_audio(picture, origin_of, chunk_of, [&](Segment::Kind kind, Offset offset, double number) {
    // The model goes on from its last chunk, even if an earlier one reached further.
    if (kind != last_kind || number != last_chunk) placer.forget_recent();
    last_kind = kind;
    last_chunk = number;
    placer.put(kind, offset);
  });
  placer.move_on();
  put_two_markers();
}

inline void with_merged_audio(const Picture& picture, Placer& placer) {
  const auto origin_of = [&](double frame) { return Offset{omni_time(picture, frame), 0, 0}; };
  if (picture.segment.audio_tokens == 0) return picture.place(placer, origin_of);
  placer.put_run(Segment::Kind::text, 2);
  Segment::Kind last_kind{};
  mix_in_audio(
      picture, origin_of, [&](double time, double /*before*/) { return placer.at(time); },
      [&](Segment::Kind kind, Offset offset, double /*turn*/) {
        // The model goes on from the tail of whichever lasts longer.
        if (kind != last_kind) placer.forget_recent();
        last_kind = kind;
        placer.put(kind, offset);
      });
  placer.move_on();
  placer.put_run(Segment::Kind::text, 2);
}

// Point i of `count` from 0 to `last`, as torch.linspace takes it from the nearer end in float32,
// and rounded with ties to even.
inline double stretched(std::int64_t i, std::int64_t count, double last) {
  if (count == 1) return 0;
  const double step = (Real(last, true) / static_cast<double>(count - 1)).value;
  const Real unrounded = i < count / 2 ? Real(step) * static_cast<double>(i)
                                       : last - Real(step) * static_cast<double>(count - 1 - i);
  const double x = round_to_float(unrounded.value);
  const double nearest = floor(x + 0.5);
  return nearest - x == 0.5 && floor(nearest / 2) != nearest / 2 ? nearest - 1 : nearest;
}

inline void on_a_canvas(const Picture& thumbnail, Placer& placer) {
  const Segment::Slices& slices = thumbnail.segment.slices;
  const std::int64_t merge = thumbnail.rules.spatial_merge_size;
  const Picture slice{thumbnail.rules,
                      thumbnail.segment,
                      {1, slices.each.height / merge, slices.each.width / merge}};
  const bool is_sliced = slices.rows > 0;
  const Grid& size = thumbnail.size;
  const auto height =
      static_cast<double>(is_sliced ? slices.rows * slice.size.height : size.height);
  const auto width =
      static_cast<double>(is_sliced ? slices.columns * slice.size.width : size.width);

  const double before = placer.at(0) > 0 ? -1 : 0;
  placer.put_marker(before, before);
  for (std::int64_t i = 0; i < size.height * size.width; ++i) {
    placer.put(thumbnail.segment.kind, {0, stretched(i / size.width, size.height, height - 1),
                                        stretched(i % size.width, size.width, width - 1)});
  }
  placer.put_marker(height, width);
  const auto tall = static_cast<double>(slice.size.height);
  const auto wide = static_cast<double>(slice.size.width);
  for (double top = 0; is_sliced && top < height; top += tall) {
    if (top > 0) placer.put_marker(top - 1, width);
    for (double left = 0; left < width; left += wide) {
      placer.put_marker(top, left);
      slice.place(placer, [&](double /*frame*/) { return Offset{0, top, left}; });
      placer.put_marker(top + tall - 1, left + wide - 1);
    }
  }
  for (std::int64_t i = 0; i < slices.trailing_newlines; ++i) placer.put_marker(0, 0);
}

// All that the rest of positions/ knows of a VideoTime.
struct FamilyRule {
  void (*place)(const Picture&, Placer&);
  bool counts_seconds = false;
  bool frame_by_frame = false;  // a video's frames have other tokens between them
  int extra_columns = 0;
  // The audio tokens for so many frames of a spectrogram; null for a model that has none.
  std::int64_t (*audio_tokens)(std::int64_t frames, std::int64_t window) = nullptr;
  bool is_fractional = false;
  bool has_slices = false;
};

// In the order of VideoTime.
inline constexpr FamilyRule family_rules[] = {
    {.place = by_frame_index},
    {.place = by_seconds, .counts_seconds = true},
    {.place = as_separate_frames, .frame_by_frame = true},
    {.place = along_the_diagonal, .extra_columns = 1},
    {.place = with_chunked_audio,
     .counts_seconds = true,
     .audio_tokens = [](std::int64_t frames, std::int64_t /*window*/) { return (frames + 1) / 4; }},
    {.place = with_merged_audio,
     .counts_seconds = true,
     .audio_tokens =
         [](std::int64_t frames, std::int64_t window) {
           return frames / (2 * window) * 13 + (frames % (2 * window) + 7) / 8;
         },
     .is_fractional = true},
    {.place = on_a_canvas, .has_slices = true}};

// Of rules that have been checked.
inline const FamilyRule& rule_of(const MultimodalRules& rules) {
  return family_rules[static_cast<std::size_t>(rules.video_time) - 1];
}

}  // namespace ropekit::detail
