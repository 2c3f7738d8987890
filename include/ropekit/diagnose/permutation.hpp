// Finds the order in which an engine wrote its outputs. No score changes if Q and K share it.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "ropekit/diagnose/guess.hpp"

namespace ropekit::detail::diagnosis {

// For each dim, this is the dim to which its result was written.
using Permutation = std::vector<std::size_t>;

inline Permutation unpermuted(int dims) {
  Permutation order(static_cast<std::size_t>(dims));
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// The result borrows `dump`, and has each output back in its place.
inline Dump undo(const Permutation& order, const Dump& dump) {
  Dump restored = dump;
  restored.read = [&dump, order, written = std::vector<float>(order.size())](
                      std::int64_t token, std::int64_t head, float* before, float* after) mutable {
    dump.read(token, head, before, written.data());
    for (std::size_t dim = 0; dim < order.size(); ++dim) after[dim] = written[order[dim]];
  };
  return restored;
}

// Matches inputs with outputs by their lengths, which no mistake in the angles changes.
class OutputMatcher {
 public:
  // The pairs that the engine read are those of `read`.
  OutputMatcher(const Sample& sample, const Geometry& read) : sample_(sample), read_(read) {
    double inside = 0;
    double added = 0;
    for (const std::vector<Head>& heads : sample.heads) {
      for (const Head& head : heads) {
        heads_.push_back(&head);
        for (std::size_t dim = 0; dim < head.before.size(); ++dim) {
          const double before2 = double{head.before[dim]} * head.before[dim];
          if (read.holds(static_cast<int>(dim))) inside += before2;
          added += double{head.after[dim]} * head.after[dim] - before2;
        }
      }
    }
    if (inside > 0) gain2_ = 1 + added / inside;
  }

  bool allows(const Permutation& order) const {
    for (std::size_t dim = 0; dim < order.size(); ++dim) {
      if (!read_.holds(static_cast<int>(dim)) && !is_copy(dim, order[dim])) return false;
    }
    for (std::size_t pair = 0; pair < read_.pairs(); ++pair) {
      if (mismatch(pair, order[read_.first_dim(pair)], order[read_.second_dim(pair)]) == never) {
        return false;
      }
    }
    return true;
  }

  // Finds any permutation, given a handful of heads or tokens. `right` only helps to order a pair.
  std::optional<Permutation> search(const Guess& right) const {
    Permutation order = unpermuted(static_cast<int>(heads_[0]->before.size()));
    Permutation free = order;
    for (std::size_t dim = 0; dim < order.size(); ++dim) {
      if (read_.holds(static_cast<int>(dim))) continue;
      const auto copy =
          std::find_if(free.begin(), free.end(), [&](std::size_t to) { return is_copy(dim, to); });
      if (copy == free.end()) return std::nullopt;
      order[dim] = *copy;
      free.erase(copy);
    }
    for (std::size_t pair = 0; pair < read_.pairs(); ++pair) {
      std::size_t& first = order[read_.first_dim(pair)];
      std::size_t& second = order[read_.second_dim(pair)];
      double least = never;
      for (std::size_t i = 0; i < free.size(); ++i) {
        for (std::size_t j = i + 1; j < free.size(); ++j) {
          const double error = mismatch(pair, free[i], free[j]);
          if (error >= least) continue;
          least = error;
          first = free[i];
          second = free[j];
        }
      }
      if (least == never) return std::nullopt;
      if (coherence(pair, second, first, right) > coherence(pair, first, second, right)) {
        std::swap(first, second);
      }
      std::erase_if(free, [&](std::size_t dim) { return dim == first || dim == second; });
    }
    return order;
  }

 private:
  using Complex = std::complex<double>;
  static constexpr double never = std::numeric_limits<double>::max();

  Complex input(const Head& head, std::size_t pair) const {
    return {head.before[read_.first_dim(pair)], head.before[read_.second_dim(pair)]};
  }

  bool is_copy(std::size_t from, std::size_t to) const {
    return std::all_of(heads_.begin(), heads_.end(), [&](const Head* head) {
      return bfloat16->is_unchanged(head->before[from], head->after[to]);
    });
  }

  // How far the outputs a and b are from the pair's length; `never` if rounding cannot do that.
  double mismatch(std::size_t pair, std::size_t a, std::size_t b) const {
    double sum = 0;
    for (const Head* head : heads_) {
      const double length2 = gain2_ * std::norm(input(*head, pair));
      const double off = abs(std::norm(Complex(head->after[a], head->after[b])) - length2);
      if (off > 4 * bfloat16->tolerance() * length2 + float16->floor()) return never;
      sum += off;
    }
    return sum;
  }

  // Swapped outputs keep the length, but their angles follow the values. In the true order, equal
  // steps of the position give equal steps of the angle, and the angle may be the right one.
  double coherence(std::size_t pair, std::size_t a, std::size_t b, const Guess& right) const {
    std::map<double, Complex> by_step;
    Complex last = 0;
    double last_position = 0;
    double agreement = 0;
    for (std::size_t token = 0; token < sample_.tokens.size(); ++token) {
      const Coordinates& at = sample_.tokens[token];
      for (const Head& head : sample_.heads[token]) {
        const double angle =
            std::arg(Complex(head.after[a], head.after[b]) * std::conj(input(head, pair)));
        by_step[at[0] - last_position] += std::polar(1.0, angle) * std::conj(last);
        last = std::polar(1.0, angle);
        last_position = at[0];
        if (pair < right.inv_freq.size())
          agreement += std::cos(angle - right.angle(pair, at).middle());
      }
    }
    double score = agreement * agreement;
    for (const auto& [step, sum] : by_step) score += std::norm(sum);
    return score;
  }

  const Sample& sample_;
  Geometry read_;
  std::vector<const Head*> heads_;
  double gain2_ = 1;
};

// The pairs of `read` go to those of `written`, and the other dims keep their order.
inline Permutation moving(const Geometry& read, const Geometry& written, int head_dim) {
  Permutation order = unpermuted(head_dim);
  for (int dim = 0; dim < head_dim; ++dim) {
    const int rank = dim < read.offset ? dim : dim - read.width;
    if (read.holds(dim)) continue;
    order[static_cast<std::size_t>(dim)] =
        static_cast<std::size_t>(rank < written.offset ? rank : rank + written.width);
  }
  for (std::size_t pair = 0; pair < read.pairs(); ++pair) {
    order[read.first_dim(pair)] = written.first_dim(pair);
    order[read.second_dim(pair)] = written.second_dim(pair);
  }
  return order;
}

// Lists the permutations that the lengths allow, likeliest first. `hint`, which is another
// tensor's, and the usual layouts can be tested on a dump that is too small for a search.
inline std::vector<Permutation> list_permutations(const Dump& dump, const Guess& right,
                                                  const Permutation& hint) {
  const Sample sample = take_sample(dump, {});
  const Geometry& own = right.geometry;
  const Pairing other = own.pairing == Pairing::half ? Pairing::adjacent : Pairing::half;
  const int dims = dump.head_dim;
  std::vector<Permutation> found;
  for (const Geometry& read :
       {own, Geometry{own.offset, own.width, other}, Geometry{},
        Geometry{0, dims / 2 * 2, own.pairing}, Geometry{0, dims / 2 * 2, other},
        Geometry{0, dims / 4 * 2, own.pairing},
        Geometry{own.offset == 0 ? dims - own.width : 0, own.width, own.pairing}}) {
    const OutputMatcher matcher(sample, read);
    const auto offer = [&](const Permutation& order) {
      if (std::ssize(order) == dims && !std::is_sorted(order.begin(), order.end()) &&
          std::find(found.begin(), found.end(), order) == found.end() && matcher.allows(order)) {
        found.push_back(order);
      }
    };
    offer(hint);
    for (const int offset : {read.offset, 0, dims - read.width}) {
      for (const Pairing pairing : {Pairing::half, Pairing::adjacent}) {
        offer(moving(read, {offset, read.width, pairing}, dims));
      }
    }
    if (const std::optional<Permutation> order = matcher.search(right)) offer(*order);
  }
  return found;
}

}  // namespace ropekit::detail::diagnosis
