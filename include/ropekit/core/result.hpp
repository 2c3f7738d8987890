#pragma once

#include <cstdio>
#include <cstdlib>

#include "ropekit/core/error.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Not constexpr on purpose: reaching it during constant evaluation is the compile error.
[[noreturn]] inline void result_holds_an_error(const Error& error) {
  std::fprintf(stderr, "ropekit: %s\n", error.message);
  std::abort();
}

// Out of line, or every check would carry the code to copy a message.
ROPEKIT_COLD constexpr Error copy_of(const Error& error) { return error; }

inline constexpr Error no_error{};

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit {

/// Success, or an Error. Converts to true on success.
class [[nodiscard]] Status {
 public:
  ROPEKIT_INLINE constexpr Status() noexcept : failed_(false), nothing_() {}
  ROPEKIT_INLINE constexpr Status(const Error& error) noexcept
      : failed_(true), error_(detail::copy_of(error)) {}

  ROPEKIT_INLINE constexpr explicit operator bool() const noexcept { return !failed_; }
  /// The failure; after a success, an Error with an empty message.
  ROPEKIT_INLINE constexpr const Error& error() const noexcept {
    return failed_ ? error_ : detail::no_error;
  }
  /// Prints the error and aborts if there is one. At compile time, that is a compile error.
  ROPEKIT_INLINE constexpr void value() const noexcept {
    if (failed_) detail::result_holds_an_error(error_);
  }

 private:
  bool failed_;
  union {  // so that a success does not pay for clearing a message
    char nothing_;
    Error error_;
  };
};

/// A T, or an Error. Converts to true when it holds a T.
/// `value()`, `*` and `->` abort on an error, as Status::value() does.
template <class T>
class [[nodiscard]] Result {
 public:
  ROPEKIT_INLINE constexpr Result(const T& value) : value_(value) {}
  ROPEKIT_INLINE constexpr Result(T&& value) : value_(static_cast<T&&>(value)) {}
  ROPEKIT_INLINE constexpr Result(const Error& error) : status_(error), value_{} {}

  ROPEKIT_INLINE constexpr explicit operator bool() const noexcept { return bool{status_}; }
  ROPEKIT_INLINE constexpr const Error& error() const noexcept { return status_.error(); }

  ROPEKIT_INLINE constexpr const T& value() const& ROPEKIT_BORROWED {
    status_.value();
    return value_;
  }
  ROPEKIT_INLINE constexpr T value() && {
    status_.value();
    return static_cast<T&&>(value_);
  }
  ROPEKIT_INLINE constexpr const T& operator*() const& ROPEKIT_BORROWED { return value(); }
  ROPEKIT_INLINE constexpr T operator*() && { return static_cast<Result&&>(*this).value(); }
  ROPEKIT_INLINE constexpr const T* operator->() const ROPEKIT_BORROWED { return &value(); }

 private:
  Status status_;
  T value_;
};

/// The same for a reference, which must not outlive what it refers to.
template <class T>
class [[nodiscard]] Result<T&> {
 public:
  ROPEKIT_INLINE constexpr Result(T& value) : value_(&value) {}
  Result(T&& temporary) = delete;
  ROPEKIT_INLINE constexpr Result(const Error& error) : status_(error) {}

  ROPEKIT_INLINE constexpr explicit operator bool() const noexcept { return bool{status_}; }
  ROPEKIT_INLINE constexpr const Error& error() const noexcept { return status_.error(); }

  ROPEKIT_INLINE constexpr T& value() const {
    status_.value();
    return *value_;
  }
  // By value, so that Clang follows what the Result refers to, and not the Result itself.
  ROPEKIT_INLINE friend constexpr T& operator*(Result result ROPEKIT_BORROWED) {
    return result.value();
  }
  ROPEKIT_INLINE constexpr T* operator->() const { return &value(); }

 private:
  Status status_;
  T* value_ = nullptr;
};

}  // namespace ropekit

/// If a Status or Result holds an error, returns that Error from the enclosing function.
#define ROPEKIT_TRY(...)                                             \
  do {                                                               \
    if (const auto& ropekit_tried = (__VA_ARGS__); !ropekit_tried) { \
      return ropekit_tried.error();                                  \
    }                                                                \
  } while (false)
