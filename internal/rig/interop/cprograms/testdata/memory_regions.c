// Registers memory in the ways that libibverbs allows, and in some that it does not.
#include <fcntl.h>

#include "memory_peer.h"

static void works(char *mem)
{
	CHECK(mem && mem != MAP_FAILED);
	struct ibv_mr *mr = region(mem, SIZE);
	CHECK(mr->addr == mem && mr->length == SIZE && mr->pd == pd && mr->context == context);
	CHECK(peer_fills(mr, 'p') && filled(mem, SIZE, 'p'));
	memset(mem, 'q', SIZE);
	CHECK(peer_finds(mr, 'q') && ibv_dereg_mr(mr) == 0);
}

static void kinds(void)
{
	static char bss[SIZE];
	char stack[SIZE];
	int fd = open("file", O_RDWR | O_CREAT, 0600);
	CHECK(fd >= 0 && ftruncate(fd, SIZE) == 0);
	works(bss);
	works(stack);
	works(malloc(SIZE));
	works(mmap(NULL, SIZE, RW, MAP_PRIVATE, fd, 0));
	works(mmap(NULL, SIZE, RW, MAP_SHARED, fd, 0));
	works(mmap(NULL, SIZE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

static bool refused(void *addr, size_t length, int access, int error)
{
	return !ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access) && errno == error;
}

static void bad(void)
{
	char *mem = map(NULL, SIZE, 'o');
	CHECK(refused(mem, SIZE, IBV_ACCESS_REMOTE_WRITE, EINVAL));
	CHECK(refused(mem, SIZE, 1 << 15, EINVAL));
	CHECK(refused(mem, SIZE, RIGHTS | IBV_ACCESS_ON_DEMAND, EOPNOTSUPP));
	CHECK(refused(mem, SIZE_MAX, RIGHTS, EINVAL));
	CHECK(refused(NULL, 8, RIGHTS, EFAULT) && refused((void *)1, 8, RIGHTS, EFAULT));
	CHECK(mprotect(mem, PART, PROT_READ) == 0 && refused(mem, PART, RIGHTS, EFAULT));
	struct ibv_mr *mr = ibv_reg_mr(pd, mem, PART, IBV_ACCESS_REMOTE_READ);
	CHECK(mr && peer_finds(mr, 'o'));
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, RIGHTS) == IBV_REREG_MR_ERR_CMD && errno == EFAULT);
	CHECK(munmap(mem + 2 * PART, PART) == 0 && refused(mem + PART, 3 * PART, RIGHTS, EFAULT));
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, PART, 0, 0, RIGHTS) && errno == EOPNOTSUPP);
}

static void unusual(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr *mr = region(NULL, 0);
	CHECK(mr->length == 0 && ibv_dereg_mr(mr) == 0);
	mr = region(mem + 1, 0);
	CHECK(peer_fills(mr, 'p') && !request(IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)mr->addr, 1));

	CHECK(mr = ibv_reg_mr(pd, mem + 5, 8, RIGHTS | IBV_ACCESS_ZERO_BASED));
	CHECK(request(IBV_WR_RDMA_WRITE, mr->rkey, 1, 2) && memcmp(mem + 5, "oppo", 4) == 0);
	CHECK(mr = ibv_reg_mr_iova(pd, mem + 16, 8, (1 << 20) + 16, RIGHTS));
	CHECK(request(IBV_WR_RDMA_WRITE, mr->rkey, (1 << 20) + 17, 2) && memcmp(mem + 16, "oppo", 4) == 0);
	CHECK(ibv_reg_mr(pd, mem, SIZE, RIGHTS | IBV_ACCESS_RELAXED_ORDERING | 1 << 25));
	CHECK(ibv_fork_init() == 0 && ibv_is_fork_initialized() == IBV_FORK_UNNEEDED);
}

static void changed(void)
{
	char *old = map(NULL, SIZE, 'o'), *new = map(NULL, SIZE, 'n');
	struct ibv_pd *other = ibv_alloc_pd(context);
	struct ibv_mr *mr = region(old, PART);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, new, 0, 0) == IBV_REREG_MR_ERR_INPUT && errno == EINVAL);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, RIGHTS) == IBV_REREG_MR_ERR_INPUT);
	CHECK(ibv_rereg_mr(mr, 1 << 9, NULL, NULL, 0, 0) == IBV_REREG_MR_ERR_INPUT);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE) == IBV_REREG_MR_ERR_CMD);

	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, new, SIZE, 0) == 0 && mr->addr == new && mr->length == SIZE);
	CHECK(peer_fills(mr, 'p') && filled(new, SIZE, 'p') && filled(old, SIZE, 'o'));
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0) == 0 && mr->pd == other);
	CHECK(!peer_finds(mr, 'p') && ibv_dealloc_pd(other) == EBUSY);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS, pd, NULL, 0, IBV_ACCESS_REMOTE_READ) == 0);
	CHECK(ibv_dealloc_pd(other) == 0 && peer_finds(mr, 'p') && !peer_fills(mr, 'q'));
	CHECK(ibv_dereg_mr(mr) == 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {{"kinds", kinds}, {"bad", bad}, {"unusual", unusual}, {"changed", changed}, {0}};
	return run_named(scenarios, argv + 1);
}
