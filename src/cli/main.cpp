#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>

#include "commands.hpp"

namespace ropekit::cli {
namespace {

Result<Output> run(const Arguments& arguments) {
  static const std::map<std::string, decltype(&run_plan)> commands{
      {"plan", run_plan},       {"diff", run_diff},   {"check", run_check},
      {"vectors", run_vectors}, {"apply", run_apply}, {"positions", run_positions},
      {"table", run_table},     {"emit", run_emit}};
  if (arguments.command.empty()) return Output{arguments.answer};
  const Result<Model> loaded =
      (arguments.command == "diff" ? load_as_run : load)(arguments.model, arguments.options);
  ROPEKIT_TRY(loaded);
  const Result<Model> model = with_layer_overridden(*loaded, arguments);
  ROPEKIT_TRY(model);
  return commands.at(arguments.command)(*model, arguments);
}

Exit run_and_print(std::span<char* const> words) {
  const Result<Arguments> arguments = parse_arguments(words);
  if (!arguments) {
    std::fprintf(stderr, "error: %s\nSee `ropekit --help`.\n", arguments.error().message);
    return Exit::bad_usage;
  }
  const Result<Output> output = run(*arguments);
  if (!output) {
    std::fprintf(stderr, "error: %s\n", output.error().message);
    return Exit::bad_input;
  }
  if (std::fputs(output->text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    std::fprintf(stderr, "error: cannot write the output: %s\n", std::strerror(errno));
    return Exit::bad_input;
  }
  return output->status;
}

}  // namespace
}  // namespace ropekit::cli

int main(int argc, char** argv) {
  // Past a limit on file size, a write then fails and can be undone.
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_new_handler([] {
    std::fputs("error: out of memory\n", stderr);
    std::_Exit(static_cast<int>(ropekit::cli::Exit::bad_input));
  });
  return static_cast<int>(ropekit::cli::run_and_print({argv + 1, argv + argc}));
}
