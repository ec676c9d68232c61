// A QP that is connected to itself, as the peer of the regions under test.
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
// A multiple of any page size. Most regions have four of them.
#define PART (64 << 10)
#define SIZE (4 * PART)

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static char local[SIZE];
static struct ibv_mr *local_mr;

static inline struct ibv_mr *region(void *addr, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, length, RIGHTS);
	CHECK(mr);
	return mr;
}

static inline void reconnect(void)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RESET, .port_num = 1, .qp_access_flags = RIGHTS, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num, .max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 12,
		.timeout = 18, .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}},
	};
	CHECK(ibv_query_gid(context, 1, 1, &attr.ah_attr.grh.dgid) == 0);
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0);
	attr.qp_state = IBV_QPS_INIT;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static inline void set_up(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	CHECK(devices && devices[0]);
	CHECK(context = ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	CHECK(pd = ibv_alloc_pd(context));
	CHECK(cq = ibv_create_cq(context, 4, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
	CHECK(qp = ibv_create_qp(pd, &attr));
	local_mr = region(local, sizeof local);
	reconnect();
}

// request reports whether a request between local and a remote address succeeds.
static inline bool request(enum ibv_wr_opcode op, uint32_t rkey, uint64_t addr, uint32_t length)
{
	struct ibv_sge sge = {(uintptr_t)local, length, local_mr->lkey};
	struct ibv_send_wr *bad, wr = {.sg_list = &sge, .num_sge = 1, .opcode = op, .wr.rdma = {addr, rkey}};
	if (op == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = rkey;
	}
	CHECK(ibv_post_send(qp, &wr, &bad) == 0);
	struct ibv_wc wc;
	while (ibv_poll_cq(cq, 1, &wc) == 0)
		;
	if (wc.status != IBV_WC_SUCCESS)
		reconnect();
	return wc.status == IBV_WC_SUCCESS;
}

static inline bool filled(const char *mem, size_t length, char value)
{
	return length == 0 || (mem[0] == value && memcmp(mem, mem + 1, length - 1) == 0);
}

// The peer writes, or reads and compares, the first SIZE bytes of a region.

static inline bool peer_fills(struct ibv_mr *mr, char value)
{
	memset(local, value, SIZE);
	return request(IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)mr->addr, mr->length < SIZE ? mr->length : SIZE);
}

static inline bool peer_finds(struct ibv_mr *mr, char value)
{
	size_t length = mr->length < SIZE ? mr->length : SIZE;
	memset(local, ~value, SIZE);
	return request(IBV_WR_RDMA_READ, mr->rkey, (uintptr_t)mr->addr, length) && filled(local, length, value);
}

// map returns new memory that is full of value.
static inline char *map(void *addr, size_t length, char value)
{
	char *mem = mmap(addr, length, RW, ANONYMOUS | (addr ? MAP_FIXED : 0), -1, 0);
	CHECK(mem != MAP_FAILED);
	return memset(mem, value, length);
}

struct scenario {
	const char *name;
	void (*run)(void);
};

// run_named runs the scenarios that the command line names.
static inline int run_named(const struct scenario *scenarios, char **names)
{
	set_up();
	for (; *names; names++) {
		const struct scenario *s = scenarios;
		while (s->name && strcmp(s->name, *names) != 0)
			s++;
		CHECK(s->name);
		s->run();
	}
	return 0;
}
