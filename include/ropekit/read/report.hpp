// What went wrong while a model was read, and who hears of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ropekit/core/result.hpp"
#include "ropekit/read/model.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::detail {

// Exported, so that a process has one set however many of its libraries include this.
ROPEKIT_EXPORTED inline bool is_first_warning(const std::string& checkpoint,
                                              const std::string& topic) {
  struct Warned {
    std::mutex mutex;
    std::set<std::pair<std::string, std::string>> checkpoints_and_topics;
  };
  // It is never freed, since a thread may still load a model while the process exits.
  static auto* const warned = new Warned;
  const std::lock_guard lock(warned->mutex);
  return warned->checkpoints_and_topics.emplace(checkpoint, topic).second;
}

// A member of LoadOptions that replaces what a file leaves in doubt.
enum class Override { none, like, theta, scaling, pairing };

// How a user settles a doubt, besides mending the file or choosing the lenient policy.
struct WayOn {
  std::string key{};  // to ignore, as a whole path; empty if that would not help
  Override setting = Override::none;

  bool is_taken(const LoadOptions& options) const {
    const auto names_key = [&](const std::string& name) { return key.ends_with("." + name); };
    return (setting == Override::theta && options.theta) ||
           (setting == Override::scaling && options.scaling) ||
           (setting == Override::pairing && options.pairing) ||
           std::any_of(options.ignore.begin(), options.ignore.end(), names_key);
  }

  std::string advice() const {
    constexpr const char* flags[] = {"", "--like TYPE, ", "--theta X, ", "--scaling SCHEME, ",
                                     "--pairing NAME, "};
    const std::string choices =
        flags[static_cast<int>(setting)] + (key.empty() ? "" : "--ignore " + key + ", ");
    return "To go on, mend the file or give " + choices + (choices.empty() ? "" : "or ") +
           "--lenient";
  }
};

// Keeps the first error, so that a reader can go on with a harmless value and check once.
class Report {
 public:
  void fail(ErrorCode code, const std::string& text) {
    if (status_) status_ = make_error(code, "{}", text.c_str());
  }
  const Status& status() const { return status_; }
  Status take_status() { return std::exchange(status_, Status{}); }

  // Notes something that may make the plans wrong. It is an error under the strict policy, and a
  // warning under the lenient one. Only the first doubt on a topic counts; the default topic is
  // the key, or else the text.
  void doubt(const std::string& text, const WayOn& way_on = {}, std::string topic = "") {
    if (topic.empty()) topic = way_on.key.empty() ? text : way_on.key;
    if (!status_ || is_full() || !topics_.insert(topic).second) return;
    doubts_.push_back({topic, text, way_on});
    if (is_full()) doubts_.push_back({"more", "further keys are in doubt", {}});
  }
  bool is_full() const { return doubts_.size() >= max_doubts; }

  // The first doubt that the options do not settle, unless they are lenient.
  Status check_doubts(const LoadOptions& options) const {
    for (const auto& [topic, text, way_on] : doubts_) {
      if (options.policy == Policy::lenient || way_on.is_taken(options)) continue;
      const bool is_unknown = way_on.setting == Override::like;
      return make_error(is_unknown ? ErrorCode::unsupported : ErrorCode::invalid_config, "{}{} {}",
                        text.c_str(), text.ends_with('?') ? "" : ".", way_on.advice().c_str());
    }
    return {};
  }

  // Tells the sink what it has not yet heard of `checkpoint`, and returns all warnings.
  std::vector<std::string> publish(const std::string& checkpoint, const std::string& label,
                                   const LoadOptions& options) const {
    std::vector<std::string> all;
    for (const auto& [topic, text, way_on] : doubts_) {
      if (way_on.is_taken(options)) continue;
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
  static constexpr std::size_t max_doubts = 32;
  struct Doubt {
    std::string topic;
    std::string text;
    WayOn way_on;
  };

  Status status_;
  std::set<std::string> topics_;
  std::vector<Doubt> doubts_;
};

}  // namespace ropekit::detail
