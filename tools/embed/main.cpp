// `ropekit emit` alone, as cmake/write_plans.cmake calls it.
#include <cstdio>

#include "commands.hpp"
#include "cpp_names.hpp"
#include "ropekit/readers.hpp"

int main(int argc, char** argv) {
  using namespace ropekit;
  const auto fail = [](const std::string& text) {
    std::fprintf(stderr, "error: %s\n", text.c_str());
    return 1;
  };
  if (argc != 3 && argc != 5) return fail("usage: ropekit_emit emit MODEL [--namespace NAME]");
  cli::Arguments arguments;
  if (argc == 5) arguments.name_space = argv[4];
  if (const std::string fault = cli::namespace_fault(arguments.name_space); !fault.empty()) {
    return fail("the namespace is \"" + arguments.name_space + "\"; " + fault);
  }
  const Result<Model> model = readers::load_model(argv[2], {.on_warning = cli::warn});
  if (!model) return fail(model.error().message);
  const bool is_written = std::fputs(cli::run_emit(*model, arguments)->text.c_str(), stdout) >= 0 &&
                          std::fflush(stdout) == 0;
  return is_written ? 0 : fail("cannot write the header");
}
