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
// its form for large files are the same.
#define ALSO(name, other) \
	__typeof__(our_##name) our_##other __asm__(#other) __attribute__((alias(#name)))

// NEXT(name) is the function that our_name stands in for. It is looked up at its first
// use, since other libraries' constructors may run before ours.
#define NEXT(name) ({ \
	static void *next_; \
	(__typeof__(our_##name) *)find_next(&next_, #name); \
})

static inline void *find_next(void **next, const char *name)
{
	// Threads that race store the same value.
	void *found = __atomic_load_n(next, __ATOMIC_RELAXED);
	if (!found) {
		int before = errno;
		found = dlsym(RTLD_NEXT, name);
		__atomic_store_n(next, found, __ATOMIC_RELAXED);
		errno = before;
	}
	return found;
}

#endif
