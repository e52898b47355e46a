// A Cortex-M4 from its reset on. It prints and ends through the debugger, by semihosting.

#include <stdint.h>

#include "platform.h"

// From cortex_m4.ld.
extern uint32_t data_in_flash[], data_begin[], data_end[], zeros_end[], stack_top[];

enum { WriteText = 0x04, ReportEnd = 0x18, EndedWell = 0x20026, EndedBadly = 0x20023 };

static void ask_debugger(uint32_t request, uintptr_t argument) {
  register uint32_t r0 __asm__("r0") = request, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char* text) { ask_debugger(WriteText, (uintptr_t)text); }

static void on_fault(void) { ask_debugger(ReportEnd, EndedBadly); }

void on_reset(void) {
  volatile uint32_t* const coprocessor_access = (uint32_t*)0xE000ED88;
  *coprocessor_access |= 0xFU << 20;  // Turns the FPU on.
  __asm__ volatile("dsb; isb" ::: "memory");

  const uint32_t* from = data_in_flash;
  for (volatile uint32_t* to = data_begin; to < zeros_end; ++to) *to = to < data_end ? *from++ : 0;
  ask_debugger(ReportEnd, run() == 0 ? EndedWell : EndedBadly);
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {on_reset, on_fault, on_fault}};
