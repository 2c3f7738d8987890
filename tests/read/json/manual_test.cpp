// Holds docs/models.md against the tables. With ROPEKIT_WRITE_DOCS set, it writes the page first.
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "configs.hpp"
#include "ropekit/read/gguf/architectures.hpp"

namespace {

// The names of the rows that load, sorted, in lines of up to 100 columns.
std::string names_in(const auto& rows) {
  std::set<std::string_view> names;
  for (const auto& row : rows) {
    if constexpr (requires { row.variant; }) {
      if (!row.refusal.empty() && row.variant.key.empty()) continue;
    } else if constexpr (requires { row.refusal; }) {
      if (!row.refusal.empty()) continue;
    }
    for (const std::string_view name : ropekit::detail::words_of(row.names)) names.insert(name);
  }
  std::string lines = "```text";
  std::size_t column = 100;
  for (const std::string_view name : names) {
    const bool fits = column + 1 + name.size() <= 100;
    column = (fits ? column + 1 : 0) + name.size();
    lines.append(fits ? " " : "\n").append(name);
  }
  return lines + "\n```\n";
}

std::string refusals_in(const auto& rows) {
  std::string lines;
  for (const auto& row : rows) {
    if (row.refusal.empty()) continue;
    lines.append("| `").append(row.names).append("` | ").append(row.refusal).append(" |\n");
  }
  return lines;
}

std::string models_page() {
  using namespace ropekit::detail::config;
  using ropekit::detail::gguf::architectures;
  const std::string table = "| Name | Reason |\n|---|---|\n";
  std::string page =
      "# Models\n\n"
      "Generated from the tables in `read/json/families/` and `read/gguf/architectures.hpp`. A wrapper "
      "that nests\none of these types in its config loads too. [Configs](configs.md) and "
      "[GGUF](gguf.md) say how each\nwas checked, and what happens to a name that is not here.\n\n"
      "## Configs, by `model_type`\n";
  const auto add = [&](const char* title, const std::string& body) {
    page.append("\n").append(title).append("\n\n").append(body);
  };
  add("All layers rotate alike:", names_in(uniform_families));
  add("Layers differ, or do not rotate:", names_in(layered_families));
  add("Latent attention:", names_in(latent_families));
  add("Several position axes, and vision towers:", names_in(multimodal_families));
  add("Drafts, embedding models and native formats:", names_in(drafts_and_formats));
  add("Diffusion transformers, by `_class_name`:", names_in(diffusion_families));
  add("Refused:", table + refusals_in(configs::all_families()));
  add("## Models whose multimodal positions ropekit builds", names_in(prompt_families));
  add("## GGUF, by `general.architecture`", names_in(architectures));
  add("Refused:", table + refusals_in(architectures));
  return page;
}

}  // namespace

TEST_CASE("the manual lists the models that the tables have") {
  const char* const path = ROPEKIT_SOURCE_DIR "/docs/models.md";
  if (std::getenv("ROPEKIT_WRITE_DOCS") != nullptr) std::ofstream(path) << models_page();
  std::ostringstream written;
  written << std::ifstream(path).rdbuf();
  const bool is_current = written.str() == models_page();
  INFO("run config_test with ROPEKIT_WRITE_DOCS=1");
  CHECK(is_current);
}
