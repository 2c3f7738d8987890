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

constexpr int bad_input = 1;
constexpr int bad_usage = 2;
constexpr int found_something = 3;

Result<Output> run(const Arguments& arguments) {
  static const std::map<std::string, decltype(&run_plan)> commands{
      {"plan", run_plan},       {"diff", run_diff},   {"check", run_check},
      {"vectors", run_vectors}, {"apply", run_apply}, {"positions", run_positions},
      {"table", run_table},     {"emit", run_emit}};
  if (arguments.command.empty()) return Output{arguments.answer};
  const Result<Model> model = load(arguments.model, arguments.options);
  ROPEKIT_TRY(model);
  return commands.at(arguments.command)(*model, arguments);
}

int run_and_print(std::span<char* const> words) {
  const Result<Arguments> arguments = parse_arguments(words);
  if (!arguments) {
    std::fprintf(stderr, "error: %s\nSee `ropekit --help`.\n", arguments.error().message);
    return bad_usage;
  }
  const Result<Output> output = run(*arguments);
  if (!output) {
    std::fprintf(stderr, "error: %s\n", output.error().message);
    return bad_input;
  }
  if (std::fputs(output->text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    std::fprintf(stderr, "error: cannot write the output: %s\n", std::strerror(errno));
    return bad_input;
  }
  return output->has_findings ? found_something : 0;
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
  return ropekit::cli::run_and_print({argv + 1, argv + argc});
}
