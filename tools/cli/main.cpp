#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include "commands.hpp"
#include "ropekit/core/version.hpp"

namespace ropekit::cli {
namespace {

constexpr int bad_input = 1;
constexpr int bad_usage = 2;

Result<std::string> run(const Arguments& arguments) {
  if (arguments.command == "--help") return std::string(help);
  if (arguments.command == "--version") return "ropekit " + std::string(version) + "\n";
  const Result<Model> model = load(arguments);
  ROPEKIT_TRY(model);
  if (arguments.command == "plan") return run_plan(*model, arguments);
  if (arguments.command == "apply") return run_apply(*model, arguments);
  if (arguments.command == "positions") return run_positions(*model, arguments);
  if (arguments.command == "table") return run_table(*model, arguments);
  return run_emit(*model, arguments);
}

int run_and_print(std::span<const std::string_view> words) {
  const Result<Arguments> arguments = parse_arguments(words);
  if (!arguments) {
    std::fprintf(stderr, "error: %s\nSee `ropekit --help`.\n", arguments.error().message);
    return bad_usage;
  }
  const Result<std::string> output = run(*arguments);
  if (!output) {
    std::fprintf(stderr, "error: %s\n", output.error().message);
    return bad_input;
  }
  if (std::fputs(output->c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    std::fprintf(stderr, "error: cannot write the output: %s\n", std::strerror(errno));
    return bad_input;
  }
  return 0;
}

}  // namespace
}  // namespace ropekit::cli

int main(int argc, char** argv) {
  // Past a limit on file size, a write then fails and can be undone.
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_new_handler([] {
    std::fputs("error: out of memory\n", stderr);
    std::_Exit(ropekit::cli::bad_input);
  });
  return ropekit::cli::run_and_print(std::vector<std::string_view>(argv + 1, argv + argc));
}
