// The structs that a program gets, each with what the library adds to it. The
// engine allocates and frees them.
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
	struct verbena_watched *watched; // NULL until there is a region that the device does not pin
};

// It lives in libibverbs.so.1, which outlasts each engine.
extern struct verbena_device verbena_the_device;

// A link lies just before each object, and leads to its Go half.
struct verbena_link {
	uintptr_t spare[2];  // which free overwrites
	void *object;        // pinned
	unsigned generation; // of the engine that has the object; 0 once it is destroyed
};

struct verbena_cq {
	struct ibv_cq_ex ex;
	struct ibv_wc current; // what ibv_wc_read_* read
	uint64_t time;         // of current
};

// The requests between ibv_wr_start and ibv_wr_complete. Each has its own part of
// sges and of data.
struct verbena_batch {
	struct ibv_send_wr *wrs;
	struct ibv_sge *sges;
	char *data;
	uint32_t depth, max_sge, max_inline;
	uint32_t count;
	int error;
};

struct verbena_qp {
	struct ibv_qp_ex ex;
	void *newer_calls[16]; // room for those that this header lacks
	struct verbena_batch batch; // its depth is 0 unless the QP is an extended one
};

// Older headers lack these.
enum {
	VERBENA_WR_ATOMIC_WRITE = 15,
	VERBENA_QP_EX_WITH_ATOMIC_WRITE = 1 << 12,
};

#endif
