// Uses ibv_alloc_buf and ibv_reg_mr_ex. It needs the headers of rdma-core 65.
#include "memory_peer.h"

static void buffers(void)
{
	struct ibv_buf *buf;
	char *mem = ibv_alloc_buf(pd, SIZE + PART, &buf);
	CHECK(mem && (uintptr_t)mem % sysconf(_SC_PAGESIZE) == 0);
	struct ibv_mr *mr = ibv_reg_buf_mr(pd, buf, mem + PART, SIZE, RIGHTS);
	CHECK(mr && peer_fills(mr, 'p') && filled(mem + PART, SIZE, 'p') && ibv_dereg_mr(mr) == 0);
	CHECK(!ibv_reg_buf_mr(pd, buf, mem + PART, SIZE + 1, RIGHTS) && errno == EINVAL);
	CHECK(!ibv_reg_buf_mr(pd, buf, mem - 1, 8, RIGHTS) && errno == EINVAL);
	CHECK(!ibv_reg_buf_mr(ibv_alloc_pd(context), buf, mem, 8, RIGHTS) && errno == EINVAL);
	ibv_free_buf(buf);
}

static void extended(void)
{
	char *mem = map(NULL, SIZE, 'o');
	struct ibv_mr_init_attr attr = {.length = SIZE, .access = RIGHTS, .addr = mem, .iova = 1 << 20};
	CHECK(!ibv_reg_mr_ex(pd, &attr) && errno == EINVAL);
	attr.comp_mask = IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET | IBV_REG_MR_MASK_IOVA;
	CHECK(!ibv_reg_mr_ex(pd, &attr) && errno == EOPNOTSUPP);
	attr.comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA;
	struct ibv_mr *mr = ibv_reg_mr_ex(pd, &attr);
	memset(local, 'p', 2);
	CHECK(mr && request(IBV_WR_RDMA_WRITE, mr->rkey, (1 << 20) + 1, 2) && memcmp(mem, "oppo", 4) == 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {{"buffers", buffers}, {"extended", extended}, {0}};
	return run_named(scenarios, argv + 1);
}
