// Holds the GGUF section of docs/models.md against the table. With ROPEKIT_WRITE_DOCS set, it
// writes that section instead.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "ropekit/read/gguf/architectures.hpp"
#include "support/catch.hpp"
#include "support/model_list.hpp"

namespace test {
namespace {

const char* const path = ROPEKIT_SOURCE_DIR "/docs/models.md";
const std::string heading = "## GGUF, by `general.architecture`\n";

std::string section_from_table() {
  using ropekit::detail::gguf::architectures;
  return heading + "\n" + names_in(architectures) + "\nRefused:\n\n" + refusals_in(architectures);
}

TEST_CASE("the manual lists the architectures that the table has") {
  std::ostringstream stored;
  stored << std::ifstream(path).rdbuf();
  const std::string page = stored.str();
  const std::size_t start = page.find(heading);
  REQUIRE(start != std::string::npos);
  const std::size_t size = std::min(page.find("\n## ", start), page.size()) - start;

  if (std::getenv("ROPEKIT_WRITE_DOCS") != nullptr) {
    std::ofstream file(path);
    file << std::string(page).replace(start, size, section_from_table()) << std::flush;
    REQUIRE(file.good());
    return;
  }
  INFO("run gguf_test with ROPEKIT_WRITE_DOCS=1");
  CHECK(page.substr(start, size) == section_from_table());
}

}  // namespace
}  // namespace test
