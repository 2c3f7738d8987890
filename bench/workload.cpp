#include "workload.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <sstream>

#include "ropekit/cpu/simd/memory.hpp"

namespace bench {

using ropekit::DType;

namespace {

std::string dtype_name(DType dtype) {  // NOLINT(modernize-use-string-view): callers append to it
  if (dtype == DType::f32) return "f32";
  return dtype == DType::f16 ? "f16" : "bf16";
}

std::string suffix_of(const Heads& heads) {
  if (heads == llama_heads) return "";
  return (std::ostringstream() << '-' << heads.q << '+' << heads.k << 'x' << heads.width).str();
}

template <DType Type>
void fill(void* data, std::int64_t elements) {
  constexpr std::int64_t period = 8191;  // a prime, so that no two heads nearby are alike
  std::mt19937 random(1);
  float values[period + ropekit::detail::lanes];
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  for (std::int64_t i = 0; i < elements; i += ropekit::detail::lanes) {
    ropekit::detail::store<Type>(data, i, ropekit::detail::load<DType::f32>(values, i % period));
  }
}

}  // namespace

std::string Workload::name(const std::string& who) const {
  return who + suffix_of(heads) + "/" + dtype_name(dtype) +
         (pairing == ropekit::Pairing::half ? "/half/" : "/adjacent/") + std::to_string(tokens);
}

std::string Workload::short_name(const std::string& who) const {
  return who + "/" + dtype_name(dtype) + "/" + std::to_string(tokens);
}

void* buffer(Buffer which, DType dtype, std::int64_t elements) {
  struct Block {
    std::unique_ptr<char, decltype(&std::free)> data{nullptr, std::free};
    std::size_t bytes = 0;
  };
  static Block blocks[3];
  Block& block = blocks[static_cast<int>(which)];
  const std::size_t bytes = (static_cast<std::size_t>(elements) * 4 / 4096 + 2) * 4096;
  if (bytes > block.bytes) {
    block.data.reset(static_cast<char*>(std::aligned_alloc(4096, bytes)));
    block.bytes = bytes;
  }
  void* data = block.data.get();
  if (dtype == DType::f32) fill<DType::f32>(data, elements);
  if (dtype == DType::f16) fill<DType::f16>(data, elements);
  if (dtype == DType::bf16) fill<DType::bf16>(data, elements);
  return data;
}

}  // namespace bench
