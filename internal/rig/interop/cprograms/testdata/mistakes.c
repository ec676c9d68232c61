// What the library makes of a program's mistakes, of windows, and of time stamps. Each
// scenario has a QP that is connected to itself. The argument chooses one.
#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "check.h"

enum { RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq_ex *cq;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static uint64_t words[16];
static uint64_t stamp; // of the last completion

static void set_up(enum ibv_qp_type type)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	CHECK(devices && (context = ibv_open_device(devices[0])));
	ibv_free_device_list(devices);
	CHECK(pd = ibv_alloc_pd(context));
	struct ibv_cq_init_attr_ex cq_attr = {.cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
	CHECK(cq = ibv_create_cq_ex(context, &cq_attr));
	CHECK(mr = ibv_reg_mr(pd, words, sizeof words, RIGHTS | IBV_ACCESS_MW_BIND));
	struct ibv_qp_init_attr init = {
		.send_cq = ibv_cq_ex_to_cq(cq), .recv_cq = ibv_cq_ex_to_cq(cq), .cap = {4, 4, 1, 1, 0}, .qp_type = type, .sq_sig_all = 1,
	};
	CHECK(qp = ibv_create_qp(pd, &init));

	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = RIGHTS, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num, .timeout = 18, .retry_cnt = 7, .max_rd_atomic = 1, .max_dest_rd_atomic = 1,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh = {.hop_limit = 1}},
	};
	CHECK(ibv_query_gid(context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
	if (type == IBV_QPT_RC) {
		masks[0] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
		masks[1] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[2] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	}
	for (int i = 0; i < 3; i++, attr.qp_state++)
		CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[i]) == 0);
}

// run posts a request, which must be accepted, and returns the status of its completion.
static enum ibv_wc_status run(struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(qp, &wr, &bad) == 0);
	int error;
	while ((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0})) == ENOENT)
		sched_yield();
	CHECK(error == 0);
	enum ibv_wc_status status = cq->status;
	stamp = ibv_wc_read_completion_wallclock_ns(cq);
	ibv_end_poll(cq);
	return status;
}

static struct ibv_send_wr bind_of(struct ibv_mw *mw, uint32_t key, size_t length)
{
	return (struct ibv_send_wr){.opcode = IBV_WR_BIND_MW, .bind_mw = {mw, key, {mr, (uintptr_t)words, length, RIGHTS}}};
}

static enum ibv_wc_status read_with(uint32_t key)
{
	struct ibv_sge sge = {(uintptr_t)&words[1], 8, mr->lkey};
	return run((struct ibv_send_wr){.opcode = IBV_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1, .wr.rdma = {(uintptr_t)words, key}});
}

static void window_shows_its_key(void)
{
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	CHECK(mw);
	uint32_t key = mw->rkey ^ 0x5a;
	struct ibv_send_wr refused = bind_of(mw, key, 8), *bad;
	refused.bind_mw.bind_info.mr = NULL;
	CHECK(ibv_post_send(qp, &refused, &bad) == EINVAL && mw->rkey == (key ^ 0x5a));

	CHECK(run(bind_of(mw, key & 0xff, 8)) == IBV_WC_SUCCESS && mw->rkey == key);
	CHECK(read_with(mw->rkey) == IBV_WC_SUCCESS);
}

static void bind_beyond_the_region(void)
{
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	CHECK(mw && run(bind_of(mw, 1, sizeof words + 1)) == IBV_WC_MW_BIND_ERR);
}

static void short_atomic(void)
{
	struct ibv_sge sge = {(uintptr_t)&words[1], 4, mr->lkey};
	struct ibv_send_wr add = {
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .sg_list = &sge, .num_sge = 1, .wr.atomic = {(uintptr_t)words, 1, 0, mr->rkey},
	};
	CHECK(run(add) == IBV_WC_LOC_LEN_ERR && words[0] == 0);
}

static void read_on_ud(void)
{
	CHECK(read_with(mr->rkey) == IBV_WC_LOC_QP_OP_ERR);
}

static void wrong_context_or_handle(void)
{
	CHECK(mr->context = ibv_open_device(context->device));
	CHECK(ibv_dereg_mr(mr) == ENOENT);
	mr->context = context;
	CHECK(ibv_dereg_mr(mr) == 0);

	cq->handle++;
	CHECK(ibv_req_notify_cq(ibv_cq_ex_to_cq(cq), 0) == ENOENT);
}

static uint64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_REALTIME, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

static void time_stamps(void)
{
	struct ibv_device_attr_ex attr;
	CHECK(ibv_query_device_ex(context, NULL, &attr) == 0 && attr.hca_core_clock == 1000000);
	uint64_t before = now();
	CHECK(read_with(mr->rkey) == IBV_WC_SUCCESS);
	CHECK(before <= stamp && stamp <= now() && (stamp & attr.completion_timestamp_mask) == stamp);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		enum ibv_qp_type type;
		void (*run)(void);
	} scenarios[] = {
		{"window-shows-its-key", IBV_QPT_RC, window_shows_its_key},
		{"bind-beyond-the-region", IBV_QPT_RC, bind_beyond_the_region},
		{"short-atomic", IBV_QPT_RC, short_atomic},
		{"read-on-ud", IBV_QPT_UD, read_on_ud},
		{"wrong-context-or-handle", IBV_QPT_RC, wrong_context_or_handle},
		{"time-stamps", IBV_QPT_RC, time_stamps},
	};
	for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
		if (strcmp(argv[1], scenarios[i].name) == 0) {
			set_up(scenarios[i].type);
			scenarios[i].run();
			puts("ok");
			return 0;
		}
	}
	return 2;
}
