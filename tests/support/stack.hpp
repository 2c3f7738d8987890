#pragma once

#include "support/sanitizers.hpp"

#if defined(__linux__) && !defined(ROPEKIT_TEST_SANITIZED)
#define ROPEKIT_TEST_CAN_MEASURE_STACK
#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "support/catch.hpp"

namespace test {

// The bytes of stack that `work` takes: it runs on a painted stack, and leaves its marks.
inline std::size_t stack_used_by(std::function<void()> work) {
  constexpr std::size_t size = 1 << 20;
  constexpr char paint = 0x5a;
  char* const stack = static_cast<char*>(std::aligned_alloc(1 << 16, size));
  std::memset(stack, paint, size);
  struct Job {
    std::function<void()> work;
    const char* top;
  } job{std::move(work), nullptr};
  const auto run = [](void* argument) -> void* {
    Job& own = *static_cast<Job*>(argument);
    own.top = static_cast<const char*>(__builtin_frame_address(0));
    own.work();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, size);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, run, &job) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  const auto used = job.top - std::find_if(stack, stack + size, [](char c) { return c != paint; });
  std::free(stack);
  return static_cast<std::size_t>(used);
}

}  // namespace test
#endif
