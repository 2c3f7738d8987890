// Tells the batch, the tokens and the heads of tensors from their shapes, without a guess.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ropekit/core/view.hpp"
#include "safetensors.hpp"

namespace ropekit::cli {

// A tensor, and what is known of it.
struct Clues {
  std::string name{};
  const safetensors::Tensor* tensor{};
  std::optional<std::int64_t> tokens{};  // of one sequence, as its positions have them
  int heads{};                           // as the model has them; 0 if it does not say
};

// How the tokens of a tensor must compare with those of the others.
enum class Tokens {
  same,
  // In the other two, the tensors are Q, its result, K and its result.
  keys_may_be_more,  // The positions then need only suit Q or K.
  unrelated,
};

// A layout for each tensor. A head has one of `widths`, where -1 stands for any. `layout` is the
// name of the only one to try, or empty.
Result<std::vector<Layout>> lay_out(const std::vector<Clues>& tensors, Tokens tokens,
                                    const std::vector<std::int64_t>& widths,
                                    const std::string& layout);

// "q is F32 [2, 3]; " and then what is wanted.
Error mismatch(const std::string& name, const safetensors::Tensor& tensor,
               const std::string& wanted);

}  // namespace ropekit::cli
