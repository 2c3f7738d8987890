// A call's positions, copied out of their arrays.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "arrays.hpp"
#include "ropekit/call/positions.hpp"
#include "ropekit/core/limits.hpp"

namespace ropekit::python {

class OwnedPositions {
 public:
  // The arguments are those of ropekit/_call.py's Positions. An array that is not given is invalid.
  OwnedPositions(const Array& ids, int axes, std::int64_t first, const Array& offsets,
                 const Array& cu_seqlens)
      : axes_(axes), first_(first) {
    if (ids.is_valid()) {
      form_ = has_code(ids, nb::dlpack::dtype_code::Float) ? Form::fractions : Form::ids;
      if (form_ == Form::ids) list_ = integers_of(ids);
      if (form_ == Form::fractions) fractions_ = copy_of<double, float, double>(ids);
      return;
    }
    if (offsets.is_valid() && offsets.ndim() == 0) {
      first_ = integers_of(offsets)[0];
    } else if (offsets.is_valid()) {
      form_ = Form::offsets;
      starts_ = integers_of(offsets);
    }
    if (!cu_seqlens.is_valid()) return;
    list_ = integers_of(cu_seqlens);
    if (form_ == Form::start && !list_.empty()) starts_.assign(list_.size() - 1, first_);
    form_ = Form::packed;
  }

  Positions borrowed() const {
    switch (form_) {
      case Form::ids: return Positions::axes(list_, axes_);
      case Form::fractions: return Positions::fractional(fractions_, axes_);
      case Form::offsets: return Positions::offsets(starts_);
      case Form::packed: return Positions::packed(list_, starts_);
      case Form::start: break;
    }
    return Positions::start(first_);
  }

  // The largest position plus one. The values have not been checked, so sums are made in double,
  // and a length past the limit is left for the kernels to refuse.
  std::int64_t length(std::int64_t tokens) const {
    double end = 0;
    const auto add_run = [&](auto first, auto count) {
      if (count > 0) end = std::max(end, static_cast<double>(first) + static_cast<double>(count));
    };
    if (form_ == Form::start) add_run(first_, tokens);
    for (const double id : fractions_) add_run(id, 1);
    for (std::size_t i = 0; form_ == Form::ids && i < list_.size(); ++i) add_run(list_[i], 1);
    for (std::size_t i = 0; i < starts_.size(); ++i) {
      if (form_ == Form::offsets) {
        add_run(starts_[i], tokens);
      } else if (i + 1 < list_.size()) {
        add_run(starts_[i], static_cast<double>(list_[i + 1]) - static_cast<double>(list_[i]));
      }
    }
    return static_cast<std::int64_t>(std::min(end, double{max_sequence_length}));
  }

 private:
  enum class Form { start, ids, fractions, offsets, packed } form_ = Form::start;
  int axes_;
  std::int64_t first_;
  std::vector<std::int64_t> list_;  // ids, or cumulative lengths
  std::vector<std::int64_t> starts_;
  std::vector<double> fractions_;
};

}  // namespace ropekit::python
