// Errors as values: Error, the formatting of its message, Status, Result and ROPEKIT_TRY.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "ropekit/core/numbers.hpp"

namespace ropekit {

/// What kind of thing went wrong.
enum class ErrorCode {
  invalid_spec = 1,  ///< A Spec describes no usable rotation.
  invalid_argument,  ///< A view, position, slot or other argument is wrong.
  invalid_config,    ///< A config is malformed or contradicts itself.
  unsupported,       ///< A config asks for a rotation that ropekit cannot express.
  io,                ///< A file cannot be read or written.
  device,            ///< The GPU refused a launch.
};

/// A failure. Plain data, so that kernels and constant evaluation can report one.
struct Error {
  ErrorCode code{};
  /// NUL-terminated. Names the key or argument, the value found and what is allowed.
  char message[508]{};
};

namespace detail::inline ROPEKIT_ISA {

// One value for a "{}" in a message.
struct Piece {
  enum class Kind { text, integer, real } kind;
  const char* text = nullptr;
  std::int64_t integer = 0;
  double real = 0;

  constexpr Piece(const char* value) : kind(Kind::text), text(value) {}
  template <std::integral T>
  constexpr Piece(T value) : kind(Kind::integer), integer(static_cast<std::int64_t>(value)) {}
  constexpr Piece(double value) : kind(Kind::real), real(value) {}
};

// A small formatter, since snprintf cannot run at compile time. It cuts what does not fit.
class MessageWriter {
 public:
  constexpr explicit MessageWriter(Error& error) : error_(error) {}

  ROPEKIT_COLD constexpr void put(char c) {
    if (size_ + 1 < sizeof error_.message) error_.message[size_++] = c;
  }

  ROPEKIT_COLD constexpr void put(const Piece& piece) {
    switch (piece.kind) {
      case Piece::Kind::text: return put_text(piece.text);
      case Piece::Kind::integer: return put_integer(piece.integer);
      case Piece::Kind::real: return put_real(piece.real);
    }
  }

 private:
  ROPEKIT_COLD constexpr void put_text(const char* text) {
    while (*text != 0) put(*text++);
  }

  ROPEKIT_COLD constexpr void put_integer(std::int64_t value) {
    if (value / 10 != 0) put_integer(value / 10);
    if (value / 10 == 0 && value < 0) put('-');
    put(static_cast<char>('0' + abs(value % 10)));
  }

  // Writes up to nine decimals, with an exponent only for very large and very small values.
  ROPEKIT_COLD constexpr void put_real(double value) {
    if (!is_finite(value)) return put_text(bits_of(value) << 12 == 0 ? "infinite" : "NaN");
    if (value < 0) put('-');
    value = abs(value);
    int exponent = 0;
    if (value >= 1e9 || (value > 0 && value < 1e-4)) {
      for (; value >= 9.9999999995; ++exponent) value /= 10;
      for (; value < 0.99999999995; --exponent) value *= 10;
    }
    constexpr std::int64_t one = 1'000'000'000;
    const auto billionths = (static_cast<std::int64_t>(value * 2e9) + 1) / 2;
    put_integer(billionths / one);
    if (billionths % one != 0) put('.');
    for (auto rest = billionths % one; rest != 0; rest = rest * 10 % one) {
      put_integer(rest * 10 / one);
    }
    if (exponent == 0) return;
    put('e');
    put_integer(exponent);
  }

  Error& error_;
  unsigned size_ = 0;
};

ROPEKIT_COLD constexpr Error format_error(ErrorCode code, const char* format, const Piece* pieces) {
  Error error{.code = code};
  MessageWriter writer(error);
  for (; *format != 0; ++format) {
    if (format[0] == '{' && format[1] == '}') {
      writer.put(*pieces++);
      ++format;
    } else {
      writer.put(*format);
    }
  }
  return error;
}

// `format` is a literal with one "{}" for each value.
template <class... Values>
ROPEKIT_COLD constexpr Error make_error(ErrorCode code, const char* format, Values... values) {
  const Piece pieces[] = {Piece(values)..., Piece("")};
  return format_error(code, format, pieces);
}

template <class... Values>
ROPEKIT_INLINE constexpr Error spec_error(const char* format, Values... values) {
  return make_error(ErrorCode::invalid_spec, format, values...);
}

template <class... Values>
ROPEKIT_INLINE constexpr Error argument_error(const char* format, Values... values) {
  return make_error(ErrorCode::invalid_argument, format, values...);
}

// This is not constexpr, so that reaching it during constant evaluation is a compile error.
[[noreturn]] inline void result_holds_an_error(const Error& error) {
  std::fprintf(stderr, "ropekit: %s\n", error.message);
  std::abort();
}

// This stays out of line, or every check would carry the code to copy a message.
ROPEKIT_COLD constexpr Error copy_of(const Error& error) { return error; }

inline constexpr Error no_error{};

}  // namespace detail::inline ROPEKIT_ISA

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
  union {  // A success then does not pay for clearing a message.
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

/// A Result of a reference, which must not outlive what it refers to.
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
