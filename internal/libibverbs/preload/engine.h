// How libibverbs.so.1 calls the engine, libverbena.so. Both include this file, so
// the compiler compares each prototype with the Go function of that name.
//
// A call of the engine returns a long: a number or a pointer, or minus an errno.
#ifndef VERBENA_ENGINE_H
#define VERBENA_ENGINE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// verbena_start comes before any other call. The first engine of a program has
// generation 1, and that of a forked child one more than its parent's.
long verbena_start(unsigned generation);
// verbena_exit releases what the program has left open.
long verbena_exit(void);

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
INTERNAL long engine_wait(int fd);

static inline void *engine_function(struct entry *entry, const char *name)
{
	// engine_find stores the generation last.
	unsigned found = __atomic_load_n(&entry->generation, __ATOMIC_ACQUIRE);
	if (found != 0 && found == __atomic_load_n(&engine_generation, __ATOMIC_RELAXED))
		return entry->function;
	return engine_find(entry, name);
}

// ENGINE(verbena_name, arguments...) calls the engine.
#define ENGINE(name, ...) ({ \
	static struct entry entry_; \
	__typeof__(name) *function_ = engine_function(&entry_, #name); \
	function_ ? function_(__VA_ARGS__) : (long)-ENODEV; \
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
