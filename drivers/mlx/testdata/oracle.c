/*
 * The libmlx5 side of TestEqualsLibmlx5. It reads one command a line, carries it
 * out through libibverbs, and answers with one line. oracle_player_test.go does
 * the same through drivers/mlx, and says what the commands are.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QPS = 4, MAX_BATCH = 512, MAX_SGE = 32, MAX_INLINE = 1024, REGION = 1 << 20, IOVA = 0x70000000 };

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_mw *windows[2];
static struct ibv_xrcd *domain;
static struct ibv_cq *cqs[2];
static struct ibv_srq *srqs[2];
static struct ibv_qp *qps[QPS];
static struct ibv_ah *ahs[4];
static struct ibv_sge sges[MAX_BATCH][MAX_SGE];

#define MUST(ok) ((ok) ? (void)0 : (fprintf(stderr, "line %d: %s: %s\n", __LINE__, #ok, strerror(errno)), exit(1)))

static uint64_t in(void)
{
	uint64_t n;
	MUST(scanf("%" SCNu64, &n) == 1);
	return n;
}

static void out(uint64_t n) { printf(" %" PRIu64, n); }

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	MUST(devices && devices[0] && (context = ibv_open_device(devices[0])));
	MUST(pd = ibv_alloc_pd(context));
	MUST(mr = ibv_reg_mr_iova(pd, aligned_alloc(1 << 16, REGION), REGION, IOVA, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	MUST(windows[0] = ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	MUST(windows[1] = ibv_alloc_mw(pd, IBV_MW_TYPE_2));
	MUST(domain = ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1, .oflags = O_CREAT}));
}

static void create_cq(int i)
{
	MUST(cqs[i] = ibv_create_cq(context, in(), NULL, ibv_create_comp_channel(context), 0));
	out(cqs[i]->cqe);
}

static void create_srq(int i)
{
	struct ibv_srq_init_attr_ex attr = {.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD, .pd = pd};
	attr.attr.max_wr = in();
	attr.attr.max_sge = in();
	if (i == 1) {
		attr.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		attr.srq_type = IBV_SRQT_XRC, attr.xrcd = domain, attr.cq = cqs[0];
	}
	MUST(srqs[i] = ibv_create_srq_ex(context, &attr));
	out(attr.attr.max_wr), out(attr.attr.max_sge);
}

static void start(struct ibv_qp *qp)
{
	int ud = qp->qp_type == IBV_QPT_UD, reliable = !ud && qp->qp_type != IBV_QPT_UC;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = 2,
		.ah_attr = {.port_num = 1, .is_global = 1},
	};
	MUST(!ibv_query_gid(context, 1, 0, &attr.ah_attr.grh.dgid));
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
		(qp->qp_type == IBV_QPT_RC ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0)));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN |
		(reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0)));
}

static void create_qp(int i)
{
	struct ibv_qp_init_attr_ex attr = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
	MUST(!qps[i] || !ibv_destroy_qp(qps[i]));
	attr.qp_type = in();
	attr.send_cq = cqs[in()];
	attr.recv_cq = cqs[in()];
	attr.srq = in() ? srqs[0] : NULL;
	if (attr.qp_type == IBV_QPT_XRC_SEND)
		attr.recv_cq = NULL;
	attr.cap.max_send_wr = in();
	attr.cap.max_send_sge = in();
	attr.cap.max_inline_data = in();
	attr.cap.max_recv_wr = in();
	attr.cap.max_recv_sge = in();
	MUST(qps[i] = ibv_create_qp_ex(context, &attr));
	start(qps[i]);
	out(attr.cap.max_send_wr), out(attr.cap.max_send_sge), out(attr.cap.max_inline_data);
	out(attr.cap.max_recv_wr), out(attr.cap.max_recv_sge);
}

static void reset(int i)
{
	MUST(!ibv_modify_qp(qps[i], &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
	start(qps[i]);
}

static void create_ah(int i)
{
	struct ibv_ah_attr attr = {.port_num = 1};
	attr.dlid = in();
	attr.sl = in();
	attr.src_path_bits = in();
	attr.static_rate = in();
	attr.grh.flow_label = in();
	attr.grh.hop_limit = in();
	attr.grh.traffic_class = in();
	attr.grh.dgid.global.subnet_prefix = htobe64(in());
	attr.grh.dgid.global.interface_id = htobe64(in());
	attr.is_global = attr.grh.dgid.global.interface_id != 0;
	MUST(!ahs[i] || !ibv_destroy_ah(ahs[i]));
	MUST(ahs[i] = ibv_create_ah(pd, &attr));
}

static int read_list(struct ibv_sge *list)
{
	int n = in();
	for (int i = 0; i < n; i++) {
		list[i].addr = in();
		list[i].length = in();
		list[i].lkey = in();
	}
	return n;
}

static void read_send(struct ibv_qp *qp, struct ibv_send_wr *wr, int slot)
{
	static struct ibv_mw bound[MAX_BATCH]; /* each window as it is before its bind */
	static uint8_t payloads[MAX_BATCH][MAX_INLINE];

	wr->wr_id = in();
	wr->opcode = in();
	wr->send_flags = in();
	uint32_t imm = in();
	wr->imm_data = wr->opcode == IBV_WR_SEND_WITH_INV || wr->opcode == IBV_WR_LOCAL_INV ? imm : htonl(imm);
	wr->qp_type.xrc.remote_srqn = in();
	uint64_t addr = in(), key = in(), compare = in(), operand = in();
	if (qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = ahs[in()], wr->wr.ud.remote_qpn = addr & 0xffffff, wr->wr.ud.remote_qkey = key;
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = addr, wr->wr.atomic.rkey = key, wr->wr.atomic.swap = operand;
		wr->wr.atomic.compare_add = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? compare : operand;
	} else {
		wr->wr.rdma.remote_addr = addr, wr->wr.rdma.rkey = key;
	}
	if (wr->opcode == IBV_WR_BIND_MW) {
		struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
		struct ibv_mw *mw = windows[in()];
		bound[slot] = *mw;
		mw->rkey = (mw->rkey & ~0xff) | (key & 0xff);
		wr->bind_mw.mw = &bound[slot], wr->bind_mw.rkey = mw->rkey;
		info->mr = mr;
		info->addr = IOVA + in();
		info->length = in();
		info->mw_access_flags = in();
	}
	wr->sg_list = sges[slot];
	if (wr->send_flags & IBV_SEND_INLINE) {
		wr->num_sge = 1;
		sges[slot][0] = (struct ibv_sge){.addr = (uintptr_t)payloads[slot], .length = in()};
		for (uint32_t i = 0; i < sges[slot][0].length; i++)
			payloads[slot][i] = wr->wr_id + i * 7;
	} else {
		wr->num_sge = read_list(sges[slot]);
	}
}

static void post_send(int i)
{
	static struct ibv_send_wr wrs[MAX_BATCH];
	int n = in();
	struct ibv_send_wr *bad = wrs + n;
	for (int k = 0; k < n; k++) {
		wrs[k] = (struct ibv_send_wr){.next = k + 1 < n ? &wrs[k + 1] : NULL};
		read_send(qps[i], &wrs[k], k);
	}
	int err = ibv_post_send(qps[i], wrs, &bad);
	MUST(err == 0 || err == ENOMEM);
	for (int k = n - 1; k >= bad - wrs; k--) /* a bind that was not posted leaves the key as it was */
		if (wrs[k].opcode == IBV_WR_BIND_MW)
			windows[wrs[k].bind_mw.mw->type == IBV_MW_TYPE_2]->rkey = wrs[k].bind_mw.mw->rkey;
	out(bad - wrs), out(err != 0);
}

static void post_recv(int i)
{
	static struct ibv_recv_wr wrs[MAX_BATCH];
	int n = in();
	struct ibv_recv_wr *bad = wrs + n;
	for (int k = 0; k < n; k++) {
		wrs[k] = (struct ibv_recv_wr){.wr_id = in(), .next = k + 1 < n ? &wrs[k + 1] : NULL, .sg_list = sges[k]};
		wrs[k].num_sge = read_list(sges[k]);
	}
	int err = i < QPS ? ibv_post_recv(qps[i], wrs, &bad) : ibv_post_srq_recv(srqs[i - QPS], wrs, &bad);
	MUST(err == 0 || err == ENOMEM);
	out(bad - wrs), out(err != 0);
}

/* What libibverbs leaves undefined is printed as 0. */
static void poll_cq(int i)
{
	struct ibv_wc wcs[MAX_BATCH] = {0};
	int n = ibv_poll_cq(cqs[i], in(), wcs);
	MUST(n >= 0);
	for (struct ibv_wc *wc = wcs; wc < wcs + n; wc++) {
		int imm = wc->wc_flags & IBV_WC_WITH_IMM, inv = wc->wc_flags & IBV_WC_WITH_INV;
		out(wc->wr_id), out(wc->status), out(wc->qp_num), out(wc->vendor_err), out(wc->opcode);
		out((wc->wc_flags & ~IBV_WC_WITH_INV) | (inv ? 4 : 0));
		out(wc->byte_len), out(imm ? ntohl(wc->imm_data) : wc->invalidated_rkey);
		out(wc->src_qp), out(wc->slid), out(wc->sl), out(wc->dlid_path_bits), out(imm || inv ? 0 : wc->pkey_index);
	}
}

static void arm(int i) { MUST(!ibv_req_notify_cq(cqs[i], in())); }

static void take_event(int i)
{
	struct ibv_cq *cq;
	void *cookie;
	int ready = poll(&(struct pollfd){.fd = cqs[i]->channel->fd, .events = POLLIN}, 1, 0);
	MUST(ready == 0 || !ibv_get_cq_event(cqs[i]->channel, &cq, &cookie));
	out(ready);
}

static void resize(int i)
{
	MUST(!ibv_resize_cq(cqs[i], in()));
	out(cqs[i]->cqe);
	poll_cq(i);
}

static const struct command {
	const char *name;
	void (*run)(int i);
} commands[] = {
	{"cq", create_cq}, {"srq", create_srq}, {"qp", create_qp}, {"reset", reset}, {"ah", create_ah},
	{"send", post_send}, {"recv", post_recv}, {"poll", poll_cq}, {"arm", arm}, {"event", take_event},
	{"resize", resize}, {NULL, NULL},
};

int main(void)
{
	open_device();
	for (char name[16]; scanf("%15s", name) == 1; fflush(stdout)) {
		const struct command *c = commands;
		while (c->name && strcmp(c->name, name))
			c++;
		MUST(c->name);
		printf("ok");
		c->run(in());
		printf("\n");
	}
	return 0;
}
