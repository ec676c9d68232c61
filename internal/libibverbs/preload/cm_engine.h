// The engine's side of /dev/infiniband/rdma_cm.
#ifndef VERBENA_CM_ENGINE_H
#define VERBENA_CM_ENGINE_H

#include "engine.h"

// verbena_cm_open returns the descriptor of a new event channel.
long verbena_cm_open(void);
// verbena_cm_write runs a command. It never waits for an event, but returns -EAGAIN.
long verbena_cm_write(int fd, uintptr_t command, size_t size);
// verbena_cm_close destroys a channel's IDs, and leaves its descriptor open.
long verbena_cm_close(int fd);

#endif
