// Readies the program's threads for calls of the engine, and marks the engine's own.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose.h"
#include "process.h"

// A thread that calls the engine takes all its signals on another stack, which therefore
// has the usual size of a main one. Only the pages in use take memory.
#define SIGNAL_STACK_SIZE (8 << 20)
#define GUARD_SIZE (64 << 10)

__thread struct engine_thread engine_thread __attribute__((tls_model("initial-exec")));

static __thread struct {
	bool introduced;
	char *signal_stack; // ours, or NULL
	stack_t programs; // the one that the program believes it has, while ours is set
	void *stack; // its ordinary one, once Go has asked
	size_t stack_size;
} self __attribute__((tls_model("initial-exec")));

// Only a program with ThreadSanitizer has it.
extern void __tsan_init(void) __attribute__((weak));

static pthread_key_t at_end;
static bool has_key;
static unsigned engine_threads;

static void drop_signal_stack(void)
{
	if (self.signal_stack && syscall(SYS_sigaltstack, &self.programs, NULL) == 0) {
		munmap(self.signal_stack - GUARD_SIZE, GUARD_SIZE + SIGNAL_STACK_SIZE);
		self.signal_stack = NULL;
	}
}

static void thread_ends(void *unused)
{
	(void)unused;
	engine_thread.ready = false;
	self.introduced = false;
	drop_signal_stack();
	exit_thread_ends();
}

// If this fails, the thread keeps the program's stack, or Go gives it a small one.
static void set_signal_stack(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
	char *memory = mmap(NULL, GUARD_SIZE + SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
	if (memory == MAP_FAILED)
		return;
	stack_t stack = {.ss_sp = memory + GUARD_SIZE, .ss_size = SIGNAL_STACK_SIZE};
	if (mprotect(memory, GUARD_SIZE, PROT_NONE) == 0 && syscall(SYS_sigaltstack, &stack, &self.programs) == 0)
		self.signal_stack = stack.ss_sp;
	else
		munmap(memory, GUARD_SIZE + SIGNAL_STACK_SIZE);
}

static bool on_signal_stack(void)
{
	return self.signal_stack && (uintptr_t)__builtin_frame_address(0) - (uintptr_t)self.signal_stack < SIGNAL_STACK_SIZE;
}

INTERPOSE(int, sigaltstack, (const stack_t *stack, stack_t *old))
{
	if (!self.signal_stack)
		return NEXT(sigaltstack)(stack, old);
	stack_t before = self.programs;
	if (on_signal_stack() && !(before.ss_flags & SS_DISABLE))
		before.ss_flags |= SS_ONSTACK;
	if (stack)
		self.programs = stack->ss_flags & SS_DISABLE ? (stack_t){.ss_flags = SS_DISABLE} : *stack;
	if (old)
		*old = before;
	return 0;
}

// Go asks for the thread's stack at each call that comes from another: a coroutine's or a
// signal handler's. The C library would allocate for that, and read /proc/self/maps.
INTERPOSE(int, pthread_getattr_np, (pthread_t thread, pthread_attr_t *attr))
{
	bool for_go = engine_thread.inside && pthread_equal(thread, pthread_self());

	if (for_go && self.stack) {
		pthread_attr_init(attr);
		return pthread_attr_setstack(attr, self.stack, self.stack_size);
	}
	int error = NEXT(pthread_getattr_np)(thread, attr);
	if (for_go && !error)
		pthread_attr_getstack(attr, &self.stack, &self.stack_size);
	return error;
}

void thread_introduce(__typeof__(verbena_greet) *greet)
{
	if (!self.signal_stack)
		set_signal_stack();
	if (has_key)
		pthread_setspecific(at_end, &self);
	signals_stay_blocked();
	engine_thread.inside++;
	greet();
	if (engine_thread.reblock) // Go knew the thread already, and has left the signal pending
		signals_mask(SIG_UNBLOCK, SIGNAL_BIT(SIGPROF));
	engine_thread.inside--;
}

void thread_prepare(void)
{
	static struct entry greet;
	int before = errno;
	int cancel;

	if (engine_thread.inside)
		return;
	exit_hold_back();
	if (!self.introduced) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
		uint64_t mask = signals_block_all();
		thread_introduce(engine_function(&greet, "verbena_greet"));
		self.introduced = true;
		// A fault that is blocked would end the process, where the device can recover.
		signals_mask(SIG_SETMASK, mask & ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
		pthread_setcancelstate(cancel, NULL);
	}
	// Two kinds of call run with signals blocked. If a handler is calling, a further signal would
	// overwrite its frames. And ThreadSanitizer holds a signal until the thread next calls one of
	// the C library's functions, which must happen here and not in the engine.
	if (on_signal_stack() || __tsan_init) {
		uint64_t mask = signals_block_all();
		sigemptyset(&(sigset_t){0}); // one such function
		signals_mask(SIG_UNBLOCK, FAULTS & ~mask);
		engine_thread.deferred = ~(mask | FAULTS);
	} else {
		engine_thread.ready = true;
	}
	errno = before;
}

// The engine's threads would otherwise make ThreadSanitizer end a forked child that uses verbs.
const char *__tsan_default_options(void)
{
	return "die_after_fork=0";
}

void thread_resume(void)
{
	if (engine_thread.inside)
		return;
	int before = errno;
	exit_hold_back();
	errno = before;
	signals_mask(SIG_UNBLOCK, __atomic_exchange_n(&engine_thread.deferred, 0, __ATOMIC_RELAXED));
}

struct start {
	void *(*function)(void *);
	void *argument;
};

static void *run_for_engine(void *argument)
{
	struct start start = *(struct start *)argument;

	engine_thread.inside = 1;
	engine_thread.of_engine = true;
	free(argument);
	signals_stay_blocked();
	__atomic_add_fetch(&engine_threads, 1, __ATOMIC_SEQ_CST);
	void *result = start.function(start.argument);
	__atomic_sub_fetch(&engine_threads, 1, __ATOMIC_SEQ_CST);
	return result;
}

INTERPOSE(int, pthread_create, (pthread_t *thread, const pthread_attr_t *attr, void *(*function)(void *), void *argument))
{
	__typeof__(our_pthread_create) *create = NEXT(pthread_create);

	if (!engine_thread.inside)
		return create(thread, attr, function, argument);
	struct start *start = malloc(sizeof *start);
	if (!start)
		return EAGAIN;
	*start = (struct start){function, argument};
	int error = create(thread, attr, run_for_engine, start);
	if (error)
		free(start);
	return error;
}

unsigned threads_of_engine(void)
{
	return __atomic_load_n(&engine_threads, __ATOMIC_SEQ_CST);
}

void threads_before_load(void)
{
	if (!has_key)
		has_key = pthread_key_create(&at_end, thread_ends) == 0;
}

void threads_after_fork(void)
{
	engine_thread.ready = false;
	self.introduced = false;
	engine_threads = 0;
}
