// Loads the engine at the first call that needs it.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "engine.h"

unsigned engine_generation;

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static void *engine;

static void at_exit(void)
{
	ENGINE(verbena_exit);
}

static void load(void)
{
	Dl_info self;
	char path[PATH_MAX];
	sigset_t all, before;

	dladdr(&engine, &self);
	int directory = strrchr(self.dli_fname, '/') - self.dli_fname;
	snprintf(path, sizeof path, "%.*s/libverbena.so", directory, self.dli_fname);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	engine = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!engine) {
		fprintf(stderr, "verbena: %s\n", dlerror());
		return;
	}
	((__typeof__(verbena_start) *)dlsym(engine, "verbena_start"))(1);
	__atomic_store_n(&engine_generation, 1, __ATOMIC_RELAXED);
	atexit(at_exit);
}

void *engine_find(struct entry *entry, const char *name)
{
	pthread_mutex_lock(&loading);
	if (!engine)
		load();
	if (engine) {
		entry->function = dlsym(engine, name);
		__atomic_store_n(&entry->generation, engine_generation, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&loading);
	return engine ? entry->function : NULL;
}

long engine_wait(int fd)
{
	char byte;
	ssize_t n = recv(fd, &byte, 1, MSG_PEEK);
	if (n < 0)
		return -errno;
	return n == 0 ? -EIO : 0;
}
