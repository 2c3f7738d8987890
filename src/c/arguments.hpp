// The handles of the C interface, and the checks that all of its functions make.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <vector>

#include "ropekit/core/integers.hpp"
#include "ropekit/interop/c_api.h"
#include "ropekit/plan/phases.hpp"
#include "ropekit/read/model.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::c {

// What a plan was made from, which a Plan does not keep.
struct Recipe {
  std::string scheme = "none";
  double theta = 0;
};

}  // namespace ropekit::c

struct ropekit_plan {
  const ropekit::Plan* plans;
  std::size_t count = 1;
  std::vector<ropekit::Plan> owned{};  // empty if a model holds the plan
  // No caller can edit a plan behind its handle, so calls need not check this again.
  bool has_checked_plan = bool{ropekit::detail::check_frequencies(*plans)};
  ropekit::c::Recipe recipe{};
};

struct ropekit_attention {
  ropekit::Attention attention;
  bool is_owned = false;  // by the caller, and not by a model
};

struct ropekit_model {
  ropekit::Model model;
  std::map<const ropekit::Plan*, ropekit_plan> plans{};  // a handle for each that the model holds
  std::vector<ropekit_attention> attentions{};           // by layer
};

namespace ropekit::c {

using detail::argument_error;

ROPEKIT_COLD inline int32_t report(const Error& error, ropekit_error* out) {
  static_assert(static_cast<int>(ErrorCode::io) == ROPEKIT_IO);
  static_assert(sizeof(Error::message) == sizeof(ropekit_error::message));
  const auto code = static_cast<int32_t>(error.code);
  if (out != nullptr) {
    out->code = code;
    std::memcpy(out->message, error.message, sizeof out->message);
  }
  return code;
}

// Runs the body of a function.
template <class Body>
ROPEKIT_HOT int32_t guarded(ropekit_error* out, const Body& body) noexcept {
  try {
    const Status status = body();
    return status ? int32_t{ROPEKIT_OK} : report(status.error(), out);
  } catch (const std::bad_alloc&) {
    return report({ErrorCode::io, "out of memory"}, out);
  } catch (...) {
    return report({ErrorCode::io, "the warning callback threw, or a path is not valid UTF-8"}, out);
  }
}

template <class Pointer>
ROPEKIT_HOT Status check_given(const char* name, Pointer pointer) {
  return pointer != nullptr ? Status{} : argument_error("{} must not be null", name);
}

// A longer struct is from a newer header, and will do if it sets nothing new.
template <class Struct>
ROPEKIT_COLD Status check_longer_struct(const char* name, const Struct* given) {
  if (given->size < sizeof(Struct) || given->size > 4096 || given->size % alignof(Struct) != 0) {
    return argument_error("the size of {} is {}; set it to its sizeof, {}", name, given->size,
                          sizeof(Struct));
  }
  const char* const bytes = reinterpret_cast<const char*>(given);
  if (std::all_of(bytes + sizeof(Struct), bytes + given->size, [](char c) { return c == 0; })) {
    return {};
  }
  return detail::make_error(ErrorCode::unsupported, "{} sets members that this release lacks",
                            name);
}

// If the struct has grown, a caller's may end at `least` bytes.
template <class Struct>
ROPEKIT_HOT Status check_struct(const char* name, const Struct* given,
                                std::size_t least = sizeof(Struct)) {
  ROPEKIT_TRY(check_given(name, given));
  if (given->size == sizeof(Struct) || given->size == least) return {};
  return check_longer_struct(name, given);
}

// Checks a struct that has grown, and copies as much of `whole` as the caller's has.
template <class Struct>
Status copy_struct(const char* name, const Struct* given, std::size_t least, Struct& whole) {
  ROPEKIT_TRY(check_struct(name, given, least));
  std::memcpy(&whole, given, std::min(given->size, sizeof whole));
  return {};
}

// A member that is set, and that the call would not read, is an error.
ROPEKIT_HOT Status refuse_unused(bool is_set, const char* name, const char* reason) {
  return is_set ? argument_error("{} is set, but {}", name, reason) : Status{};
}

inline bool is_set(const ropekit_array& array) { return array.data != nullptr || array.count != 0; }

// Calls `visit` with each struct of an array, whose stride is their size.
template <class Struct, class Visit>
Status for_each_struct(const char* name, const Struct* first, int32_t count, const Visit& visit,
                       std::size_t least = sizeof(Struct)) {
  if (count < 0) return argument_error("the count of {} is {}", name, count);
  ROPEKIT_TRY(refuse_unused(first != nullptr && count == 0, name, "its count is 0"));
  for (const Struct* item = first; count > 0; --count) {
    ROPEKIT_TRY(check_struct(name, item, least));
    if (item->size != first->size) return argument_error("the sizes of {} differ", name);
    if (item->size >= sizeof(Struct)) {
      ROPEKIT_TRY(visit(*item));
    } else {
      Struct whole{};
      std::memcpy(&whole, item, least);
      ROPEKIT_TRY(visit(whole));
    }
    item = reinterpret_cast<const Struct*>(reinterpret_cast<const char*>(item) + first->size);
  }
  return {};
}

inline Status check_enum(const char* name, int32_t value, int32_t first, int32_t last) {
  if (value >= first && value <= last) return {};
  return argument_error("{} is {}; it must be from {} to {}", name, value, first, last);
}

// For memory whose size is held against the call's, so that it may be empty.
inline Status check_buffer(const char* name, const ropekit_array& array) {
  if (array.count == 0 || (array.count > 0 && array.count >> 40 == 0 && array.data != nullptr)) {
    return {};
  }
  return argument_error("{} has count {} and {} data", name, array.count,
                        array.data == nullptr ? "null" : "non-null");
}

// For a list that may be left out. One with data and no count was most likely meant to be read.
inline Status check_array(const char* name, const ropekit_array& array) {
  ROPEKIT_TRY(refuse_unused(array.data != nullptr && array.count == 0, name, "its count is 0"));
  return check_buffer(name, array);
}

// For a list whose count is held against the call's tokens or sequences.
inline Result<Integers> counted_integers_of(const char* name, const ropekit_array& array) {
  ROPEKIT_TRY(check_buffer(name, array));
  if (array.dtype == ROPEKIT_I32) {
    return Integers(static_cast<const int32_t*>(array.data), array.count);
  }
  if (array.dtype == ROPEKIT_I64) {
    return Integers(static_cast<const int64_t*>(array.data), array.count);
  }
  if (array.count == 0) return Integers{};
  return argument_error("the dtype of {} is {}; it must be I32 or I64", name, array.dtype);
}

inline Result<Integers> integers_of(const char* name, const ropekit_array& array) {
  ROPEKIT_TRY(check_array(name, array));
  return counted_integers_of(name, array);
}

inline Result<std::vector<double>> numbers_of(const char* name, const ropekit_array& array) {
  ROPEKIT_TRY(check_array(name, array));
  const auto copy = [&]<class T>(T /*type*/) {
    std::vector<double> numbers(static_cast<std::size_t>(array.count));
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = static_cast<double>(
          detail::read_value<T>(static_cast<const char*>(array.data) + i * sizeof(T)));
    }
    return numbers;
  };
  if (array.dtype == ROPEKIT_F64 || array.count == 0) return copy(double{});
  if (array.dtype == ROPEKIT_F32) return copy(float{});
  if (array.dtype == ROPEKIT_I32) return copy(int32_t{});
  if (array.dtype == ROPEKIT_I64) return copy(int64_t{});
  return argument_error("the dtype of {} is {}; it must be I32, I64, F32 or F64",
                        detail::printable(name).c_str(), array.dtype);
}

ROPEKIT_HOT Result<const Plan&> one_plan(const ropekit_plan* plan) {
  ROPEKIT_TRY(check_given("plan", plan));
  if (plan->count == 1) return *plan->plans;
  return argument_error("the plan is a list of {}, which only plan_indices can use", plan->count);
}

}  // namespace ropekit::c
