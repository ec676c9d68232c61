/*
 * One queue pair and one region of libibverbs, worked by commands on standard
 * input. Each command is answered by one line that starts with "ok". Any failure
 * ends the program.
 *
 *	peer QP_TYPE GID_INDEX
 *
 * Numbers are decimal, and those of types and opcodes are libibverbs' own.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	REGION = 1 << 18,
	DEPTH = 32,
	PORT = 1,
	QKEY = 0x11111111,
	FIRST_PSN = 0xfffff0, /* so that the PSN soon wraps */
	/* rdma_rxe's completions carry the kernel's flag, which is not IBV_WC_WITH_INV. */
	KERNEL_WC_WITH_INV = 1 << 2,
	REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

static struct ibv_context *hca;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static struct ibv_ah *ah;
static uint32_t peer_qpn;
static int gid_index;
static _Alignas(4096) unsigned char memory[REGION];

#define NEED(object) do { if (!(object)) err(1, "%s", #object); } while (0)
#define CALL(call) do { if ((errno = (call))) err(1, "%s", #call); } while (0)

static char *word(void)
{
	char *w = strtok(NULL, " \n");

	if (!w)
		errx(1, "too few arguments");
	return w;
}

static uint64_t number(void)
{
	return strtoull(word(), NULL, 10);
}

static union ibv_gid gid(void)
{
	union ibv_gid g;

	NEED(inet_pton(AF_INET6, word(), &g) == 1);
	return g;
}

/* Reads OFFSET LENGTH. */
static struct ibv_sge range(void)
{
	uint64_t offset = number(), length = number();

	if (offset > REGION || length > REGION - offset)
		errx(1, "range outside the region");
	return (struct ibv_sge){ (uintptr_t)memory + offset, length, mr->lkey };
}

static void move(struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	CALL(ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static void open_all(enum ibv_qp_type type)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	NEED(devices && devices[0]);
	NEED(hca = ibv_open_device(devices[0]));
	NEED(pd = ibv_alloc_pd(hca));
	NEED(cq = ibv_create_cq(hca, 2 * DEPTH, NULL, NULL, 0));
	NEED(mr = ibv_reg_mr(pd, memory, REGION, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE));

	struct ibv_qp_init_attr_ex init = {
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd,
		.qp_type = type, .send_cq = cq, .recv_cq = cq, .sq_sig_all = 1,
		.cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct ibv_qp_attr attr = { .port_num = PORT, .qkey = QKEY, .qp_access_flags = REMOTE, .sq_psn = FIRST_PSN };

	if (type == IBV_QPT_RC) {
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE;
	}
	NEED(qp = ibv_create_qp_ex(hca, &init));
	move(&attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
	if (type == IBV_QPT_UD) {
		move(&attr, IBV_QPS_RTR, 0);
		move(&attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	}
}

/* describe: answers QPN PSN ADDRESS RKEY GID. */
static void do_describe(void)
{
	char text[INET6_ADDRSTRLEN];
	union ibv_gid g;

	CALL(ibv_query_gid(hca, PORT, gid_index, &g));
	printf(" %u %u %" PRIuPTR " %u %s", qp->qp_num, FIRST_PSN, (uintptr_t)memory, mr->rkey,
	       inet_ntop(AF_INET6, &g, text, sizeof text));
}

/* connect GID QPN PSN MTU TIMEOUT: on UD, this chooses where sends go. */
static void do_connect(void)
{
	struct ibv_qp_attr attr = {
		.ah_attr = { .port_num = PORT, .is_global = 1, .grh = { .dgid = gid(), .sgid_index = gid_index, .hop_limit = 64 } },
		.sq_psn = FIRST_PSN, .max_rd_atomic = 4, .max_dest_rd_atomic = 4, .min_rnr_timer = 12,
		.retry_cnt = 7, .rnr_retry = 7,
	};
	int rc = qp->qp_type == IBV_QPT_RC;

	attr.dest_qp_num = peer_qpn = number();
	attr.rq_psn = number();
	attr.path_mtu = number();
	attr.timeout = number();
	if (qp->qp_type == IBV_QPT_UD) {
		NEED(ah = ibv_create_ah(pd, &attr.ah_attr));
		return;
	}
	move(&attr, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	     (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
	move(&attr, IBV_QPS_RTS, IBV_QP_SQ_PSN |
	     (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0));
}

/* join GID: Soft-RoCE leaves joining the IP group to its user, as rdma_cm does it. */
static void do_join(void)
{
	union ibv_gid g = gid();
	struct group_req req = { .gr_interface = if_nametoindex("eth0") };
	int v6 = g.raw[0] == 0xff, fd = socket(v6 ? AF_INET6 : AF_INET, SOCK_DGRAM, 0);

	req.gr_group.ss_family = v6 ? AF_INET6 : AF_INET;
	if (v6)
		memcpy(&((struct sockaddr_in6 *)&req.gr_group)->sin6_addr, g.raw, 16);
	else
		memcpy(&((struct sockaddr_in *)&req.gr_group)->sin_addr, g.raw + 12, 4);
	NEED(setsockopt(fd, v6 ? IPPROTO_IPV6 : IPPROTO_IP, MCAST_JOIN_GROUP, &req, sizeof req) == 0);
	CALL(ibv_attach_mcast(qp, &g, 0));
}

static const char digits[] = "0123456789abcdef";

/* store OFFSET LENGTH xHEX */
static void do_store(void)
{
	struct ibv_sge r = range();
	unsigned char *p = (void *)(uintptr_t)r.addr;
	const char *hex = word() + 1;

	NEED(strlen(hex) == 2 * (size_t)r.length);
	for (; *hex; hex += 2) /* bit 6 is set in letters only */
		*p++ = ((hex[0] & 15) + 9 * (hex[0] >> 6)) << 4 | ((hex[1] & 15) + 9 * (hex[1] >> 6));
}

/* load OFFSET LENGTH: answers xHEX. */
static void do_load(void)
{
	struct ibv_sge r = range();
	const unsigned char *p = (void *)(uintptr_t)r.addr;

	fputs(" x", stdout);
	for (uint32_t i = 0; i < r.length; i++) {
		putchar_unlocked(digits[p[i] >> 4]);
		putchar_unlocked(digits[p[i] & 15]);
	}
}

/* receive OFFSET LENGTH */
static void do_receive(void)
{
	struct ibv_sge r = range();
	struct ibv_recv_wr wr = { .sg_list = &r, .num_sge = 1 }, *bad;

	CALL(ibv_post_recv(qp, &wr, &bad));
}

/* post OFFSET LENGTH OPCODE ADDRESS RKEY IMMEDIATE COMPARE OPERAND */
static void do_post(void)
{
	struct ibv_sge r = range();
	struct ibv_send_wr wr = { .sg_list = &r, .num_sge = r.length > 0, .opcode = number() }, *bad;
	uint64_t address = number(), rkey = number(), immediate = number(), compare = number(), operand = number();

	if (wr.opcode == IBV_WR_ATOMIC_WRITE) { /* which ibv_post_send does not take */
		struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);

		ibv_wr_start(ex);
		ibv_wr_atomic_write(ex, rkey, address, &operand);
		CALL(ibv_wr_complete(ex));
		return;
	}
	if (wr.opcode == IBV_WR_SEND_WITH_INV)
		wr.invalidate_rkey = immediate;
	else
		wr.imm_data = htonl(immediate);
	if (qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = ah;
		wr.wr.ud.remote_qpn = peer_qpn;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = address;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? compare : operand;
		wr.wr.atomic.swap = operand;
	} else {
		wr.wr.rdma.remote_addr = address;
		wr.wr.rdma.rkey = rkey;
	}
	CALL(ibv_post_send(qp, &wr, &bad));
}

/* bind OFFSET LENGTH: posts the bind of a new window of type 2, and answers its RKEY. */
static void do_bind(void)
{
	struct ibv_sge r = range();
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);

	NEED(mw);

	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), { mr, r.addr, r.length, IBV_ACCESS_REMOTE_WRITE } },
	};

	CALL(ibv_post_send(qp, &wr, &bad));
	printf(" %u", wr.bind_mw.rkey);
}

/* complete: waits, and answers STATUS OPCODE LENGTH HAS_IMMEDIATE HAS_INVALIDATE VALUE SOURCE_QPN. */
static void do_complete(void)
{
	struct ibv_wc wc;
	int n;

	for (int tries = 0; (n = ibv_poll_cq(cq, 1, &wc)) == 0 && tries < 60000; tries++)
		usleep(1000);
	if (n != 1)
		errx(1, "no completion");

	int immediate = !!(wc.wc_flags & IBV_WC_WITH_IMM), invalidate = !!(wc.wc_flags & KERNEL_WC_WITH_INV);

	printf(" %u %u %u %d %d %u %u", wc.status, wc.opcode, wc.byte_len, immediate, invalidate,
	       immediate ? ntohl(wc.imm_data) : wc.invalidated_rkey, wc.src_qp);
}

static const struct command {
	const char *name;
	void (*run)(void);
} commands[] = {
	{ "describe", do_describe }, { "connect", do_connect }, { "join", do_join },
	{ "store", do_store }, { "load", do_load }, { "receive", do_receive },
	{ "post", do_post }, { "bind", do_bind }, { "complete", do_complete }, { 0 },
};

int main(int argc, char **argv)
{
	char *line = NULL;
	size_t size = 0;

	if (argc != 3)
		errx(2, "usage: peer QP_TYPE GID_INDEX");
	gid_index = atoi(argv[2]);
	open_all(atoi(argv[1]));
	while (getline(&line, &size, stdin) > 1) {
		const char *name = strtok(line, " \n");
		const struct command *c = commands;

		while (c->name && strcmp(c->name, name))
			c++;
		if (!c->name)
			errx(1, "unknown command %s", name);
		fputs("ok", stdout);
		c->run();
		putchar('\n');
		fflush(stdout);
	}
	return 0;
}
