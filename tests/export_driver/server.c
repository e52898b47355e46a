// Calls one function of an export named "f" in a memory image that comes on standard input, and sends the image back.
// It has no C library, so an export that needed one would not link. See machine.h.

#include <stdint.h>

typedef int Entry(void*, void*);
Entry f_run, f_measure;
__attribute__((weak)) Entry f_prepare, f_init;

#if defined(__x86_64__)
enum { CallRead = 0, CallWrite = 1, CallExit = 60 };
static long system_call(long number, long a, const void* b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}
#elif defined(__aarch64__)
enum { CallRead = 63, CallWrite = 64, CallExit = 93 };
static long system_call(long number, long a, const void* b, long c) {
  register long x0 __asm__("x0") = a, x1 __asm__("x1") = (long)b, x2 __asm__("x2") = c, x8 __asm__("x8") = number;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
  return x0;
}
#else
enum { CallRead = 3, CallWrite = 4, CallExit = 1 };
static long system_call(long number, long a, const void* b, long c) {
  register long r0 __asm__("r0") = a, r1 __asm__("r1") = (long)b, r2 __asm__("r2") = c, r7 __asm__("r7") = number;
  __asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r7) : "memory");
  return r0;
}
#endif

enum { WatchedWords = 1 << 16, Paint = 0x5a5a5a5a };

// The linker puts this at the address that the driver expects.
static union {
  struct {
    int64_t bytes, entry, first, second, error_at, threads_at, status, stack_used;
    char error[448];
  } request;
  char bytes[1 << 28];
} image;

static void transfer(long call, long file, long begin, long end) {
  for (long done = 1; begin < end && done > 0; begin += done)
    done = system_call(call, file, image.bytes + begin, end - begin);
}

static void* pointer(int64_t address) { return (void*)(uintptr_t)address; }

// Runs the tasks backwards, since any order is allowed.
void parallel_for(void* context, void (*task)(void*, int64_t), void* frame, int64_t count) {
  (void)context;
  while (count-- > 0) task(frame, count);
}

static __attribute__((noinline)) volatile uint32_t* paint_stack(void) {
  volatile uint32_t* const top = (uint32_t*)__builtin_frame_address(0) - 32;
  for (long i = 0; i < WatchedWords; ++i) top[-i] = Paint;
  return top;
}

#if defined(__x86_64__)
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {  // NOLINT(readability-identifier-naming): the linker's name for it.
  transfer(CallRead, 0, 0, sizeof image.request);
  transfer(CallRead, 0, sizeof image.request, (long)image.request.bytes);
  Entry* const entries[] = {f_run, f_measure, f_prepare, f_init};
  const char** const error = pointer(image.request.error_at);
  if (image.request.threads_at != 0) *(void**)pointer(image.request.threads_at) = (void*)parallel_for;

  volatile uint32_t* const top = paint_stack();
  image.request.status = entries[image.request.entry](pointer(image.request.first), pointer(image.request.second));
  long words = WatchedWords;
  while (words > 0 && top[1 - words] == Paint) --words;
  image.request.stack_used = 4 * words;

  for (unsigned i = 0; error && *error && (*error)[i] && i + 1 < sizeof image.request.error; ++i)
    image.request.error[i] = (*error)[i];
  transfer(CallWrite, 1, 0, (long)image.request.bytes);
  system_call(CallExit, 0, 0, 0);
}
