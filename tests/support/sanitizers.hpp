#pragma once

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ROPEKIT_TEST_ASAN
#elif __has_feature(thread_sanitizer)
#define ROPEKIT_TEST_TSAN
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define ROPEKIT_TEST_ASAN
#elif defined(__SANITIZE_THREAD__)
#define ROPEKIT_TEST_TSAN
#endif

// Sanitizers pad every frame, or move it off the stack.
#if defined(ROPEKIT_TEST_ASAN) || defined(ROPEKIT_TEST_TSAN)
#define ROPEKIT_TEST_SANITIZED
#endif
