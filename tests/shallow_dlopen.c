/* For programs with a sanitizer. Intel's compilers load their parts with RTLD_DEEPBIND, which
 * sanitizers refuse, since those parts would then free the sanitizer's blocks with libc's free. */
#include <dlfcn.h>

void* sanitizers_dlopen(const char* path, int flags) __asm__("__interceptor_dlopen");

void* dlopen(const char* path, int flags) {
  return sanitizers_dlopen(path, flags & ~RTLD_DEEPBIND);
}
