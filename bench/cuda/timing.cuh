// Times contestants by replaying graphs, in turns, so that a drifting clock treats all alike.
//
// A warm graph repeats the contestant alone. Its code stays cached, and so does data that fits.
//
// A cold graph has the other kernels before and after each launch of the contestant, which then
// finds its code, parameters, lists and tensors in no cache. Its time is that graph's, less that of
// a graph of the other kernels alone. This includes writing back what it left in L2. The other
// kernels take tens of times as long as a small launch, so these keep the difference out of their
// noise:
// - A graph holds many launches, which average out the jitter and the resolution of events.
// - The other kernels are replayed alone just before and just after each cold graph. Subtracting
//   the mean of the two cancels a drift.
// - Rounds are added until the median is known closely, and its uncertainty is reported.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "device.cuh"
#include "memory.cuh"
#include "other_kernels.cuh"
#include "workload.cuh"

namespace bench {

// The microseconds of one call: a median, and half the width of its 95% confidence interval.
struct Estimate {
  double median, uncertainty;

  bool is_precise() const { return uncertainty <= std::max(0.05, 0.01 * median); }
};

// The number of samples under the true median is binomial, with a deviation of sqrt(n) / 2.
inline Estimate estimate_from(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  const std::size_t middle = samples.size() / 2;
  const auto reach = static_cast<std::size_t>(std::ceil(std::sqrt(samples.size())));
  return {samples[middle], (samples[middle + reach] - samples[middle - reach]) / 2};
}

class Timer {
 public:
  Timer() { must(cudaStreamCreate(&stream_)); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cudaStreamDestroy(stream_); }

  std::vector<Estimate> warm(const std::vector<Contestant>& all, const Memory& memory,
                             int tokens) const {
    const int calls = tokens > 512 ? 10 : 200;
    const Workload w = memory.workload(tokens);
    std::vector<Graph> graphs;
    for (const Contestant& who : all) {
      graphs.push_back(capture([&] {
        for (int i = 0; i < calls; ++i) must(who.queue(w, stream_));
      }));
    }
    return estimate_each(all.size(), memory, tokens, [&] {
      std::vector<double> times = replay(graphs);
      for (double& time : times) time /= calls;
      return times;
    });
  }

  std::vector<Estimate> cold(const std::vector<Contestant>& all, const Memory& memory,
                             int tokens) const {
    const int calls = tokens > 512 ? 10 : 32;
    const Workload w = memory.workload(tokens);
    const Graph others_alone = capture([&] {
      for (int i = 0; i < calls + 1; ++i) others_.queue(stream_);
    });
    std::vector<Graph> graphs{others_alone};
    for (const Contestant& who : all) {
      graphs.push_back(capture([&] {
        others_.queue(stream_);
        for (int i = 0; i < calls; ++i) {
          must(who.queue(w, stream_));
          others_.queue(stream_);
        }
      }));
      graphs.push_back(others_alone);
    }
    return estimate_each(all.size(), memory, tokens, [&] {
      const std::vector<double> times = replay(graphs);
      std::vector<double> differences;
      for (std::size_t i = 1; i < times.size(); i += 2) {
        differences.push_back((times[i] - (times[i - 1] + times[i + 1]) / 2) / calls);
      }
      return differences;
    });
  }

 private:
  using Graph = std::shared_ptr<CUgraphExec_st>;

  template <class Queue>
  Graph capture(const Queue& queue) const {
    cudaGraph_t graph{};
    cudaGraphExec_t executable{};
    must(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
    queue();
    must(cudaStreamEndCapture(stream_, &graph));
    must(cudaGraphInstantiate(&executable, graph, 0));
    must(cudaGraphDestroy(graph));
    return Graph(executable, cudaGraphExecDestroy);
  }

  // Gives the microseconds of each graph. They are all queued behind an untimed replay, so that the
  // device does not wait for the host between two events.
  std::vector<double> replay(const std::vector<Graph>& graphs) const {
    std::vector<cudaEvent_t> events(graphs.size() + 1);
    for (cudaEvent_t& event : events) must(cudaEventCreate(&event));
    // The second graph leads, so that the first follows a different one, as the rest do.
    must(cudaGraphLaunch(graphs[1 % graphs.size()].get(), stream_));
    must(cudaEventRecord(events.front(), stream_));
    for (std::size_t i = 0; i < graphs.size(); ++i) {
      must(cudaGraphLaunch(graphs[i].get(), stream_));
      must(cudaEventRecord(events[i + 1], stream_));
    }
    must(cudaEventSynchronize(events.back()));
    std::vector<double> microseconds;
    for (std::size_t i = 0; i < graphs.size(); ++i) {
      float milliseconds = 0;
      must(cudaEventElapsedTime(&milliseconds, events[i], events[i + 1]));
      microseconds.push_back(1e3 * milliseconds);
    }
    for (cudaEvent_t event : events) must(cudaEventDestroy(event));
    return microseconds;
  }

  // `time_round` gives one sample for each contestant.
  template <class TimeRound>
  static std::vector<Estimate> estimate_each(std::size_t contestants, const Memory& memory,
                                             int tokens, const TimeRound& time_round) {
    constexpr int fewest_rounds = 25;
    constexpr int most_rounds = 100;
    std::vector<std::vector<double>> samples(contestants);
    for (int round = 1;; ++round) {
      // Rounding can grow a pair by 0.4% in each rotation. That takes over 20,000 rotations to
      // overflow, and a round has under 2,000.
      memory.restore_inputs(tokens);
      const std::vector<double> times = time_round();
      for (std::size_t i = 0; i < contestants; ++i) samples[i].push_back(times[i]);
      if (round % fewest_rounds != 0) continue;
      std::vector<Estimate> estimates;
      bool are_precise = true;
      for (const std::vector<double>& of_one : samples) {
        estimates.push_back(estimate_from(of_one));
        are_precise = are_precise && estimates.back().is_precise();
      }
      if (are_precise || round == most_rounds) return estimates;
    }
  }

  cudaStream_t stream_{};
  OtherKernels others_;
};

}  // namespace bench
