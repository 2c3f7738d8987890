// Runs a test program on the instruction set in ROPEKIT_TEST_ISA, or skips it if the CPU has none.
#include <cstdio>
#include <cstdlib>

#include "ropekit/dispatch.hpp"

namespace {

[[maybe_unused]] const bool selected = [] {
  const auto status = ropekit::dispatch::use_instruction_set(std::getenv("ROPEKIT_TEST_ISA"));
  if (!status) {
    std::printf("compiled, not run: %s\n", status.error().message);
    std::exit(77);
  }
  std::printf("instruction set: %s\n", ropekit::dispatch::instruction_set());
  return true;
}();

}  // namespace
