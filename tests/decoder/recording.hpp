// One of the tiny checkpoints, with the prompt and results that make_checkpoints.py recorded.
#pragma once

#include <cstring>

#include "decoder.hpp"
#include "ropekit/multimodal/prompt.hpp"

namespace decoder {

inline constexpr float logit_tolerance = 1e-4F;

inline float distance(const Matrix& a, const Matrix& b) {
  return (a - b).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
}

inline Matrix matrix_in(const ropekit::safetensors::File& file, const std::string& name) {
  const auto& tensor = *file.find(name);
  Matrix out(tensor.shape[0], tensor.shape[1]);
  std::memcpy(out.data(), tensor.bytes.data(), tensor.bytes.size());
  return out;
}

struct Recording {
  explicit Recording(const std::filesystem::path& folder, const ropekit::LoadOptions& options = {},
                     const char* results = "expected.safetensors")
      : checkpoint(*Checkpoint::load(folder, options)),
        file(*ropekit::safetensors::File::read(folder / results)),
        logits(matrix("logits")),
        tokens(integers("tokens")) {
    request.tokens.assign(tokens.begin(), tokens.end() - logits.rows());
    if (!checkpoint.rope.multimodal) return;
    const std::vector<std::int32_t> size = integers("grid");
    const ropekit::Grid grids[] = {{size[0], size[1], size[2]}};
    request.positions = *ropekit::prompt_positions(
        *checkpoint.rope.multimodal, {.input_ids = request.tokens, .image_grid_thw = grids});
    request.image = matrix("image");
    for (int i = 0; file.find("deepstack" + std::to_string(i)); ++i) {
      request.deepstack.push_back(matrix("deepstack" + std::to_string(i)));
    }
  }

  Matrix matrix(const std::string& name) const { return matrix_in(file, name); }

  std::vector<std::int32_t> integers(const std::string& name) const {
    const auto& tensor = *file.find(name);
    std::vector<std::int32_t> out(tensor.bytes.size() / 4);
    std::memcpy(out.data(), tensor.bytes.data(), tensor.bytes.size());
    return out;
  }

  // How far the logits are from transformers'; infinite if a token differs.
  float error_of(const Forward& forward) const {
    std::vector<Request> batch{request};
    const Matrix got = generate(forward, batch, logits.rows())->front();
    return batch[0].tokens == tokens ? distance(got, logits) : HUGE_VALF;
  }

  Checkpoint checkpoint;
  ropekit::safetensors::File file;
  Matrix logits;
  std::vector<std::int32_t> tokens;  // the prompt and what followed
  Request request;
};

}  // namespace decoder
