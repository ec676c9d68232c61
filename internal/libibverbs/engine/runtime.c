//go:build linux && ibverbs

// Go's runtime calls these in place of the C library's functions, since they are hidden. So
// its calls reach neither libibverbs.so.1, nor a sanitizer, nor the hooks of other libraries.
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"

signal_handler *verbena_go_handlers[NSIG];

// Go installs no handler. It is told that no signal has one, so it passes none on.
INTERNAL int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	if (old)
		*old = (struct sigaction){0};
	if (action && (SIGNAL_BIT(number) & FAULTS))
		verbena_go_handlers[number] = is_handler(action) ? action->sa_sigaction : NULL;
	return 0;
}

// Go maps memory at moments when no call may enter it, as the library's mmap might.
INTERNAL void *mmap(void *addr, size_t length, int rights, int flags, int fd, off_t offset)
{
	return (void *)syscall(SYS_mmap, addr, length, rights, flags, fd, offset);
}

INTERNAL int munmap(void *addr, size_t length)
{
	return syscall(SYS_munmap, addr, length);
}
