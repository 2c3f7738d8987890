#include "ropekit/config.hpp"

bool load_in_other_isa(const std::string& text, const std::string& label,
                       const ropekit::LoadOptions& options) {
  return static_cast<bool>(ropekit::parse_config(text, label, options));
}
