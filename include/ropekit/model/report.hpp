// What went wrong while a model was read, and who hears of it.
#pragma once

#include <cstddef>
#include <cstdio>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ropekit/core/result.hpp"
#include "ropekit/model/load_options.hpp"
#include "ropekit/model/text.hpp"

namespace ropekit::detail {

struct Warned {
  std::mutex mutex;
  std::set<std::pair<std::string, std::string>> checkpoints_and_topics;
};

// Outside ROPEKIT_ISA and exported, so that a process has one whatever its parts were built with.
// It is never freed: a thread may still load a model while the process exits.
ROPEKIT_EXPORTED inline Warned* warned = nullptr;
ROPEKIT_EXPORTED inline std::once_flag warned_exists;

}  // namespace ropekit::detail

namespace ropekit::detail::inline ROPEKIT_ISA {

inline bool is_first_warning(const std::string& checkpoint, const std::string& topic) {
  std::call_once(warned_exists, [] { warned = new Warned; });
  const std::lock_guard lock(warned->mutex);
  return warned->checkpoints_and_topics.emplace(checkpoint, topic).second;
}

// Keeps the first error, so that a reader can go on with a harmless value and check once.
class Report {
 public:
  void fail(ErrorCode code, const std::string& text) {
    if (status_) status_ = make_error(code, "{}", text.c_str());
  }
  const Status& status() const { return status_; }
  Status take_status() { return std::exchange(status_, Status{}); }

  // Of the warnings with one topic only the first counts. The default topic is the text.
  void warn(const std::string& text, const std::string& topic = "") {
    if (is_full() || !topics_.insert(topic.empty() ? text : topic).second) return;
    warnings_.push_back({topic.empty() ? text : topic, text});
    if (is_full()) warnings_.push_back({"more", "further warnings are left out"});
  }
  bool is_full() const { return warnings_.size() >= max_warnings; }

  // Tells the sink what it has not yet heard of `checkpoint`, and returns all warnings.
  std::vector<std::string> publish(const std::string& checkpoint, const std::string& label,
                                   const LoadOptions& options) const {
    std::vector<std::string> all;
    for (const auto& [topic, text] : warnings_) {
      const std::string& line = all.emplace_back(message("{}: {}", printable_path(label), text));
      if (!is_first_warning(checkpoint, topic) && !options.repeat_warnings) continue;
      if (options.on_warning) {
        options.on_warning(line);
      } else {
        std::fprintf(stderr, "ropekit: warning: %s\n", line.c_str());
      }
    }
    return all;
  }

 private:
  static constexpr std::size_t max_warnings = 32;
  struct Warning {
    std::string topic;
    std::string text;
  };

  Status status_;
  std::set<std::string> topics_;
  std::vector<Warning> warnings_;
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
