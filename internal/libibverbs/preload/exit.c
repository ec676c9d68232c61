// Does for a program that exits what the kernel would: closes its objects and connections.
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose.h"
#include "process.h"

// The engine may need a lock that the exiting thread holds, such as malloc's.
#define RELEASE_TIMEOUT_MS 2000
// An exit handler that runs after ours may wait for a thread that is held back.
#define HOLD_BACK_MS 3000
#define WATCH_INTERVAL_MS 20

volatile bool engine_exiting;

static int engine_socket = -1;
static pthread_t exiting_thread;
static int64_t hold_until;
static bool main_has_ended;
static bool watching;

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Waits for fd, which may be -1, until a time. Unlike poll, it is no cancellation point.
static void wait_until(int fd, int64_t deadline)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	for (int64_t left; (left = deadline - now_ms()) > 0;) {
		struct timespec timeout = {left / 1000, left % 1000 * 1000000};
		if (syscall(SYS_ppoll, &wanted, 1, &timeout, NULL, 0) > 0)
			return;
	}
}

// The kernel stops all threads before it closes anything. Here they would see their objects
// fail, and report that, so they are held back when they next meet the engine.
void exit_hold_back(void)
{
	if (__atomic_load_n(&engine_exiting, __ATOMIC_ACQUIRE) && !pthread_equal(exiting_thread, pthread_self()))
		wait_until(-1, hold_until);
}

// It only makes system calls, so it is safe wherever _exit is.
static void release_all(void)
{
	if (!descriptor_is_engines(engine_socket))
		return;
	if (!engine_exiting) {
		exiting_thread = pthread_self();
		hold_until = now_ms() + HOLD_BACK_MS;
		__atomic_store_n(&engine_exiting, true, __ATOMIC_RELEASE);
		syscall(SYS_sendto, engine_socket, "", 1, MSG_NOSIGNAL, NULL, 0);
	}
	wait_until(engine_socket, now_ms() + RELEASE_TIMEOUT_MS);
}

static void at_exit(int status, void *unused)
{
	(void)status;
	(void)unused;
	release_all();
}

// Destructors may still use verbs. A handler that is added now runs after them all.
__attribute__((destructor)) static void when_unloaded(void)
{
	if (engine_socket >= 0)
		on_exit(at_exit, NULL);
}

INTERPOSE(__attribute__((noreturn)) void, _exit, (int status))
{
	release_all();
	NEXT(_exit)(status); // where a sanitizer may change the status
	__builtin_unreachable();
}
ALSO(_exit, _Exit);

// A program whose main thread has called pthread_exit ends with its last thread. The C
// library would wait for the engine's too.
static void *watch_threads(void *unused)
{
	struct stat tasks;

	for (;;) {
		wait_until(-1, now_ms() + WATCH_INTERVAL_MS);
		unsigned engines = threads_of_engine();
		if (stat("/proc/self/task", &tasks) != 0)
			return unused;
		// The other links are ".", "..", this thread and what remains of the main one.
		if (tasks.st_nlink == engines + 4 && engines == threads_of_engine())
			exit(0);
	}
}

static void watch_if_needed(void)
{
	pthread_t thread;

	if (!__atomic_load_n(&main_has_ended, __ATOMIC_SEQ_CST) || __atomic_load_n(&engine_socket, __ATOMIC_SEQ_CST) < 0)
		return;
	if (__atomic_exchange_n(&watching, true, __ATOMIC_RELAXED))
		return;
	uint64_t mask = signals_block_all();
	unsigned inside = engine_thread.inside;
	engine_thread.inside = 0; // the new thread is not Go's
	pthread_create(&thread, NULL, watch_threads, NULL);
	engine_thread.inside = inside;
	signals_mask(SIG_SETMASK, mask);
}

void exit_thread_ends(void)
{
	if (syscall(SYS_gettid) != getpid())
		return;
	__atomic_store_n(&main_has_ended, true, __ATOMIC_SEQ_CST);
	watch_if_needed();
}

INTERPOSE(__attribute__((noreturn)) void, pthread_exit, (void *result))
{
	exit_thread_ends();
	NEXT(pthread_exit)(result);
	__builtin_unreachable();
}

void exit_arm(int socket)
{
	__atomic_store_n(&engine_socket, socket, __ATOMIC_SEQ_CST);
	watch_if_needed();
}

void exit_after_fork(void)
{
	engine_socket = -1;
	engine_exiting = false;
	main_has_ended = false;
	watching = false;
}
