#include "hooks/trampolines.hpp"

// This is assembly because GCC cannot be made to promise a tail call.
// clang-format off
asm(R"(
  .macro trimtab_trampoline name, before
    .pushsection .text
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, %function
  \name:
    .cfi_startproc
  )"
#if defined(__x86_64__)
  R"(
    endbr64
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call \before
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    pop %rsi
    .cfi_adjust_cfa_offset -8
    pop %rdi
    .cfi_adjust_cfa_offset -8
    jmp *%rax
  )"
#elif defined(__aarch64__)
  // `hint 34` is `bti c`, and a jump through x16 may land on another.
  R"(
    hint 34
    stp x29, x30, [sp, -32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    stp x0, x1, [sp, 16]
    bl \before
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldp x29, x30, [sp], 32
    .cfi_restore x29
    .cfi_restore x30
    .cfi_def_cfa_offset 0
    br x16
  )"
#else
#error "Trimtab supports x86-64 and AArch64"
#endif
  R"(
    .cfi_endproc
    .size \name, . - \name
    .popsection
  .endm

  trimtab_trampoline trimtab_dlopen_trampoline, trimtab_before_dlopen
  trimtab_trampoline trimtab_dlsym_trampoline, trimtab_before_dlsym
  )");
// clang-format on
