// What the layers of one forward pass share: the tokens, where they lie and where their keys go.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "checkpoint.hpp"
#include "ropekit/dispatch.hpp"
#include "ropekit/multimodal/segments.hpp"

namespace decoder {

struct Request {
  std::vector<std::int32_t> tokens{};  // the prompt, then what has been generated
  // Empty for text. With an image, from ropekit::prompt_positions.
  ropekit::PromptPositions positions{};
  Matrix image{};                   // one row for each of positions.image_tokens
  std::vector<Matrix> deepstack{};  // the same, for each level
};

// The tokens [begin, end) of one request, from `row` of the packed batch on.
struct Span {
  const Request* request;
  Index sequence, begin, end, row;
};

class Step {
 public:
  // Packs each request's tokens from `cached[i]` on. A sequence has `capacity` slots of the cache.
  static Result<Step> make(const std::vector<Request>& requests, const std::vector<Index>& cached,
                           Index capacity);

  // cos and sin are computed for the first layer that asks, and reused by all with that plan.
  Result<ropekit::Rotation> rotation(const ropekit::Plan& plan);
  std::int64_t position(Index row) const { return positions_[0][static_cast<std::size_t>(row)]; }

  std::vector<Span> spans;
  std::vector<std::int32_t> tokens;
  std::vector<std::int64_t> slots;
  Index capacity = 0;

 private:
  struct Table {
    std::vector<float> storage;
    ropekit::Rotation rotation;
  };

  std::vector<std::int64_t> positions_[3];
  std::map<const ropekit::Plan*, Table> tables_;
};

}  // namespace decoder
