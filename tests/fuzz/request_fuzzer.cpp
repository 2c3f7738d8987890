#include <cstdlib>

#include "ropekit/read/json/request.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using ropekit::VideoTime;
  ropekit::MultimodalRules rules{.tokens_per_second = 25,
                                 .image_token_id = 4,
                                 .video_token_id = 5,
                                 .audio_token_id = 8,
                                 .audio_start_token_id = 9,
                                 .image_start_id = 2,
                                 .image_end_id = 3,
                                 .slice_start_id = 11,
                                 .slice_end_id = 12,
                                 .newline_id = 13};
  if (size % 4 == 0) rules.temporal_merge_size = 2;
  if (size % 4 == 1) {
    rules.video_start_token_id = 6;
    rules.video_end_token_id = 7;
  }
  for (int time = 1; time <= static_cast<int>(VideoTime::canvas); ++time) {
    rules.video_time = static_cast<VideoTime>(time);
    const auto answer =
        ropekit::request_positions(rules, {reinterpret_cast<const char*>(data), size});
    if (!answer && answer.error().message[0] == 0) std::abort();
  }
  return 0;
}
