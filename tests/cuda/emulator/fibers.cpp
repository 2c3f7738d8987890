// The threads of a block. Each warp runs as far as it can, which is least kind to a missing
// barrier; every other block runs its threads backwards.
#define _XOPEN_SOURCE 700  // NOLINT(bugprone-reserved-identifier): macOS has no ucontext without it
#include "fibers.hpp"

#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "support/sanitizers.hpp"

#ifdef ROPEKIT_TEST_ASAN
#include <sanitizer/common_interface_defs.h>
#endif

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace ropekit::detail::gpu {
alignas(16) uint4 block_memory[emulator::max_shared_bytes / sizeof(uint4)];
}

namespace emulator {
namespace {

struct Fiber {
  static constexpr std::size_t stack_bytes = 128 << 10;
  enum class State { ready, at_barrier, at_shuffle, done };

  ucontext_t context{};
  std::unique_ptr<char[]> stack{new char[stack_bytes]};
  State state = State::done;
  unsigned mask = 0;
  unsigned source_lane = 0;
  std::uint32_t offered = 0;
  std::uint32_t received = 0;
};
using State = Fiber::State;

// A fiber outlives its kernel, and starts the next from the top of its loop.
std::vector<std::unique_ptr<Fiber>> fibers;
ucontext_t scheduler;
const std::function<void()>* kernel = nullptr;
std::string fault;

void fail(const std::string& text) {
  if (fault.empty()) fault = text + " in thread " + std::to_string(threadIdx.x);
}

struct Stack {
  const void* bottom = nullptr;
  std::size_t size = 0;
};
Stack scheduler_stack;

// AddressSanitizer must be told of each change of stack. `left` learns which one was left.
void arrive([[maybe_unused]] void* saved, [[maybe_unused]] Stack& left) {
#ifdef ROPEKIT_TEST_ASAN
  __sanitizer_finish_switch_fiber(saved, &left.bottom, &left.size);
#endif
}

void switch_to(ucontext_t& from, const ucontext_t& to, [[maybe_unused]] Stack target, Stack& left) {
  void* saved = nullptr;
#ifdef ROPEKIT_TEST_ASAN
  __sanitizer_start_switch_fiber(&saved, target.bottom, target.size);
#endif
  swapcontext(&from, &to);
  arrive(saved, left);
}

void wait(State state) {
  Fiber& self = *fibers[threadIdx.x];
  self.state = state;
  switch_to(self.context, scheduler, scheduler_stack, scheduler_stack);
}

void serve() {
  arrive(nullptr, scheduler_stack);
  for (;;) {
    (*kernel)();
    wait(State::done);
  }
}

void add_fiber() {
  Fiber& fiber = *fibers.emplace_back(std::make_unique<Fiber>());
  getcontext(&fiber.context);
  fiber.context.uc_stack.ss_sp = fiber.stack.get();
  fiber.context.uc_stack.ss_size = Fiber::stack_bytes;
  makecontext(&fiber.context, serve, 0);
  fiber.context.uc_stack.ss_size = 0;  // or the sanitizer clears its marks on every switch
}

// Completes the shuffle that `thread` is in, if all lanes of its mask have come.
void try_shuffle(unsigned thread) {
  const unsigned mask = fibers[thread]->mask;
  const unsigned warp = thread / 32 * 32;
  std::uint32_t together = 0;
  for (unsigned lane = 0; lane < 32; ++lane) {
    if ((mask >> lane & 1) == 0) continue;
    const Fiber& other = *fibers[warp + lane];
    if (other.state != State::at_shuffle || other.mask != mask) return;
    if ((other.source_lane == all_lanes) != (fibers[thread]->source_lane == all_lanes)) {
      return fail("a shuffle meets a vote");
    }
    together |= other.offered;
  }
  for (unsigned lane = 0; lane < 32; ++lane) {
    if ((mask >> lane & 1) == 0) continue;
    Fiber& own = *fibers[warp + lane];
    own.received =
        own.source_lane == all_lanes ? together : fibers[warp + own.source_lane]->offered;
    own.state = State::ready;
  }
}

// Until all its lanes wait, so that a shuffle holds no other warp back.
void run_warp(unsigned first, bool backwards) {
  for (bool has_run = true; has_run && fault.empty();) {
    has_run = false;
    for (unsigned lane = 0; lane < 32; ++lane) {
      threadIdx.x = first + (backwards ? 31 - lane : lane);
      Fiber& fiber = *fibers[threadIdx.x];
      if (fiber.state != State::ready) continue;
      Stack ignored;
      switch_to(scheduler, fiber.context, {fiber.stack.get(), Fiber::stack_bytes}, ignored);
      if (fiber.state == State::at_shuffle) try_shuffle(threadIdx.x);
      has_run = true;
    }
  }
}

void run_block(unsigned threads, bool backwards) {
  const auto count = [&](State state) {
    return std::count_if(fibers.begin(), fibers.begin() + threads,
                         [&](auto& fiber) { return fiber->state == state; });
  };
  while (fault.empty() && count(State::done) != threads) {
    if (count(State::ready) == 0) {
      if (count(State::done) == 0 && count(State::at_shuffle) == 0) {
        for (unsigned i = 0; i < threads; ++i) fibers[i]->state = State::ready;
      } else {
        return fail("threads wait for others that will never come");
      }
    }
    for (unsigned warp = 0; warp < threads; warp += 32) {
      run_warp(backwards ? threads - 32 - warp : warp, backwards);
    }
  }
}

}  // namespace

void check_alignment(const void* address, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) fail("a wide access is not aligned");
}

std::uint32_t shuffle(unsigned mask, std::uint32_t value, unsigned source_lane) {
  const auto is_in_mask = [&](unsigned lane) { return lane < 32 && (mask >> lane & 1) != 0; };
  if (!is_in_mask(threadIdx.x % 32) || (source_lane != all_lanes && !is_in_mask(source_lane))) {
    fail("a shuffle takes a lane outside its mask");
    return 0;
  }
  Fiber& self = *fibers[threadIdx.x];
  self.mask = mask;
  self.source_lane = source_lane;
  self.offered = value;
  wait(State::at_shuffle);
  return self.received;
}

std::string run_grid(dim3 grid, dim3 block, std::size_t shared_bytes,
                     const std::function<void()>& thread) {
  static unsigned blocks_run = 0;
  if (block.x % 32 != 0) return "the emulator runs only whole warps";
  while (fibers.size() < block.x) add_fiber();
  kernel = &thread;
  gridDim = grid;
  blockDim = block;
  // What a block has not written reads as NaN, and the bytes after its share must stay so.
  auto* const shared = reinterpret_cast<unsigned char*>(ropekit::detail::gpu::block_memory);
  unsigned char* const guard_end = shared + std::min(2 * shared_bytes + 1024, max_shared_bytes);
  for (blockIdx.x = 0; blockIdx.x < grid.x && fault.empty(); ++blockIdx.x) {
    for (blockIdx.y = 0; blockIdx.y < grid.y && fault.empty(); ++blockIdx.y) {
      for (unsigned i = 0; i < block.x; ++i) fibers[i]->state = State::ready;
      std::fill(shared, guard_end, 0xff);
      run_block(block.x, ++blocks_run % 2 == 0);
      if (std::any_of(shared + shared_bytes, guard_end, [](auto byte) { return byte != 0xff; })) {
        fail("a block writes past its shared memory");
      }
    }
  }
  if (!fault.empty()) fibers.clear();  // some are in the middle of the kernel
  return std::exchange(fault, "");
}

}  // namespace emulator

// NOLINTNEXTLINE(bugprone-reserved-identifier)
void __syncthreads() { emulator::wait(emulator::State::at_barrier); }
