// Keeps the engine's descriptors out of the program's way. They get high numbers, the
// program cannot close them, and a forked child does not keep them.
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cm.h"
#include "interpose.h"
#include "process.h"

// The engine's numbers start here, or at half of a low limit. Programs choose lower ones.
#define FIRST_NUMBER 512
// Descriptors from this number on are not guarded.
#define TABLE_SIZE 65536
#ifndef CLOSE_RANGE_CLOEXEC
#define CLOSE_RANGE_CLOEXEC 4
#endif

// By number, the identity of the file that the engine has or last had there. The engine
// closes descriptors without telling us, so an entry holds only while the file matches.
static uint32_t identities[TABLE_SIZE];
// The identity of the file that fills the low numbers, or 0. One thread crowds at a time.
static uint32_t filler;

// All eventfds and epolls share an inode, so the engine's files also bear a mark: their
// signal for asynchronous I/O is set, to the one that it would be anyway.
#define MARK SIGIO

static uint32_t identity(int fd)
{
	struct stat status;

	return syscall(SYS_fstat, fd, &status) == 0 ? (uint32_t)status.st_ino | 1u << 31 : 0;
}

static bool matches(int fd)
{
	uint32_t known = fd >= 0 && fd < TABLE_SIZE ? __atomic_load_n(&identities[fd], __ATOMIC_RELAXED) : 0;
	if (!known)
		return false;
	int before = errno;
	bool same = fcntl(fd, F_GETSIG) == MARK && identity(fd) == known;
	errno = before;
	return same;
}

bool descriptor_is_engines(int fd)
{
	return matches(fd) && engine_is_here();
}

static int first_number(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur / 2 < FIRST_NUMBER ? limit.rlim_cur / 2 : FIRST_NUMBER;
}

static int keep(int fd, bool move)
{
	int first = first_number();
	int kept = move && fd < first ? fcntl(fd, F_DUPFD_CLOEXEC, first) : -1;

	if (kept < 0)
		kept = fd;
	fcntl(kept, F_SETSIG, MARK);
	if (kept < TABLE_SIZE)
		__atomic_store_n(&identities[kept], identity(kept), __ATOMIC_RELAXED);
	if (kept != fd)
		syscall(SYS_close, fd);
	return kept;
}

static void crowd(void)
{
	int first = first_number();
	int fd = memfd_create("verbena", MFD_CLOEXEC);

	if (fd < 0)
		return;
	fcntl(fd, F_SETSIG, MARK);
	filler = identity(fd);
	// The kernel's table grows slowly once there are threads, so it grows in one step.
	syscall(SYS_close, fcntl(fd, F_DUPFD_CLOEXEC, first));
	for (; fd >= 0 && fd < first; fd = fcntl(fd, F_DUPFD_CLOEXEC, 0))
		__atomic_store_n(&identities[fd], filler, __ATOMIC_RELAXED);
	syscall(SYS_close, fd);
}

static void uncrowd(void)
{
	for (int fd = 0; filler && fd < FIRST_NUMBER; fd++) {
		if (__atomic_load_n(&identities[fd], __ATOMIC_RELAXED) != filler)
			continue;
		if (matches(fd))
			syscall(SYS_close, fd);
		__atomic_compare_exchange_n(&identities[fd], &(uint32_t){filler}, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
	filler = 0;
}

struct descriptor_guard descriptor_guard = {keep, crowd, uncrowd};

// With these open, a child would hold the parent's ports and hide its death from peers.
void descriptors_after_fork(void)
{
	for (int fd = 0; fd < TABLE_SIZE; fd++) {
		if (!identities[fd])
			continue;
		if (matches(fd))
			syscall(SYS_close, fd);
		identities[fd] = 0;
	}
	filler = 0;
}

INTERPOSE(int, close, (int fd))
{
	if (descriptor_is_engines(fd))
		return 0;
	cm_closing(fd);
	return NEXT(close)(fd);
}

// Closes the program's descriptors in a range, through close_some(first, last, flags).
static int close_around(unsigned first, unsigned last, int flags, int (*close_some)(unsigned, unsigned, int))
{
	unsigned end = engine_is_here() && !(flags & CLOSE_RANGE_CLOEXEC) ? TABLE_SIZE : 0;

	for (unsigned fd = first; fd <= last && fd < end; fd++) {
		cm_closing(fd);
		if (!matches(fd))
			continue;
		if (fd > first && close_some(first, fd - 1, flags) != 0)
			return -1;
		if (fd == last)
			return 0;
		first = fd + 1;
	}
	return close_some(first, last, flags);
}

INTERPOSE(int, close_range, (unsigned first, unsigned last, int flags))
{
	return close_around(first, last, flags, NEXT(close_range));
}

INTERPOSE(void, closefrom, (int first));

// Like closefrom, it works on a kernel without close_range.
static int close_each(unsigned first, unsigned last, int flags)
{
	(void)flags;
	if (last == UINT_MAX)
		NEXT(closefrom)(first);
	else
		for (unsigned fd = first; fd <= last; fd++)
			syscall(SYS_close, fd);
	return 0;
}

void our_closefrom(int first)
{
	close_around(first < 0 ? 0 : first, UINT_MAX, 0, close_each);
}

// Reports whether the program may put from at the number to. The engine has a low number
// only for a moment, so that is waited for.
static bool make_room(int from, int to)
{
	for (int waited_ms = 0; descriptor_is_engines(to); waited_ms++) {
		if (to >= first_number() || waited_ms == 5000) {
			errno = EBUSY;
			return false;
		}
		syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL);
	}
	if (from != to && cm_owns(to) && fcntl(from, F_GETFD) >= 0)
		cm_closing(to);
	return true;
}

INTERPOSE(int, dup2, (int from, int to))
{
	return make_room(from, to) ? NEXT(dup2)(from, to) : -1;
}

INTERPOSE(int, dup3, (int from, int to, int flags))
{
	return make_room(from, to) ? NEXT(dup3)(from, to, flags) : -1;
}
