// How libibverbs.so.1 calls the engine, libverbena.so. Both include this file, so
// the compiler compares each prototype with the Go function of that name.
//
// A call of the engine returns a long: a number or a pointer, or minus an errno.
#ifndef VERBENA_ENGINE_H
#define VERBENA_ENGINE_H

#include <errno.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// verbena_start comes before any other call. The first engine of a program has
// generation 1, and that of a forked child one more than its parent's.
long verbena_start(unsigned generation);

#define INTERNAL __attribute__((visibility("hidden")))

// A function of the engine, as one call site has found it.
struct entry {
	void *function;
	unsigned generation;
};

// The generation of this process's engine, or 0 while it has loaded none.
INTERNAL extern unsigned engine_generation;

// engine_find loads the engine if it must, and fills in the entry. It returns NULL
// if the engine cannot be loaded.
INTERNAL void *engine_find(struct entry *entry, const char *name);

// engine_wait blocks until the descriptor of an event queue is readable, as a read
// of a device would: O_NONBLOCK gives -EAGAIN, and a signal -EINTR unless it has SA_RESTART.
// It returns -EIO if the queue is closed meanwhile.
INTERNAL long engine_wait(int fd);

// The kernel does not wake a thread that waits on a channel which another closes,
// and rping, for one, exits with an error if it is woken. Only a signal or a
// cancellation ends this wait.
static inline long wait_on_closed_channel(void)
{
	sem_t never;

	sem_init(&never, 0, 0);
	sem_wait(&never);
	return -EINTR;
}

static inline void *engine_function(struct entry *entry, const char *name)
{
	// engine_find stores the generation last.
	unsigned found = __atomic_load_n(&entry->generation, __ATOMIC_ACQUIRE);
	if (found != 0 && found == __atomic_load_n(&engine_generation, __ATOMIC_RELAXED))
		return entry->function;
	return engine_find(entry, name);
}

// What a thread shares with its own signal handlers.
struct engine_thread {
	// inside is not 0 during a call of the engine, and on the threads of Go's runtime.
	volatile unsigned inside;
	// ready says that thread_prepare has nothing to do.
	volatile bool ready;
	volatile bool of_engine; // it is a thread of Go's runtime
	volatile bool reblock; // see signals_stay_blocked
	// deferred has a bit for each signal that is blocked until the call returns.
	volatile uint64_t deferred;
};

INTERNAL extern __thread struct engine_thread engine_thread __attribute__((tls_model("initial-exec")));
// It is set when the engine begins to release what an exiting program has left open.
INTERNAL extern volatile bool engine_exiting;

// The slow paths before and after a call, in threads.c.
INTERNAL void thread_prepare(void);
INTERNAL void thread_resume(void);

static inline void engine_enter(void)
{
	if (__builtin_expect(!engine_thread.ready || engine_exiting, 0))
		thread_prepare();
	engine_thread.inside++;
}

static inline void engine_leave(void)
{
	engine_thread.inside--;
	if (__builtin_expect(engine_thread.deferred || engine_exiting, 0))
		thread_resume();
}

// ENGINE(verbena_name, arguments...) calls the engine. It must not block for long, since
// the program's signal handlers wait for it.
#define ENGINE(name, ...) ({ \
	static struct entry entry_; \
	__typeof__(name) *function_ = engine_function(&entry_, #name); \
	long returned_ = -ENODEV; \
	if (function_) { \
		engine_enter(); \
		returned_ = function_(__VA_ARGS__); \
		engine_leave(); \
	} \
	returned_; \
})

// The three ways in which C functions report failure. Each sets errno too.

static inline void *or_null(long result)
{
	if (result >= 0)
		return (void *)result;
	errno = -result;
	return NULL;
}

static inline long or_minus_one(long result)
{
	if (result >= 0)
		return result;
	errno = -result;
	return -1;
}

static inline int or_errno(long result)
{
	if (result >= 0)
		return 0;
	errno = -result;
	return -result;
}

#endif
