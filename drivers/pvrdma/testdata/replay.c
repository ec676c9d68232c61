/*
 * replay runs a script of numbers through libibverbs, and prints what each step
 * gave. oracle_test.go describes the script, and runs it through our driver.
 */
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { END, NEW_QP, NEW_AH, SEND, RECV, SHARED_RECV, ARM, POLL, RESET };
enum { MOST = 16 };

#define must(x) ({ __auto_type v = (x); if (!v) { perror(#x); exit(1); } v; })

static struct ibv_qp *qps[MOST];
static struct ibv_ah *ahs[MOST];
static struct ibv_sge sges[MOST][MOST];
static union ibv_gid own;

static uint64_t next(void)
{
	uint64_t n;
	must(scanf("%" SCNu64, &n) == 1);
	return n;
}

static void bring_up(struct ibv_qp *qp)
{
	int ud = qp->qp_type == IBV_QPT_UD;
	struct ibv_qp_attr a = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_256, .dest_qp_num = qp->qp_num,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh = {.dgid = own, .hop_limit = 1}},
	};
	must(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
	a.qp_state = IBV_QPS_RTR;
	must(!ibv_modify_qp(qp, &a, IBV_QP_STATE | (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
							 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)));
	a.qp_state = IBV_QPS_RTS;
	must(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_SQ_PSN | (ud ? 0 : IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
									 IBV_QP_MAX_QP_RD_ATOMIC)));
}

static struct ibv_qp *new_qp(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr a = {.send_cq = cq, .recv_cq = cq, .qp_type = next()};
	a.srq = next() ? srq : NULL;
	a.cap.max_send_wr = next();
	a.cap.max_send_sge = next();
	a.cap.max_recv_wr = next();
	a.cap.max_recv_sge = next();
	struct ibv_qp *qp = must(ibv_create_qp(pd, &a));
	printf("= QP %u: %u %u %u %u\n", qp->qp_num, a.cap.max_send_wr, a.cap.max_send_sge, a.cap.max_recv_wr, a.cap.max_recv_sge);
	bring_up(qp);
	return qp;
}

static struct ibv_ah *new_ah(struct ibv_pd *pd)
{
	struct ibv_ah_attr a = {.is_global = 1, .port_num = 1, .grh.dgid.raw = {0xfe, 0x80}};
	a.grh.dgid.global.interface_id = htobe64(next());
	a.grh.traffic_class = next();
	a.grh.flow_label = next();
	a.grh.hop_limit = next();
	a.src_path_bits = next();
	return must(ibv_create_ah(pd, &a));
}

static int read_sges(struct ibv_sge *list)
{
	int n = next();
	for (int i = 0; i < n; i++) {
		list[i].addr = next();
		list[i].length = next();
		list[i].lkey = next();
	}
	return n;
}

static void post_send(struct ibv_qp *qp)
{
	struct ibv_send_wr wrs[MOST] = {}, *bad;
	int n = next();
	for (int i = 0; i < n; i++) {
		struct ibv_send_wr *wr = &wrs[i];
		wr->next = i + 1 < n ? wr + 1 : NULL;
		wr->wr_id = next();
		wr->opcode = next();
		wr->send_flags = next();
		wr->imm_data = htobe32(next());
		uint64_t addr = next(), rkey = next(), compare = next(), operand = next(), ah = next(), qpn = next(), qkey = next();
		if (qp->qp_type == IBV_QPT_UD)
			wr->wr.ud = (typeof(wr->wr.ud)){ahs[ah], qpn, qkey};
		else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
			wr->wr.atomic = (typeof(wr->wr.atomic)){addr, compare, operand, rkey};
		else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			wr->wr.atomic = (typeof(wr->wr.atomic)){addr, operand, compare, rkey};
		else
			wr->wr.rdma = (typeof(wr->wr.rdma)){addr, rkey};
		wr->num_sge = read_sges(wr->sg_list = sges[i]);
	}
	int err = ibv_post_send(qp, wrs, &bad);
	printf("= posted %d, full %d\n", err ? (int)(bad - wrs) : n, err == ENOMEM);
}

static void post_recv(struct ibv_qp *qp, struct ibv_srq *srq)
{
	struct ibv_recv_wr wrs[MOST] = {}, *bad;
	int n = next();
	for (int i = 0; i < n; i++) {
		wrs[i].next = i + 1 < n ? &wrs[i + 1] : NULL;
		wrs[i].wr_id = next();
		wrs[i].num_sge = read_sges(wrs[i].sg_list = sges[i]);
	}
	int err = qp ? ibv_post_recv(qp, wrs, &bad) : ibv_post_srq_recv(srq, wrs, &bad);
	printf("= posted %d, full %d\n", err ? (int)(bad - wrs) : n, err == ENOMEM);
}

static void poll_one(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	if (ibv_poll_cq(cq, 1, &wc) == 1)
		printf("= WC %" PRIu64 " %u %u %u %u %u %u %u %u %u %u %u\n", wc.wr_id, wc.qp_num, wc.status, wc.opcode, wc.wc_flags, wc.byte_len,
		       be32toh(wc.imm_data), wc.src_qp, wc.slid, wc.pkey_index, wc.sl, wc.dlid_path_bits);
}

int main(void)
{
	struct ibv_context *context = must(ibv_open_device(must(must(ibv_get_device_list(NULL))[0])));
	must(!ibv_query_gid(context, 1, 0, &own));
	must(ibv_alloc_pd(context)); /* so that the next one's handle is not 0 */
	struct ibv_pd *pd = must(ibv_alloc_pd(context));
	struct ibv_cq *cq = must(ibv_create_cq(context, next(), NULL, NULL, 0));
	struct ibv_srq_init_attr shared = {.attr.max_wr = next()};
	shared.attr.max_sge = next();
	struct ibv_srq *srq = shared.attr.max_wr ? must(ibv_create_srq(pd, &shared)) : NULL;

	for (int num_qps = 0, num_ahs = 0;;) {
		switch (next()) {
		case NEW_QP:
			qps[num_qps++] = new_qp(pd, cq, srq);
			break;
		case NEW_AH:
			ahs[num_ahs++] = new_ah(pd);
			break;
		case SEND:
			post_send(qps[next()]);
			break;
		case RECV:
			post_recv(qps[next()], NULL);
			break;
		case SHARED_RECV:
			post_recv(NULL, srq);
			break;
		case ARM:
			must(!ibv_req_notify_cq(cq, next()));
			break;
		case POLL:
			poll_one(cq);
			break;
		case RESET: {
			struct ibv_qp *qp = qps[next()];
			must(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
			bring_up(qp);
			break;
		}
		default:
			return 0;
		}
	}
}
