// Loads the engine at the first call that needs it. Go's runtime does not survive a
// fork, so a child that needs the engine loads another copy.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "interpose.h"
#include "process.h"

// Go's runtime reserves about this much address space, and ends the process if it cannot.
#define ADDRESS_SPACE (900 << 20)
#define NEEDS_ROOM "it needs 900 MiB of address space, which it hardly uses; "

unsigned engine_generation;

// The lock is held with all signals blocked.
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static void *engine;
static pid_t engine_pid;
static unsigned loads; // by this process and its ancestors
static bool complained;

// The array of variables that the program started with. Go reads this, and not environ.
static char **first_environment;
// A copy of it. It is never freed, since another thread's getenv may be reading it.
static char **saved;

bool engine_is_here(void)
{
	return __atomic_load_n(&engine_pid, __ATOMIC_RELAXED) == getpid();
}

static void complain(const char *cause)
{
	if (!complained)
		dprintf(STDERR_FILENO, "verbena: cannot load the RDMA device: %s\n", cause);
	complained = true;
}

// Go's settings in the environment are meant for the program. The engine gets its own, for
// as long as its runtime takes to start: no signals to preempt a thread, which could
// interrupt the program's system calls, and no open files of the control group.
// Meanwhile environ shows a copy of the true variables.
static void hide_environment(void)
{
	static char settings[] = "GODEBUG=asyncpreemptoff=1,containermaxprocs=0";
	char **slots = first_environment;
	size_t count = 0;

	while (slots && slots[count])
		count++;
	if (slots && !saved)
		saved = calloc(count + 1, sizeof *saved); // the array can only shrink
	if (!saved)
		return;
	memcpy(saved, slots, (count + 1) * sizeof *saved);
	if (environ == slots)
		environ = saved;
	size_t used = 0;
	for (char **variable = environ; variable && *variable && used < count; variable++)
		if (!strncmp(*variable, "VERBENA_", strlen("VERBENA_")) || !strncmp(*variable, "SYSFS_PATH=", strlen("SYSFS_PATH=")))
			slots[used++] = *variable;
	while (used < count)
		slots[used++] = settings;
}

static void restore_environment(void)
{
	if (!saved)
		return;
	for (size_t i = 0; first_environment[i]; i++)
		first_environment[i] = saved[i];
	if (environ == saved)
		environ = first_environment;
}

// The dynamic linker loads a file once, and knows it by its inode and by its name. So a child
// loads a copy, under a name with more slashes than any of its ancestors used.
static void *open_copy(const char *path)
{
	void *library = NULL;
	char name[400];
	char pid[16] = "";
	int from = open(path, O_RDONLY | O_CLOEXEC);
	int copy = from < 0 ? -1 : memfd_create("libverbena.so", MFD_CLOEXEC);
	ssize_t sent = copy < 0 ? -1 : 1;

	while (sent > 0)
		sent = sendfile(copy, from, NULL, 1 << 30);
	// The name has the process's number, since a debugger would read its own /proc/self.
	if (sent < 0 || readlink("/proc/self", pid, sizeof pid - 1) < 0) {
		snprintf(name, sizeof name, "a forked child needs /proc and a copy of %s: %m", path);
		complain(name);
	} else {
		char slashes[256] = "";
		memset(slashes, '/', 1 + loads % (sizeof slashes - 1));
		snprintf(name, sizeof name, "/proc/%s/fd%s%d", pid, slashes, copy);
		library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
		if (!library)
			complain(dlerror());
	}
	close(from);
	close(copy);
	return library;
}

static void *open_engine(void)
{
	Dl_info self;
	char *path;

	dladdr(&engine, &self);
	// Our handlers and the engine's threads outlast any dlclose.
	dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
	const char *slash = strrchr(self.dli_fname, '/');
	if (asprintf(&path, "%.*slibverbena.so", slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname) < 0)
		return NULL;
	void *library = loads > 0 ? open_copy(path) : dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!library && loads == 0)
		complain(dlerror());
	free(path);
	return library;
}

static bool has_room(void)
{
	void *room = mmap(NULL, ADDRESS_SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (room == MAP_FAILED) {
		complain(errno == EAGAIN ? NEEDS_ROOM "after mlockall that counts as locked memory, so raise the limit (ulimit -l)" :
					   NEEDS_ROOM "raise the limit (ulimit -v)");
		return false;
	}
	munmap(room, ADDRESS_SPACE);
	return true;
}

#define FIND(library, name) ((__typeof__(name) *)dlsym(library, #name))

static void load(void)
{
	struct rlimit files;

	if (!has_room())
		return;
	getrlimit(RLIMIT_NOFILE, &files);
	__atomic_store_n(&engine_pid, getpid(), __ATOMIC_RELAXED);
	signals_take_over();
	threads_before_load();
	descriptor_guard.crowd();
	hide_environment();
	void *library = open_engine();
	if (library)
		thread_introduce(FIND(library, verbena_greet)); // which waits until the runtime has started
	restore_environment();
	setrlimit(RLIMIT_NOFILE, &files); // Go has raised it, which breaks programs that use select
	if (library) {
		signals_pass_faults(*FIND(library, verbena_go_handlers));
		FIND(library, verbena_start)(++loads);
		exit_arm(FIND(library, verbena_settle)(&descriptor_guard));
		engine = library;
		__atomic_store_n(&engine_generation, loads, __ATOMIC_RELEASE);
	}
	descriptor_guard.uncrowd();
}

void *engine_find(struct entry *entry, const char *name)
{
	int before = errno;
	int cancel;

	// engine is set before the generation.
	if (!__atomic_load_n(&engine_generation, __ATOMIC_ACQUIRE) && !engine_thread.inside) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
		uint64_t mask = signals_block_all(); // Go's threads inherit this
		engine_thread.inside++;
		pthread_mutex_lock(&loading);
		if (!engine)
			load();
		pthread_mutex_unlock(&loading);
		engine_thread.inside--;
		signals_mask(SIG_SETMASK, mask);
		pthread_setcancelstate(cancel, NULL);
	}
	unsigned generation = __atomic_load_n(&engine_generation, __ATOMIC_ACQUIRE);
	void *function = generation ? dlsym(engine, name) : NULL;
	if (function) {
		__atomic_store_n(&entry->function, function, __ATOMIC_RELAXED);
		__atomic_store_n(&entry->generation, generation, __ATOMIC_RELEASE);
	}
	errno = before;
	return function;
}

long engine_wait(int fd)
{
	char byte;
	ssize_t n = recv(fd, &byte, 1, MSG_PEEK);
	if (n < 0)
		return -errno;
	exit_hold_back();
	return n == 0 ? -EIO : 0;
}

static __thread bool locked_for_fork;

// A fork waits for a load, which would leave the child's dynamic linker half way. It does
// not wait for ever, since another fork handler may hold a lock that the load needs.
static void before_fork(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += 5;
	locked_for_fork = pthread_mutex_timedlock(&loading, &deadline) == 0;
}

static void in_parent(void)
{
	if (locked_for_fork)
		pthread_mutex_unlock(&loading);
}

static void in_child(void)
{
	int before = errno;

	pthread_mutex_init(&loading, NULL);
	if (engine) {
		// Otherwise this thread would enter the parent's runtime when it ends.
		void **at_thread_end = dlsym(engine, "x_crosscall2_ptr");
		if (at_thread_end)
			*at_thread_end = NULL;
	}
	if (engine_pid)
		descriptors_after_fork();
	engine = NULL;
	engine_pid = 0;
	engine_generation = 0;
	signals_after_fork();
	threads_after_fork();
	exit_after_fork();
	errno = before;
}

// The linker defines these for the section in which NEXT lists its functions.
INTERNAL extern struct next __start_verbena_next[];
INTERNAL extern struct next __stop_verbena_next[];

// The C library gives a constructor the arguments of main.
__attribute__((constructor)) static void prepare(int argc, char **argv)
{
	first_environment = argv + argc + 1;
	pthread_atfork(before_fork, in_parent, in_child);
	for (struct next *next = __start_verbena_next; next < __stop_verbena_next; next++)
		if (!next_function(next))
			dlerror(); // an older C library lacks it, and its programs do not call it
}
