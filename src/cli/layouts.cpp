#include "layouts.hpp"

#include <algorithm>

#include "messages.hpp"

namespace ropekit::cli {
namespace {

enum class Order { tokens_first, heads_first, flat };

struct NamedLayout {
  const char* name;
  Order order;
  Layout layout;
  bool has_tokens = true;  // as many as its positions
};

// The layouts that a shape can have, given the width of a head. A width of -1 stands for any.
std::vector<NamedLayout> readings_of(const std::vector<std::int64_t>& s, std::int64_t width,
                                     bool may_be_flat) {
  const auto layout = [](const auto& view) { return view.layout; };
  float* const none = nullptr;
  std::vector<NamedLayout> readings;
  const std::int64_t last = s.empty() ? 0 : s.back();
  if (s.size() == 3 && (width < 0 || last == width)) {
    readings = {{"thd", Order::tokens_first, layout(thd(none, s[0], s[1], last))},
                {"htd", Order::heads_first, layout(bhtd(none, 1, s[0], s[1], last))}};
  }
  if (s.size() == 4 && (width < 0 || last == width)) {
    readings = {{"bthd", Order::tokens_first, layout(bthd(none, s[0], s[1], s[2], last))},
                {"bhtd", Order::heads_first, layout(bhtd(none, s[0], s[1], s[2], last))}};
  }
  if (width < 0) width = std::max<std::int64_t>(last, 1);
  if ((s.size() == 2 || s.size() == 3) && last % width == 0 && (may_be_flat || last == width)) {
    readings.push_back(
        {"flat", Order::flat,
         layout(bthd(none, s.size() == 3 ? s[0] : 1, s[s.size() - 2], last / width, width))});
  }
  return readings;
}

std::vector<NamedLayout> possible_readings(const Clues& clues,
                                           const std::vector<std::int64_t>& widths,
                                           const std::string& only_layout) {
  std::vector<NamedLayout> found;
  for (const std::int64_t width : widths) {
    for (NamedLayout reading : readings_of(clues.tensor->shape, width, width == widths[0])) {
      const Layout& layout = reading.layout;
      reading.has_tokens = clues.tokens.value_or(layout.tokens) == layout.tokens ||
                           clues.tokens == layout.batch * layout.tokens;
      // With one token of one head, or as a flat batch of single heads, it is a reading found
      // already.
      const bool is_repeat =
          (reading.order == Order::flat || layout.tokens * layout.heads == 1) &&
          std::any_of(found.begin(), found.end(), [&](const NamedLayout& earlier) {
            return earlier.has_tokens || !reading.has_tokens;
          });
      if (!is_repeat && (only_layout.empty() || only_layout == reading.name)) {
        found.push_back(reading);
      }
    }
    if (!found.empty()) break;
  }
  return found;
}

// A layout for each tensor.
using Choice = std::vector<NamedLayout>;

// Keeps the choices that pass, unless none does.
void prefer(std::vector<Choice>& choices, const auto& passes) {
  if (std::none_of(choices.begin(), choices.end(), passes)) return;
  std::erase_if(choices, [&](const Choice& choice) { return !passes(choice); });
}

bool has_one_order(const Choice& choice) {
  const auto has = [&](Order order) {
    return std::any_of(choice.begin(), choice.end(), [&](const NamedLayout& reading) {
      return reading.order == order && reading.layout.tokens * reading.layout.heads > 1;
    });
  };
  return !has(Order::tokens_first) || !has(Order::heads_first);
}

bool has_same_tokens(const Choice& choice) {
  return choice.front().layout.tokens == choice.back().layout.tokens;
}

// Whether the last reading agrees with those before it.
bool agrees(const Choice& choice, Tokens tokens) {
  if (choice.size() == 1) return true;
  const NamedLayout& last = choice.back();
  const NamedLayout& previous = choice[choice.size() - 2];
  const bool begins_keys = choice.size() == 3;
  if (begins_keys && tokens == Tokens::unrelated) return true;
  if (last.layout.batch != previous.layout.batch) return false;
  if (begins_keys && tokens == Tokens::keys_may_be_more &&
      last.layout.tokens > previous.layout.tokens) {
    return (last.has_tokens || previous.has_tokens) && has_one_order(choice);
  }
  return last.layout.tokens == previous.layout.tokens && (!begins_keys || last.has_tokens);
}

// Every way to read the tensors in which they agree in their tokens.
Result<std::vector<Choice>> possible_choices(const std::vector<Clues>& tensors, Tokens tokens,
                                             const std::vector<std::int64_t>& widths,
                                             const std::string& layout) {
  std::vector<Choice> choices(1);
  for (const Clues& clues : tensors) {
    std::vector<NamedLayout> readings = possible_readings(clues, widths, layout);
    const auto lacks_tokens = [](const NamedLayout& reading) { return !reading.has_tokens; };
    if (tokens != Tokens::keys_may_be_more) std::erase_if(readings, lacks_tokens);
    std::vector<Choice> longer;
    for (const Choice& choice : choices) {
      for (const NamedLayout& reading : readings) {
        longer.emplace_back(choice).push_back(reading);
        if (!agrees(longer.back(), tokens)) longer.pop_back();
      }
    }
    if (longer.empty() && std::all_of(readings.begin(), readings.end(), lacks_tokens)) {
      return mismatch(
          clues.name, *clues.tensor,
          fmt::format("{} gives it {}heads of {} dims",
                      layout.empty() ? "no layout" : "that --layout never",
                      clues.tokens ? std::to_string(*clues.tokens) + " tokens and " : "",
                      widths[0] < 0 ? "any" : std::to_string(widths[0])));
    }
    if (longer.empty()) {
      const std::size_t earlier = choices[0].size() == 3 ? 2 : 0;
      const bool may_be_more = choices[0].size() == 2 && tokens == Tokens::keys_may_be_more;
      return mismatch(clues.name, *clues.tensor,
                      "its tokens must be those of " + printable_name(tensors[earlier].name) +
                          (may_be_more ? ", or end with them" : ""));
    }
    choices = std::move(longer);
  }
  return choices;
}

}  // namespace

Result<std::vector<Layout>> lay_out(const std::vector<Clues>& tensors, Tokens tokens,
                                    const std::vector<std::int64_t>& widths,
                                    const std::string& layout) {
  const auto possible = possible_choices(tensors, tokens, widths, layout);
  ROPEKIT_TRY(possible);
  std::vector<Choice> choices = *possible;
  prefer(choices, [&](const Choice& choice) {
    return std::equal(tensors.begin(), tensors.end(), choice.begin(),
                      [](const Clues& clues, const NamedLayout& reading) {
                        return clues.heads == 0 || clues.heads == reading.layout.heads;
                      });
  });
  // A short Q in one order looks just like Q and K in two.
  if (tokens == Tokens::unrelated || std::all_of(choices.begin(), choices.end(), has_same_tokens)) {
    prefer(choices, has_one_order);
  }
  const Clues& first = tensors[0];
  if (choices.size() > 1 && !first.tensor->bytes.empty()) {
    return mismatch(first.name, *first.tensor,
                    first.tensor->shape.size() == 4
                        ? "tokens and heads cannot be told apart, so give --layout bthd or bhtd"
                        : "tokens and heads cannot be told apart, so give --layout thd or htd");
  }
  std::vector<Layout> layouts;
  for (const NamedLayout& reading : choices[0]) layouts.push_back(reading.layout);
  return layouts;
}

Error mismatch(const std::string& name, const safetensors::Tensor& tensor,
               const std::string& wanted) {
  // These are NumPy's names for types that are not read, and few people know them.
  const char* const meaning = tensor.dtype == "|O" ? ", pickled Python objects such as a dict"
                              : tensor.dtype.starts_with('>') ? ", which is big-endian"
                                                              : "";
  return bad_argument("{} is {} {}{}; {}", printable_name(name), tensor.dtype, shape_text(tensor),
                      meaning, wanted);
}

}  // namespace ropekit::cli
