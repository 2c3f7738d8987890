// Reads a GGUF file's little-endian fields, and never past its end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <istream>
#include <string>

#include "ropekit/read/report.hpp"

namespace ropekit::detail::gguf {

// After the first fault, every read gives zeros.
class ByteReader {
 public:
  ByteReader(std::istream& in, std::uint64_t size) : in_(in), size_(size) {}

  const Status& status() const { return report_.status(); }
  void fail(const std::string& text) { report_.fail(ErrorCode::io, text); }
  std::uint64_t offset() const { return offset_; }
  std::uint64_t size() const { return size_; }

  // Names what is being read, for the message if the file ends there.
  void now_reading(const std::string& what) { what_ = what; }

  bool has(std::uint64_t bytes) {
    if (bytes > size_ - offset_) {
      fail(message("it is truncated or corrupt: {} would end past its {} bytes", what_, size_));
    }
    return static_cast<bool>(status());
  }

  std::uint64_t integer(std::size_t bytes) {
    char buffer[8]{};
    read(buffer, bytes);
    std::uint64_t value = 0;
    while (bytes-- > 0) value = value << 8 | static_cast<unsigned char>(buffer[bytes]);
    return value;
  }

  // A count of 8 bytes, of items that each take at least `least_bytes`.
  std::uint64_t count(const char* items, std::uint64_t limit, std::uint64_t least_bytes) {
    const std::uint64_t value = integer(8);
    if (value > limit) {
      fail(message("it is corrupt: {} has {} {}; the limit is {}", what_, std::to_string(value),
                   items, limit));
    }
    return has(value * least_bytes) ? value : 0;
  }

  // The first `kept` bytes of a string.
  std::string string(std::uint64_t limit, std::size_t kept) {
    const std::uint64_t length = count("bytes in one string", limit, 1);
    std::string text(static_cast<std::size_t>(min<std::uint64_t>(length, kept)), '\0');
    read(text.data(), text.size());
    skip(length - text.size());
    return text;
  }

  void skip(std::uint64_t bytes) {
    char ignored[512];  // a seek would drop the stream's buffer at each token of a vocabulary
    if (bytes <= sizeof ignored) return read(ignored, static_cast<std::size_t>(bytes));
    if (has(bytes)) seek(offset_ + bytes);
  }

  // To an offset within the file.
  void seek(std::uint64_t offset) {
    offset_ = offset;
    in_.seekg(static_cast<std::streamoff>(offset));
  }

 private:
  void read(char* target, std::size_t bytes) {
    if (!has(bytes)) return;
    if (!in_.read(target, static_cast<std::streamsize>(bytes))) fail("cannot read " + what_);
    offset_ += bytes;
  }

  std::istream& in_;
  std::uint64_t size_;
  std::uint64_t offset_ = 0;
  std::string what_ = "the header";
  Report report_;
};

}  // namespace ropekit::detail::gguf
