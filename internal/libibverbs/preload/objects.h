// The structs that a program gets, each with what the engine adds to it.
#ifndef VERBENA_OBJECTS_H
#define VERBENA_OBJECTS_H

#include <infiniband/verbs.h>

#include "engine.h"

// The device of the process. A forked child has the same.
struct verbena_device {
	struct ibv_device ibv;
	// Providers' direct verbs read on, to learn whether the device is theirs.
	void *zeros[32];
	uint64_t guid;
};

// It lives in libibverbs.so.1, which outlasts each engine.
extern struct verbena_device verbena_the_device;

#endif
