// Replaces the <ucontext.h> functions that emulator.h uses. glibc's swapcontext makes a system call
// to set the signal mask, and the emulator switches lanes thousands of times for each window.
#include <ucontext.h>

struct Context : ucontext_t {
  void (*entry)();
  bool is_suspended;  // whether `jump_buffer` is valid; otherwise the context has not started
  void* jump_buffer[5];
};
static Context* starting_context;

[[gnu::noinline]] static void resume_context(Context* context) {
  if (context->is_suspended) __builtin_longjmp(context->jump_buffer, 1);
  setcontext(starting_context = context);
}

[[gnu::noinline]] static void swap_context(Context* current, Context* next) {
  current->is_suspended = true;
  if (!__builtin_setjmp(current->jump_buffer)) resume_context(next);
}

static void run_entry() {
  Context* context = starting_context;
  context->entry();
  resume_context(static_cast<Context*>(context->uc_link));
}

static void make_context(Context* context, void (*entry)(), int /* argument count: 0 */) {
  context->entry = entry;
  context->is_suspended = false;
  makecontext(context, run_entry, 0);
}

#define ucontext_t Context
#define makecontext make_context
#define swapcontext swap_context
