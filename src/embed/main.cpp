// `ropekit emit` alone, as cmake/write_plans.cmake calls it.
#include <cstdio>

#include "commands.hpp"
#include "emit.hpp"
#include "ropekit/readers.hpp"

int main(int argc, char** argv) {
  using namespace ropekit;
  const auto fail = [](const std::string& text) {
    std::fprintf(stderr, "error: %s\n", text.c_str());
    return 1;
  };
  const char* const usage =
      "usage: ropekit_emit emit MODEL [--namespace NAME] [--like TYPE] [--ignore KEY]... "
      "[--lenient]";
  if (argc < 3) return fail(usage);
  cli::Arguments arguments{.options = {.on_warning = cli::warn}};
  for (int i = 3; i < argc; ++i) {
    const std::string_view option = argv[i];
    const bool has_value = i + 1 < argc;
    if (option == "--lenient") {
      arguments.options.policy = Policy::lenient;
    } else if (option == "--namespace" && has_value) {
      arguments.name_space = argv[++i];
    } else if (option == "--like" && has_value) {
      arguments.options.like = argv[++i];
    } else if (option == "--ignore" && has_value) {
      arguments.options.ignore.emplace_back(argv[++i]);
    } else {
      return fail(usage);
    }
  }
  if (const std::string fault(cli::namespace_fault(arguments.name_space)); !fault.empty()) {
    return fail("the namespace is \"" + arguments.name_space + "\"; " + fault);
  }
  const Result<Model> model = readers::load_model(argv[2], arguments.options);
  if (!model) return fail(model.error().message);
  const bool is_written = std::fputs(cli::run_emit(*model, arguments)->text.c_str(), stdout) >= 0 &&
                          std::fflush(stdout) == 0;
  return is_written ? 0 : fail("cannot write the header");
}
