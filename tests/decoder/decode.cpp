// usage: decode CHECKPOINT COUNT < prompt's token ids
// Prints COUNT greedy token ids, and its progress on stderr.
#include <iostream>
#include <iterator>

#include "decoder.hpp"

namespace {

using namespace decoder;

Status run(const char* folder, Index count) {
  const auto checkpoint = Checkpoint::load(folder);
  ROPEKIT_TRY(checkpoint);
  auto made = Decoder::make(*checkpoint);
  ROPEKIT_TRY(made);
  Decoder model = *std::move(made);
  std::vector<Request> batch{{.tokens = {std::istream_iterator<std::int32_t>(std::cin), {}}}};
  if (!std::cin.eof()) return error("the prompt must be token ids with spaces between");
  Index token = 0;
  const Hook progress = [&](int layer, const Step& step, Matrix&) {
    if (step.tokens.size() > 1) std::cerr << "\r  prefill: layer " << layer + 1 << std::flush;
    return Status{};
  };
  ROPEKIT_TRY(generate(
      [&](Step& step) {
        if (token++ % 16 == 15) std::cerr << "\r  token " << token << " of " << count << "     ";
        return model.forward(step, progress);
      },
      batch, count));
  std::cerr << '\n';
  std::copy(batch[0].tokens.end() - count, batch[0].tokens.end(),
            std::ostream_iterator<std::int32_t>(std::cout, "\n"));
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const Index count = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 0;
  if (count < 1) {
    std::cerr << "usage: decode CHECKPOINT COUNT < token ids\n";
    return 2;
  }
  const Status status = run(argv[1], count);
  if (!status) std::cerr << "error: " << status.error().message << '\n';
  return status ? 0 : 1;
}
