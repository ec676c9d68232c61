// The system's librdmacm writes its commands to /dev/infiniband/rdma_cm. This file
// takes those writes to the engine.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cm.h"
#include "cm_engine.h"
#include "interpose.h"

// What a descriptor was when cm_open returned it.
struct channel {
	// The inode of its socket, or 0. A program can close a descriptor in ways that
	// pass us by, so only this tells the channel from a later file with its number.
	uint64_t inode;
	// The process that opened it. Unlike a generation, this differs after vfork too.
	pid_t owner;
	pthread_mutex_t turn; // see call_in_turn
};

// Linux's default bound on descriptor numbers. Only the pages in use take memory.
enum { max_channels = 1 << 20 };

static struct channel *channels; // by descriptor; NULL until the first is opened

static bool map_channels(void)
{
	size_t size = max_channels * sizeof *channels;
	struct channel *none = NULL;

	if (__atomic_load_n(&channels, __ATOMIC_ACQUIRE))
		return true;
	struct channel *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapped == MAP_FAILED)
		return false;
	if (!__atomic_compare_exchange_n(&channels, &none, mapped, false, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE))
		munmap(mapped, size);
	return true;
}

// It makes the system call itself, since our fstat asks cm_owns.
static uint64_t socket_inode(int fd)
{
	struct stat status;
	int before = errno;
	bool is_socket = syscall(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode);

	errno = before;
	return is_socket ? status.st_ino : 0;
}

static struct channel *find_channel(int fd)
{
	struct channel *all = __atomic_load_n(&channels, __ATOMIC_ACQUIRE);

	if (!all || fd < 0 || fd >= max_channels)
		return NULL;
	// cm_open stores the inode last.
	uint64_t inode = __atomic_load_n(&all[fd].inode, __ATOMIC_ACQUIRE);
	return inode != 0 && inode == socket_inode(fd) ? &all[fd] : NULL;
}

int cm_open(int flags)
{
	if (!map_channels())
		return -1;
	long fd = ENGINE(verbena_cm_open);
	if (fd < 0)
		return or_minus_one(fd);
	if (fd >= max_channels) {
		ENGINE(verbena_cm_close, fd);
		close(fd);
		return or_minus_one(-EMFILE);
	}
	if (flags & O_NONBLOCK)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	channels[fd].owner = getpid();
	pthread_mutex_init(&channels[fd].turn, NULL);
	__atomic_store_n(&channels[fd].inode, socket_inode(fd), __ATOMIC_RELEASE);
	return fd;
}

bool cm_owns(int fd)
{
	return find_channel(fd) != NULL;
}

void cm_closing(int fd)
{
	struct channel *channel = find_channel(fd);
	int before = errno;

	if (!channel || channel->owner != getpid())
		return;
	__atomic_store_n(&channel->inode, 0, __ATOMIC_RELEASE);
	ENGINE(verbena_cm_close, fd);
	errno = before;
}

// A thread that has polled a channel and asks for the event blocks for ever if another
// destroys the event's ID first, as the rping of rdma-core 65 may. In the kernel the first
// to ask wins. The way into the engine can take milliseconds, so the order is settled here.
static long call_in_turn(struct channel *channel, int fd, const void *command, size_t size)
{
	engine_enter(); // so that no signal handler runs, and no exit holds the thread, while it has the lock
	pthread_mutex_lock(&channel->turn);
	long result = ENGINE(verbena_cm_write, fd, (uintptr_t)command, size);
	pthread_mutex_unlock(&channel->turn);
	engine_leave();
	return result;
}

static long run_command(struct channel *channel, int fd, const void *command, size_t size)
{
	// The kernel, too, takes no command from a process that has inherited the channel.
	if (channel->owner != getpid())
		return -EACCES;

	uint64_t inode = __atomic_load_n(&channel->inode, __ATOMIC_RELAXED);
	long result = call_in_turn(channel, fd, command, size);
	while (result == -EAGAIN) { // GET_EVENT has found none
		result = engine_wait(fd);
		if (__atomic_load_n(&channel->inode, __ATOMIC_ACQUIRE) != inode)
			return result == -EINTR || result == -EAGAIN ? result : wait_on_closed_channel();
		if (result < 0)
			return result;
		result = ENGINE(verbena_cm_write, fd, (uintptr_t)command, size);
		if (result == -EBADF)
			return wait_on_closed_channel();
	}
	return result;
}

INTERPOSE(ssize_t, write, (int fd, const void *data, size_t size))
{
	struct channel *channel = find_channel(fd);

	if (channel)
		return or_minus_one(run_command(channel, fd, data, size));
	return NEXT(write)(fd, data, size);
}

static bool has_librdmacm(void)
{
	void *library = dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NOLOAD);

	if (library)
		dlclose(library);
	return library != NULL;
}

// On a host with RDMA modules, librdmacm would learn the real device number of
// rdma_cm by netlink, and then refuse our descriptor.
INTERPOSE(int, socket, (int domain, int type, int protocol))
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && has_librdmacm())
		return or_minus_one(-EPROTONOSUPPORT);
	return NEXT(socket)(domain, type, protocol);
}
