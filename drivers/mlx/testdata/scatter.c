/*
 * For TestModelScattersToTheCQE. It moves short payloads over a QP that is
 * connected to itself, and names those that were not in their buffers before
 * libmlx5 saw the CQE. Afterwards all must be there.
 */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(ok) ((ok) ? (void)0 : (fprintf(stderr, "line %d: %s: %s\n", __LINE__, #ok, strerror(errno)), exit(1)))

enum { RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

static _Alignas(4096) char memory[4096];
static char *const from = memory, *const to = memory + 1024;
static struct ibv_mr *mr;
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static void connect_to_itself(void)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = RIGHTS, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num, .ah_attr = {.port_num = 1, .is_global = 1, .grh.hop_limit = 1},
		.max_rd_atomic = 1, .max_dest_rd_atomic = 1, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7, .min_rnr_timer = 1,
	};
	MUST(!ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid));
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Waits until the device has written n more CQEs, without taking them. */
static void await_entries(int n)
{
	static int written;
	struct mlx5dv_cq ring = {0};
	MUST(!mlx5dv_init_obj(&(struct mlx5dv_obj){.cq = {.in = cq, .out = &ring}}, MLX5DV_OBJ_CQ));
	written += n;
	uint8_t *last = (uint8_t *)ring.buf + written * ring.cqe_size - 1;
	while (__atomic_load_n(last, __ATOMIC_ACQUIRE) >> 4 == MLX5_CQE_INVALID)
		sched_yield();
}

static void move(const char *name, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_sge source = {(uintptr_t)from, length, mr->lkey}, target = {(uintptr_t)to, length, mr->lkey};
	struct ibv_send_wr wr = {.opcode = opcode, .sg_list = &target, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED}, *bad;
	struct ibv_recv_wr *bad_recv;
	int entries = 1;
	if (opcode == IBV_WR_SEND) {
		MUST(!ibv_post_recv(qp, &(struct ibv_recv_wr){.sg_list = &target, .num_sge = 1}, &bad_recv));
		wr.sg_list = &source;
		entries = 2;
	} else if (opcode == IBV_WR_RDMA_READ) {
		wr.wr.rdma.remote_addr = source.addr;
		wr.wr.rdma.rkey = mr->rkey;
	} else {
		wr.wr.atomic.remote_addr = source.addr;
		wr.wr.atomic.rkey = mr->rkey;
	}
	memset(to, 0, length);
	MUST(!ibv_post_send(qp, &wr, &bad));
	await_entries(entries);
	if (memcmp(from, to, length))
		printf("%s%u ", name, length);
	for (struct ibv_wc wc; entries > 0; entries--)
		MUST(ibv_poll_cq(cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	MUST(!memcmp(from, to, length));
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;
	MUST(devices && devices[0] && (context = ibv_open_device(devices[0])) && (pd = ibv_alloc_pd(context)));
	MUST(mr = ibv_reg_mr(pd, memory, sizeof(memory), RIGHTS));
	MUST(cq = ibv_create_cq(context, 63, NULL, NULL, 0));
	MUST(qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .sq_sig_all = getenv("SIGNAL_ALL") != NULL,
		.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1}}));
	connect_to_itself();
	for (int i = 0; i < 128; i++)
		from[i] = i + 1;
	for (const uint32_t *length = (uint32_t[]){32, 33, 64, 65, 0}; *length; length++) {
		move("send", IBV_WR_SEND, *length);
		move("read", IBV_WR_RDMA_READ, *length);
	}
	move("add", IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	return 0;
}
