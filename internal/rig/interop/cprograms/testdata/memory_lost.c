// Takes pages from regions, and expects what a device that pins them would do.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "memory_peer.h"

// apart checks a region that holds 'o', and new memory that holds 'n' at its address.
static void apart(struct ibv_mr *mr, const char *new)
{
	CHECK(peer_finds(mr, 'o'));
	CHECK(peer_fills(mr, 'p'));
	CHECK(peer_finds(mr, 'p'));
	CHECK(filled(new, SIZE, 'n'));
	CHECK(ibv_dereg_mr(mr) == 0);
	CHECK(filled(new, SIZE, 'n'));
}

static void unmapped(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(mem + 3, SIZE - 9);
	CHECK(munmap(mem, SIZE) == 0);
	CHECK(msync(mem, SIZE, MS_ASYNC) == -1 && errno == ENOMEM);
	CHECK(peer_finds(mr, 'o'));
	apart(mr, map(mem, SIZE, 'n'));
}

static void replaced(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(mem, SIZE);
	apart(mr, map(mem, SIZE, 'n'));
}

static void in_part(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *whole = region(mem, SIZE), *inner = region(mem + PART - 8, PART + 16);
	map(mem + PART, PART, 'n');
	CHECK(peer_finds(whole, 'o'));
	CHECK(peer_fills(whole, 'p'));
	CHECK(peer_finds(inner, 'p'));
	CHECK(filled(mem, PART, 'p') && filled(mem + PART, PART, 'n') && filled(mem + 2 * PART, 2 * PART, 'p'));
	CHECK(ibv_dereg_mr(whole) == 0);
	CHECK(peer_finds(inner, 'p'));
	CHECK(ibv_dereg_mr(inner) == 0);
}

static void behind_window(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = ibv_reg_mr(pd, mem, SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	CHECK(mr && mw);
	struct ibv_mw_bind bind = {.bind_info = {mr, (uintptr_t)mem + PART, PART, IBV_ACCESS_REMOTE_READ}};
	CHECK(ibv_bind_mw(qp, mw, &bind) == 0);
	struct ibv_wc wc;
	while (ibv_poll_cq(cq, 1, &wc) == 0)
		;
	memset(mem + PART, 'w', PART);
	map(mem, SIZE, 'n');
	CHECK(request(IBV_WR_RDMA_READ, mw->rkey, (uintptr_t)mem + PART, PART) && filled(local, PART, 'w'));
	CHECK(ibv_dealloc_mw(mw) == 0 && ibv_dereg_mr(mr) == 0);
}

static void call_fails(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(mem, SIZE);
	CHECK(munmap(mem + 1, SIZE) == -1 && errno == EINVAL);
	CHECK(mmap(mem, PART, RW, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED && errno == EBADF);
	CHECK(madvise(mem, SIZE, MADV_REMOVE) == -1 && errno == EINVAL);
	CHECK(mremap(mem, SIZE, 0, MREMAP_MAYMOVE) == MAP_FAILED && errno == EINVAL);
	CHECK(filled(mem, SIZE, 'o'));
	CHECK(peer_fills(mr, 'p') && filled(mem, SIZE, 'p'));
	CHECK(ibv_dereg_mr(mr) == 0);
}

static void remapped(void)
{
	char *mem = map(NULL, SIZE, 'o'), *target = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(mem, SIZE), *covered = region(target, SIZE);
	CHECK(mremap(mem, SIZE, 3 * PART, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
	map(mem, SIZE, 'n');
	CHECK(peer_fills(mr, 'p') && peer_finds(mr, 'p'));
	CHECK(filled(target, 3 * PART, 'p') && filled(mem, SIZE, 'n'));
	apart(covered, mem);
	CHECK(peer_fills(mr, 'o'));
	apart(mr, map(target, SIZE, 'n'));
}

static int new_file(void)
{
	int fd = memfd_create("memory", 0);
	CHECK(fd >= 0 && ftruncate(fd, SIZE) == 0);
	return fd;
}

static char *map_file(int fd, int flags)
{
	char *mem = mmap(NULL, SIZE, RW, flags, fd, 0);
	CHECK(mem != MAP_FAILED);
	return memset(mem, 'o', SIZE);
}

static void protected(void)
{
	char *kinds[] = {map(NULL, SIZE, 'o'), map_file(new_file(), MAP_SHARED)};
	for (int i = 0; i < 2; i++) {
		char *mem = kinds[i];
		struct ibv_mr *mr = region(mem, SIZE);
		CHECK(mprotect(mem, SIZE, PROT_READ) == 0);
		CHECK(peer_fills(mr, 'p') && filled(mem, SIZE, 'p'));
		CHECK(read(open("/dev/zero", O_RDONLY), mem, 1) == -1 && errno == EFAULT);
		CHECK(mprotect(mem + PART, PART, PROT_NONE) == 0);
		CHECK(peer_fills(mr, 'o'));
		apart(mr, map(mem, SIZE, 'n'));
	}
}

static void advised(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(mem, SIZE);
	CHECK(madvise(mem, SIZE, MADV_FREE) == 0);
	madvise(mem, SIZE, MADV_PAGEOUT);
	CHECK(madvise(mem, SIZE, MADV_DONTNEED) == 0 && filled(mem, SIZE, 0));
	apart(mr, memset(mem, 'n', SIZE));

	mem = map_file(new_file(), MAP_SHARED);
	mr = region(mem, SIZE);
	CHECK(madvise(mem, SIZE, MADV_DONTNEED) == 0);
	CHECK(peer_fills(mr, 'p') && filled(mem, SIZE, 'p') && peer_fills(mr, 'o'));
	CHECK(madvise(mem, SIZE, MADV_REMOVE) == 0 && filled(mem, SIZE, 0));
	apart(mr, memset(mem, 'n', SIZE));
}

static void files(void)
{
	int fd = new_file();
	char *other = map_file(fd, MAP_SHARED), *shared = map_file(fd, MAP_SHARED), *private = map_file(fd, MAP_PRIVATE);
	struct ibv_mr *mr = region(private, SIZE);
	apart(mr, map(private, SIZE, 'n'));
	CHECK(filled(other, SIZE, 'o'));
	mr = region(shared, SIZE);
	apart(mr, map(shared, SIZE, 'n'));
	CHECK(filled(other, SIZE, 'p'));
}

static void detached(void)
{
	int id = shmget(IPC_PRIVATE, SIZE, 0600);
	char *mem = shmat(id, NULL, 0), *other = shmat(id, NULL, 0);
	CHECK(shmctl(id, IPC_RMID, NULL) == 0 && mem != (void *)-1 && other != (void *)-1);
	struct ibv_mr *mr = region(memset(mem, 'o', SIZE), SIZE);
	CHECK(shmdt(mem) == 0);
	apart(mr, map(mem, SIZE, 'n'));
	CHECK(filled(other, SIZE, 'p'));

	mem = map(NULL, SIZE, 'o');
	mr = region(mem, SIZE);
	CHECK(shmat(id, mem, SHM_REMAP) == mem);
	apart(mr, memset(other, 'n', SIZE));
}

// glibc maps a block of this size by itself, whatever the program has freed before.
#define LARGE (40 << 20)

static void freed(void)
{
	for (int aligned = 0; aligned < 2; aligned++) {
		char *mem = aligned ? memalign(PART, LARGE) : malloc(LARGE);
		struct ibv_mr *mr = region(memset(mem, 'o', SIZE), SIZE);
		free(mem);
		mem = aligned ? memalign(PART, LARGE) : malloc(LARGE);
		apart(mr, memset(mem, 'n', SIZE));
		free(mem);
	}
}

static void reallocated(void)
{
	char *mem = malloc(LARGE);
	struct ibv_mr *mr = region(memset(mem, 'o', SIZE), SIZE);
	char *larger = realloc(mem, 2 * LARGE);
	CHECK(larger && filled(larger, SIZE, 'o'));
	apart(mr, memset(malloc(LARGE), 'n', SIZE));
}

// The pages at the end of the heap are gone before the library can know.
static void trimmed(void)
{
	CHECK(mallopt(M_MMAP_MAX, 0));
	char *volatile room = malloc(SIZE); // or the struct of the region would lie above mem
	char *mem = malloc(LARGE);
	free(room);
	struct ibv_mr *mr = region(memset(mem + LARGE / 2, 'o', SIZE), SIZE);
	free(mem);
	CHECK(sbrk(0) < mr->addr);
	mem = malloc(LARGE);
	memset(mem + LARGE / 2, 'n', SIZE);
	CHECK(!peer_fills(mr, 'p') && filled(mem + LARGE / 2, SIZE, 'n'));
	CHECK(ibv_dereg_mr(mr) == 0);
}

static void forked(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(mem, SIZE);
	pid_t child = fork();
	if (child == 0) {
		map(mem, SIZE, 'c');
		set_up();
		unmapped();
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK(peer_fills(mr, 'p') && filled(mem, SIZE, 'p'));
	CHECK(ibv_dereg_mr(mr) == 0);
}

static struct ibv_mr *counter;
static atomic_long added;
static atomic_bool enough;

static void *keep_adding(void *unused)
{
	for (; !enough; added++) {
		CHECK(request(IBV_WR_ATOMIC_FETCH_AND_ADD, counter->rkey, (uintptr_t)counter->addr, 8));
		CHECK(*(long *)local == added);
	}
	return unused;
}

static void beside_traffic(void)
{
	for (int round = 0; round < 20; round++) {
		char *mem = map(NULL, SIZE, 0), *target = map(NULL, SIZE, 0);
		pthread_t thread;
		counter = region(mem, SIZE);
		added = 0;
		enough = false;
		CHECK(pthread_create(&thread, NULL, keep_adding, NULL) == 0);
		while (added == 0)
			sched_yield();
		if (round % 2)
			CHECK((mem = mremap(mem, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target)) == target);
		map(mem, SIZE, 'n');
		for (long before = added; added < before + 2;)
			sched_yield();
		enough = true;
		CHECK(pthread_join(thread, NULL) == 0 && filled(mem, SIZE, 'n') && ibv_dereg_mr(counter) == 0);
	}
}

static int mappings_of(const char *name)
{
	char line[512];
	int count = 0;
	FILE *maps = fopen("/proc/self/maps", "r");
	while (fgets(line, sizeof line, maps))
		count += strstr(line, name) != NULL;
	fclose(maps);
	return count;
}

static void released(void)
{
	int fd = memfd_create("released", 0);
	CHECK(ftruncate(fd, SIZE) == 0);
	char *mem = map_file(fd, MAP_SHARED);
	struct ibv_context *other = ibv_open_device(context->device);
	struct ibv_mr *mr = region(mem, PART), *moved = region(mem + PART, PART);
	CHECK(ibv_reg_mr(ibv_alloc_pd(other), mem + 2 * PART, PART, RIGHTS));
	CHECK(munmap(mem, SIZE) == 0 && mappings_of("memfd:released") > 0);
	CHECK(ibv_dereg_mr(mr) == 0 && ibv_close_device(other) == 0);
	mem = map(NULL, SIZE, 'o');
	CHECK(ibv_rereg_mr(moved, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, mem, SIZE, 0) == 0);
	CHECK(mappings_of("memfd:released") == 0);
	apart(moved, map(mem, SIZE, 'n'));
}

static atomic_int hooked;

static void on_unmap(int type, void *event, void *argument)
{
	hooked++;
}

// UCX's registration cache learns of unmapped memory from libucm, which patches the C library.
static void beside_ucx(void)
{
	const int vm_unmapped = 1 << 17;
	void *ucm = dlopen("libucs.so.0", RTLD_NOW | RTLD_GLOBAL);
	CHECK(ucm);
	int (*set_handler)(int, int, void *, void *) = dlsym(ucm, "ucm_set_event_handler");
	CHECK(set_handler && (char)set_handler(vm_unmapped, 0, on_unmap, NULL) == 0);
	char *mem = map(NULL, SIZE, 'o'), *block = malloc(LARGE);
	struct ibv_mr *mr = region(mem, SIZE), *in_block = region(memset(block, 'o', SIZE), SIZE);
	hooked = 0;
	CHECK(munmap(mem, SIZE) == 0 && hooked > 0);
	apart(mr, map(mem, SIZE, 'n'));
	hooked = 0;
	free(block);
	CHECK(hooked > 0);
	apart(in_block, memset(malloc(LARGE), 'n', SIZE));
}

int main(int argc, char **argv)
{
#define SCENARIO(name) {#name, name}
	static const struct scenario scenarios[] = {
		SCENARIO(unmapped), SCENARIO(replaced), SCENARIO(in_part), SCENARIO(behind_window), SCENARIO(call_fails),
		SCENARIO(remapped), SCENARIO(protected), SCENARIO(advised), SCENARIO(files), SCENARIO(detached), SCENARIO(freed),
		SCENARIO(reallocated), SCENARIO(trimmed), SCENARIO(forked), SCENARIO(beside_traffic), SCENARIO(released),
		SCENARIO(beside_ucx), {0},
	};
	return run_named(scenarios, argv + 1);
}
