// Every model family that ropekit knows. family.hpp explains the columns, and a row gives only what
// differs from Llama. A test writes docs/models.md from these tables.
#pragma once

#include <span>
#include <string_view>

#include "ropekit/read/json/families/diffusion.hpp"
#include "ropekit/read/json/families/latent.hpp"
#include "ropekit/read/json/families/layered.hpp"
#include "ropekit/read/json/families/multimodal.hpp"
#include "ropekit/read/json/families/refused.hpp"
#include "ropekit/read/json/families/uniform.hpp"

namespace ropekit::detail::config {

inline constexpr std::span<const Family> family_tables[] = {
    uniform_families,   layered_families,   latent_families, multimodal_families,
    drafts_and_formats, diffusion_families, refused_families};

// For a model type that is not in the table: Llama, but a key that states the window is believed.
inline constexpr Family unknown_family{
    .head_dim_key = "head_dim attention_head_dim kv_channels",
    .theta = {1e4, "rope_theta rotary_emb_base rope_embedding_base"},
    .window = {.place = Window::front,
               .fraction_key = "partial_rotary_factor rotary_pct",
               .width_key = "rotary_dim"}};

// Null if there is none.
template <class Test>
const Family* first_family(const Test& test) {
  for (const std::span<const Family> table : family_tables) {
    for (const Family& row : table) {
      if (test(row)) return &row;
    }
  }
  return nullptr;
}

inline const Family* find_family(std::string_view name,
                                 std::string_view Family::*column = &Family::names) {
  return first_family([&](const Family& row) { return is_among(name, row.*column); });
}

}  // namespace ropekit::detail::config
