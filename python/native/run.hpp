// Runs a Call on several threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

#include "ropekit/dispatch.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ropekit::python {

// Most of a long call's time goes to the page faults of its new output. NumPy gives this hint for
// its own large arrays, and PyTorch does not.
inline void prefer_huge_pages([[maybe_unused]] const void* data,
                              [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t huge_page = 2 << 20;
  if (bytes < 2 * huge_page) return;
  const std::size_t skipped = (0 - reinterpret_cast<std::uintptr_t>(data)) % huge_page;
  madvise(const_cast<char*>(static_cast<const char*>(data)) + skipped,
          (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

// Threads to run on: the framework's own if it lends them, and else new ones.
struct Threads {
  using Work = void (*)(std::int64_t begin, std::int64_t end, void* context);
  // This is torch_parallel_for, of PyTorch's stable C interface.
  using ParallelFor = std::int32_t (*)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                                       Work work, void* context);
  int count;
  ParallelFor pool;

  // The least work that repays a thread.
  std::int64_t bytes_each() const { return pool != nullptr ? 1 << 17 : 1 << 21; }
};

// There are more parts than threads, so that one which starts late holds up no other.
struct SharedCall {
  const detail::Call& call;
  int parts;
  std::atomic<int> next = 0;

  static void work(std::int64_t /*begin*/, std::int64_t /*end*/, void* context) {
    SharedCall& shared = *static_cast<SharedCall*>(context);
    for (int part = shared.next++; part < shared.parts; part = shared.next++) {
      detail::active_kernels().run(shared.call, {part, shared.parts});
    }
  }
};

inline Status run_on_threads(const detail::Call& call, Threads threads) {
  double bytes = 0;  // The sizes have not been checked yet.
  for (int i = 0; i < call.count; ++i) {
    const Layout& l = call.tensors[i]->in_layout;
    bytes += static_cast<double>(l.batch * l.tokens) * static_cast<double>(l.heads * l.head_dim) *
             detail::size_of(call.tensors[i]->in_type);
  }
  const auto count = static_cast<int>(
      std::min<double>(threads.count, bytes / static_cast<double>(threads.bytes_each())));
  if (count <= 1) return detail::dispatch_call(call, {});

  ROPEKIT_TRY(detail::active_kernels().check(call));
  SharedCall shared{call, 4 * count};
  std::vector<std::thread> helpers;
  if (threads.pool != nullptr) {
    // Its threads spin after each operator, so new ones would have to fight them for the cores.
    threads.pool(0, count, 1, SharedCall::work, &shared);
  } else {
    helpers.reserve(static_cast<std::size_t>(count));
    try {
      while (std::ssize(helpers) + 1 < count) helpers.emplace_back(SharedCall::work, 0, 0, &shared);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The threads that did start take all the parts.
    }
  }
  SharedCall::work(0, 0, &shared);
  for (std::thread& helper : helpers) helper.join();
  return {};
}

}  // namespace ropekit::python
