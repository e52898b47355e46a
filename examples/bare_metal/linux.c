// Linux on x86-64 or AArch64, through bare system calls.

#include "platform.h"

#if defined(__x86_64__)
enum { CallWrite = 1, CallExit = 60 };

static void system_call(long number, long a, const void* b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
}
#else
enum { CallWrite = 64, CallExit = 93 };

static void system_call(long number, long a, const void* b, long c) {
  register long x0 __asm__("x0") = a, x1 __asm__("x1") = (long)b, x2 __asm__("x2") = c, x8 __asm__("x8") = number;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
}
#endif

void print(const char* text) {
  for (; *text != 0; ++text) system_call(CallWrite, 1, text, 1);
}

#if defined(__x86_64__)
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {  // NOLINT(readability-identifier-naming): the linker's name for it.
  system_call(CallExit, run(), 0, 0);
}
