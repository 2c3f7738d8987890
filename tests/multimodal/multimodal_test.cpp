#include "ropekit/multimodal/prompt.hpp"

#include "support/checks.hpp"

namespace {

using namespace ropekit;
using Row = std::vector<std::int32_t>;

constexpr MultimodalRules qwen2{VideoTime::frame_index, 2, 0, 4, 5};
constexpr MultimodalRules qwen2_5{VideoTime::seconds, 2, 2, 4, 5};
constexpr MultimodalRules qwen3{VideoTime::separate_frames, 2, 0, 4, 5};

Result<PromptPositions> of(const MultimodalRules& rules, const std::vector<Segment>& segments) {
  return prompt_positions(rules, segments);
}

Row axis(const PromptPositions& positions, int which) {
  const auto tokens = std::ssize(positions.ids) / 3;
  return {positions.ids.begin() + which * tokens, positions.ids.begin() + (which + 1) * tokens};
}

TEST_CASE("pitfall: each request has its own delta") {
  const PromptPositions image = *of(qwen2, {Segment::text(2), Segment::image({1, 4, 6})});
  CHECK(axis(image, 0) == Row{0, 1, 2, 2, 2, 2, 2, 2});
  CHECK(axis(image, 1) == Row{0, 1, 2, 2, 2, 3, 3, 3});
  CHECK(axis(image, 2) == Row{0, 1, 2, 3, 4, 2, 3, 4});
  CHECK(image.image_tokens == Row{2, 3, 4, 5, 6, 7});
  CHECK(image.delta == -3);
  CHECK(*decode_position(8, image.delta) == 5);
  CHECK(of(qwen2, {Segment::text(8)})->delta == 0);

  const auto longer = of(qwen3, {Segment::text(4), Segment::image({1, 16, 16}), Segment::text(14)});
  CHECK(longer->delta == -56);
  CHECK(*decode_position(82, longer->delta) == 26);
}

TEST_CASE("pitfall: padding does not move the generated tokens") {
  const Grid images[] = {{1, 4, 4}};
  const auto padded = [&](std::size_t left, std::size_t right) {
    Row ids{1, 4, 4, 4, 4, 1};  // The text lies at 0 and 3, and the image at 1 and 2.
    Row mask(ids.size(), 1);
    for (Row* row : {&ids, &mask}) {
      row->insert(row->begin(), left, 0);
      row->insert(row->end(), right, 0);
    }
    return *prompt_positions(qwen3, {ids, mask, images});
  };
  for (const PromptPositions& prompt : {padded(0, 0), padded(5, 0), padded(0, 3)}) {
    CHECK(prompt.next_position == 4);
    CHECK(*decode_position(prompt, 0) == 4);
    CHECK(*decode_position(prompt, 7) == 11);
    CHECK(*decode_position(prompt, max_position - 4) == max_position);
    CHECK_REFUSED(invalid_argument, "outside", decode_position(prompt, max_position - 3));
    CHECK_REFUSED(invalid_argument, "outside", decode_position(prompt, -1));
  }
}

TEST_CASE("pitfall: video time is rounded down last") {
  const PromptPositions video = *of(qwen2_5, {Segment::video({4, 2, 2}, 0.75), Segment::text(1)});
  CHECK(axis(video, 0) == Row{0, 1, 3, 4, 5});
  CHECK(axis(video, 1) == Row{0, 0, 0, 0, 5});
  CHECK(video.video_tokens == Row{0, 1, 2, 3});
  CHECK(axis(*of(qwen2, {Segment::video({3, 2, 2}, 9), Segment::text(1)}), 0) == Row{0, 1, 2, 3});
}

TEST_CASE("pitfall: video time is a float32 product") {
  const PromptPositions video = *of(
      qwen2_5, {Segment::text(1), Segment::video({4, 2, 2}, 0.8333333134651184), Segment::text(1)});
  CHECK(axis(video, 0) == Row{0, 1, 2, 4, 6, 7});
  CHECK(video.delta == 2);
}

TEST_CASE("token ids give the positions of their segments") {
  const Row ids{0, 0, 1, 5, 5, 1, 5, 5, 4, 4, 1};
  const Row mask{0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  const Grid videos[] = {{2, 2, 4}};
  const Grid images[] = {{1, 2, 2}, {1, 2, 2}};
  const PromptPositions got = *prompt_positions(qwen3, {ids, mask, images, videos});
  CHECK(axis(got, 0) == Row{0, 0, 0, 1, 1, 3, 4, 4, 6, 7, 8});
  CHECK(axis(got, 2) == Row{0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(got.video_tokens == Row{3, 4, 6, 7});
  CHECK(got.image_tokens == Row{8, 9});
  CHECK(got.delta == 0);

  const PromptPositions frames = *of(qwen3, {Segment::video(videos[0]), Segment::text(1)});
  CHECK(axis(frames, 2) == Row{0, 1, 2, 3, 4});
  CHECK(prompt_positions(qwen3, {Row(4, 5), {}, {}, videos})->ids ==
        of(qwen3, {Segment::video(videos[0])})->ids);
  CHECK(prompt_positions(qwen2, Prompt{})->ids.empty());
}

TEST_CASE("prompts that do not match their grids are refused") {
  const Grid two_tokens[] = {{1, 2, 4}};
  const double seconds[] = {1, 1};
  const auto with = [&](const Row& ids) { return prompt_positions(qwen2, {ids, {}, two_tokens}); };
  REQUIRE_OK(with({1, 4, 4}));
  CHECK_REFUSED(invalid_argument, "image_grid_thw[0] needs 2 tokens in a row, but the prompt has 1",
                with({1, 4}));
  CHECK_REFUSED(invalid_argument, "image_grid_thw[0] needs 2", with({4, 1, 4}));
  CHECK_REFUSED(invalid_argument, "too few: token 2", with({4, 4, 4}));
  CHECK_REFUSED(invalid_argument, "tokens for only 0", with({1}));
  CHECK_REFUSED(invalid_argument, "video_grid_thw has 0 grids", with({4, 4, 5}));
  CHECK_REFUSED(invalid_argument, "attention_mask has 1",
                prompt_positions(qwen2, {Row{1, 1}, Row{1}}));
  CHECK_REFUSED(invalid_argument, "attention_mask[0] is 2",
                prompt_positions(qwen2, {Row{1}, Row{2}}));
  CHECK_REFUSED(invalid_argument, "second_per_grid_ts has 2",
                prompt_positions(qwen2_5, {Row{5, 5}, {}, {}, two_tokens, seconds}));
}

TEST_CASE("audio and slices that do not match their tokens are refused") {
  const MultimodalRules omni{.video_time = VideoTime::chunked_audio,
                             .tokens_per_second = 25,
                             .video_token_id = 5,
                             .audio_token_id = 8,
                             .audio_start_token_id = 9};
  const Grid video[] = {{2, 2, 2}};
  const auto with = [&](const Row& ids, const Row& audio, std::size_t videos) {
    return prompt_positions(
        omni,
        {.input_ids = ids, .video_grid_thw = std::span(video, videos), .audio_seqlens = audio});
  };
  CHECK(with({9, 8, 8, 1}, {8}, 0)->audio_tokens == Row{1, 2});
  CHECK_REFUSED(invalid_argument, "audio_seqlens[0] needs 3 tokens", with({9, 8, 8, 1}, {12}, 0));
  CHECK_REFUSED(invalid_argument, "audio_seqlens has 0 lengths, too few", with({9, 8, 1}, {}, 0));
  CHECK_REFUSED(invalid_argument, "audio_seqlens has 2 lengths", with({9, 8, 1}, {4, 4}, 0));
  CHECK(with({2, 9, 5, 5, 8, 1, 1}, {4}, 1)->video_tokens == Row{2, 3});
  CHECK_REFUSED(invalid_argument, "video_grid_thw[0] needs 2 tokens",
                with({2, 9, 5, 8, 1, 1}, {4}, 1));
  CHECK_REFUSED(invalid_argument, "its video has 1", with({2, 9, 5, 5, 8, 1, 1}, {8}, 1));
  CHECK_REFUSED(invalid_argument, "end markers", with({2, 9, 5, 5, 8, 1}, {4}, 1));
  CHECK_REFUSED(invalid_argument, "no place",
                of(qwen2, {{.kind = Segment::Kind::video, .grid = video[0], .audio_tokens = 1}}));

  MultimodalRules ernie = qwen2;
  ernie.temporal_merge_size = 2;
  CHECK_REFUSED(invalid_argument, "3 frames", of(ernie, {Segment::video({3, 2, 2})}));

  const MultimodalRules canvas{.video_time = VideoTime::canvas,
                               .image_token_id = 4,
                               .image_start_id = 2,
                               .image_end_id = 3,
                               .slice_start_id = 6,
                               .slice_end_id = 7,
                               .newline_id = 13};
  const Grid crops[] = {{1, 2, 2}, {1, 2, 2}, {1, 2, 4}};
  const auto sliced = [&](const Row& ids, std::size_t count) {
    return prompt_positions(canvas, {ids, {}, std::span(crops, count)});
  };
  REQUIRE_OK(sliced({2, 4, 3, 6, 4, 7}, 2));
  CHECK_REFUSED(invalid_argument, "image_start_id", sliced({4, 3}, 1));
  CHECK_REFUSED(invalid_argument, "slice_end_id", sliced({2, 4, 3, 6, 4}, 2));
  CHECK_REFUSED(invalid_argument, "target_sizes has 1 grids", sliced({2, 4, 3, 6, 4, 7}, 1));
  CHECK_REFUSED(invalid_argument, "differ in size", sliced({2, 4, 3, 6, 4, 7, 6, 4, 4, 7}, 3));
}

TEST_CASE("a plain grid runs fastest on its last axis") {
  const auto grid = [](const std::vector<GridAxis>& axes) { return grid_positions(axes); };
  CHECK(*grid({{1, 7}, {2, -1}, {3}}) ==
        Row{7, 7, 7, 7, 7, 7, -1, -1, -1, 0, 0, 0, 0, 1, 2, 0, 1, 2});
  CHECK_REFUSED(invalid_argument, "0 axes", grid({}));
  CHECK_REFUSED(invalid_argument, "at least 1", grid({{0}}));
  CHECK_REFUSED(invalid_argument, "limit", grid({{1 << 16}, {1 << 16}}));
  CHECK_REFUSED(invalid_argument, "limit", grid({{2, max_position}}));
}

TEST_CASE("bad grids and overflow are refused") {
  CHECK_REFUSED(invalid_argument, "spatial_merge_size 2 divides",
                of(qwen2, {Segment::image({1, 3, 2})}));
  CHECK_REFUSED(invalid_argument, "positive", of(qwen2, {Segment::image({0, 2, 2})}));
  CHECK_REFUSED(invalid_argument, "overflows",
                of(qwen2, {Segment::image({1LL << 40, 1LL << 40, 2})}));
  CHECK_REFUSED(invalid_argument, "overflows",
                of(qwen2, {Segment::text(max_sequence_length), Segment::text(1)}));
  CHECK_REFUSED(invalid_argument, "-1 tokens", of(qwen2, {Segment::text(-1)}));
  CHECK_REFUSED(invalid_argument, "seconds per grid is -1",
                of(qwen2_5, {Segment::video({2, 2, 2}, -1)}));
  CHECK_REFUSED(invalid_argument, "video_time", of({}, {}));
  const Segment long_video = Segment::video({3, 2, 2}, 0x1p29 - 32);  // ends at 2^31 - 128
  CHECK(axis(*of(qwen2_5, {long_video, Segment::text(127)}), 0).back() == max_position);
  CHECK_REFUSED(invalid_argument, "overflows", of(qwen2_5, {long_video, Segment::text(128)}));
  CHECK(*decode_position(max_position, 0) == max_position);
  CHECK_REFUSED(invalid_argument, "outside", decode_position(max_position, 1));
  CHECK_REFUSED(invalid_argument, "outside", decode_position(3, -4));
  CHECK_REFUSED(invalid_argument, "outside", decode_position(INT64_MAX, INT64_MAX));
  const Grid odd[] = {{1, 2, 3}};
  CHECK_REFUSED(invalid_argument, "divides", patch_positions(odd, 2));
}

}  // namespace
