// How this library stands in for functions of the C library.
#ifndef VERBENA_INTERPOSE_H
#define VERBENA_INTERPOSE_H

#include <dlfcn.h>
#include <errno.h>

// INTERPOSE(type, name, parameters) begins the definition of the symbol name. In C it
// is our_name, which keeps it apart from the macros and inline forms of the headers.
#define INTERPOSE(type, name, parameters) \
	type our_##name parameters __asm__(#name); \
	type our_##name parameters

// ALSO(name, other) exports it under a second name. On a 64-bit system, a function and
// its form for large files are the same. The alias attribute would not do, since it
// takes name for the inline function of _FORTIFY_SOURCE.
#define ALSO(name, other) __asm__(".globl " #other "\n.type " #other ", %function\n.set " #other ", " #name)

struct next {
	void *function;
	const char *name;
};

// NEXT(name) is the function that our_name stands in for. A signal handler must not call
// dlsym, so the loader's constructor looks them all up. Other constructors may run earlier.
#define NEXT(name) ({ \
	static struct next next_ __attribute__((section("verbena_next"), used)) = {0, #name}; \
	(__typeof__(our_##name) *)next_function(&next_); \
})

static inline void *next_function(struct next *next)
{
	// Threads that race store the same value.
	void *found = __atomic_load_n(&next->function, __ATOMIC_RELAXED);
	if (!found) {
		int before = errno;
		found = dlsym(RTLD_NEXT, next->name);
		__atomic_store_n(&next->function, found, __ATOMIC_RELAXED);
		errno = before;
	}
	return found;
}

#endif
