// Holds the part of docs/models.md that is about configs against the tables. With
// ROPEKIT_WRITE_DOCS set, it writes that part first.
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "configs.hpp"
#include "support/model_list.hpp"

namespace {

using test::names_in;

std::string configs_part() {
  using namespace ropekit::detail::config;
  std::string part = "## Configs, by `model_type`\n";
  const auto add = [&](const char* title, const std::string& body) {
    part.append("\n").append(title).append("\n\n").append(body);
  };
  add("All layers rotate alike:", names_in(uniform_families));
  add("Some layers do not rotate, or none does:", names_in(layered_families));
  add("Local and global layers rotate differently:", names_in(local_rope_families));
  add("Latent attention:", names_in(latent_families));
  add("Several position axes, and vision towers:", names_in(several_axes_families));
  add("Drafts, embedding models and native formats:", names_in(drafts_and_formats));
  add("The formats of other engines:", names_in(engine_formats));
  add("Diffusion transformers, by `_class_name`:", names_in(diffusion_families));
  add("Refused:", test::refusals_in(configs::all_families()));
  add("## Types whose attention is described", names_in(attention::families));
  add("## Models whose multimodal positions ropekit builds", names_in(prompt_families));
  return part + "\n";
}

}  // namespace

TEST_CASE("the manual lists the models that the tables have") {
  const char* const path = ROPEKIT_SOURCE_DIR "/docs/models.md";
  std::ostringstream file;
  file << std::ifstream(path).rdbuf();
  const std::string page = file.str();
  const std::string current =
      page.substr(0, page.find("## Configs")) + configs_part() + page.substr(page.find("## GGUF"));
  if (std::getenv("ROPEKIT_WRITE_DOCS") != nullptr) {
    std::ofstream(path) << current;
    return;
  }
  const bool is_current = page == current;
  INFO("run config_test with ROPEKIT_WRITE_DOCS=1");
  CHECK(is_current);
}
