// /dev/infiniband/rdma_cm, for the functions that open, describe and close files.
#ifndef VERBENA_CM_H
#define VERBENA_CM_H

#include "engine.h"

// cm_open returns a new event channel as open does: a descriptor, or -1 and errno.
INTERNAL int cm_open(int flags);

// cm_owns reports whether a descriptor is an event channel, also an inherited one.
// It leaves errno alone, and makes no system call for other descriptors.
INTERNAL bool cm_owns(int fd);

// cm_closing is called before any descriptor is closed. If that is an event channel
// of this process, it destroys the channel's IDs. It leaves errno alone.
INTERNAL void cm_closing(int fd);

#endif
