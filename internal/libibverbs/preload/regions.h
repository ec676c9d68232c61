// The engine's calls for regions, and for keeping their pages. Package pinning has the design.
#ifndef VERBENA_REGIONS_H
#define VERBENA_REGIONS_H

#include "objects.h"

// An address is a number here, as Go cannot hold every bad one as a pointer.
long verbena_reg_mr(struct ibv_pd *pd, uintptr_t addr, size_t length, uint64_t iova, unsigned access);
long verbena_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, uintptr_t addr, size_t length, unsigned access);

// The addresses at which regions have pages. The engine writes it; see pinning's view.
struct verbena_watched {
	int64_t pid;
	uint64_t count, version;
	struct {
		uintptr_t start, end;
	} ranges[];
};

// What a call does to pages; see pinning.Kind.
enum verbena_change { PAGES_UNMAP, PAGES_DROP, PAGES_DESTROY, PAGES_MOVE, PAGES_PROTECT, PAGES_GONE, PAGES_DETACH };

// verbena_begin_change returns a number for verbena_end_change.
long verbena_begin_change(int change, uintptr_t start, uintptr_t end);
long verbena_end_change(long number, uintptr_t now);

#endif
