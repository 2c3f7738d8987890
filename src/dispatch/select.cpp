// Picks the kernels. Compiled for the baseline, since it runs before anything is known.
#include <atomic>
#include <cstring>

#include "kernels.hpp"

#ifdef __AVX__
#error "this file must be built without AVX; see cmake/dispatch.cmake"
#endif

#if defined(ROPEKIT_X86_64) && !defined(ROPEKIT_STANDARD_CXX)
#define ROPEKIT_ASKS_THE_CPU
#ifdef _MSC_VER
#include <isa_availability.h>
extern "C" int __isa_available;  // Microsoft's runtime sets it at start-up
#else
#include <cpuid.h>
#endif
#endif

namespace ropekit::detail {
namespace {

// The tables that this machine can run, narrowest first.
struct Usable {
  const Kernels* tables[3] = {&baseline_kernels};
  int count = 1;
};

// Both runtimes also ask whether the operating system saves the wider registers.
Usable usable_kernels() {
  Usable usable;
#ifdef ROPEKIT_ASKS_THE_CPU
#ifdef _MSC_VER
  const bool has_avx2 = __isa_available >= __ISA_AVAILABLE_AVX2;
  const bool has_avx512 = __isa_available >= __ISA_AVAILABLE_AVX512;
#else
  __builtin_cpu_init();  // a static constructor may call a kernel before the runtime has done this
  // Clang 14's builtin does not know "f16c".
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
  if (has_avx2) usable.tables[usable.count++] = &avx2_kernels;
  if (has_avx2 && has_avx512) usable.tables[usable.count++] = &avx512_kernels;
#endif
  return usable;
}

std::atomic<const Kernels*> active = nullptr;

ROPEKIT_COLD const Kernels& first_kernels() {
  const Usable usable = usable_kernels();
  const Kernels* widest = usable.tables[usable.count - 1];
  const Kernels* chosen = nullptr;
  return active.compare_exchange_strong(chosen, widest) ? *widest : *chosen;
}

}  // namespace

ROPEKIT_EACH_TOKEN const Kernels& active_kernels() noexcept {
  const Kernels* kernels = active.load(std::memory_order_relaxed);
  return kernels != nullptr ? *kernels : first_kernels();
}

}  // namespace ropekit::detail

namespace ropekit::dispatch {

const char* instruction_set() noexcept { return detail::active_kernels().name; }

Status use_instruction_set(const char* name) noexcept {
  const detail::Usable usable = detail::usable_kernels();
  for (int i = usable.count - 1; i >= 0; --i) {
    if (name == nullptr || std::strcmp(name, usable.tables[i]->name) == 0) {
      detail::active = usable.tables[i];
      return {};
    }
  }
  return detail::argument_error("there are no {} kernels for this machine; it runs from {} to {}",
                                name, usable.tables[0]->name,
                                usable.tables[usable.count - 1]->name);
}

}  // namespace ropekit::dispatch
