#include "commands.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using ropekit::VideoTime;
  for (const auto time : {VideoTime::frame_index, VideoTime::seconds, VideoTime::separate_frames}) {
    const auto answer = ropekit::cli::answer_request({time, 2, 25, 8, 9},
                                                     {reinterpret_cast<const char*>(data), size});
    if (!answer && answer.error().message[0] == 0) std::abort();
  }
  return 0;
}
