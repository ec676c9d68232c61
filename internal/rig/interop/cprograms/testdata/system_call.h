#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// Returns once a thread has stored its ID and is in that system call. No event tells of that.
static void await_system_call(const long *thread_id, long wanted)
{
	while (!__atomic_load_n(thread_id, __ATOMIC_ACQUIRE))
		usleep(1000);
	for (long number = -1; number != wanted; usleep(1000)) {
		char path[64];
		snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", *thread_id);
		FILE *file = fopen(path, "r");
		if (!file) {
			fprintf(stderr, "the thread has ended\n");
			exit(1);
		}
		(void)!fscanf(file, "%ld", &number); // it may say "running"
		fclose(file);
	}
}
