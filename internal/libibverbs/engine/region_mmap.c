//go:build linux && ibverbs

// Go's runtime maps its memory through these two, at moments when no call may enter
// Go. Being hidden, they keep it from the library's, and from other libraries' hooks.
#include <sys/syscall.h>
#include <unistd.h>

#include "engine.h"

INTERNAL void *mmap(void *addr, size_t length, int rights, int flags, int fd, off_t offset)
{
	return (void *)syscall(SYS_mmap, addr, length, rights, flags, fd, offset);
}

INTERNAL int munmap(void *addr, size_t length)
{
	return syscall(SYS_munmap, addr, length);
}
