/*
 * QEMU's pvrdma device hands its work to a libibverbs device of the host. This
 * library, preloaded into QEMU, is one: it copies each send to a receive of the
 * QP that it names. $LOOPBACK_GIDS lists the guest's GIDs, with commas between.
 *
 * Objects are never freed, because QEMU's completion thread may still hold them.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_OBJECTS = 4096, MAX_SGES = 4, GRH_LEN = 40, FIRST_QPN = 2 };

/* A request, and then its completion. */
struct work {
	struct work *next;
	struct ibv_wc wc;
	struct ibv_sge sges[MAX_SGES];
	int num_sge;
	uint32_t to;
};
struct list { struct work *first, *last; };

struct mr { struct ibv_mr ibv; uint64_t iova; };
struct cq { struct ibv_cq ibv; struct list done; int armed; };
struct srq { struct ibv_srq ibv; struct list recvs; struct ibv_srq_attr attr; };
struct qp { struct ibv_qp ibv; struct list sends, recvs; uint32_t peer; struct ibv_qp_cap cap; };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mr *mrs[MAX_OBJECTS];
static struct qp *qps[MAX_OBJECTS];
static uint32_t next_key = 1, next_qpn = FIRST_QPN;
static int events[2];

static void push(struct list *l, struct work *w)
{
	w->next = NULL;
	*(l->first ? &l->last->next : &l->first) = w;
	l->last = w;
}

static struct work *pop(struct list *l)
{
	struct work *w = l->first;
	if (w)
		l->first = w->next;
	return w;
}

static void complete(struct ibv_cq *ibv, struct work *w)
{
	struct cq *cq = (struct cq *)ibv;
	push(&cq->done, w);
	if (cq->armed && write(events[1], &cq, sizeof cq) != sizeof cq)
		abort();
	cq->armed = 0;
}

/* byte returns the place of a request's nth byte, or NULL if it has none. */
static char *byte(const struct work *w, uint32_t n)
{
	for (const struct ibv_sge *s = w->sges; s < w->sges + w->num_sge; n -= s++->length) {
		if (n >= s->length)
			continue;
		struct mr *mr = s->lkey < MAX_OBJECTS ? mrs[s->lkey] : NULL;
		if (!mr || s->addr + n - mr->iova >= mr->ibv.length)
			return NULL;
		return (char *)mr->ibv.addr + (s->addr + n - mr->iova);
	}
	return NULL;
}

static void copy(struct work *send, struct work *recv, uint32_t skip)
{
	uint32_t length = 0;
	for (int i = 0; i < send->num_sge; i++)
		length += send->sges[i].length;
	recv->wc.byte_len = skip + length;
	for (uint32_t n = 0; n < length; n++) {
		char *from = byte(send, n), *to = byte(recv, skip + n);
		if (!from || !to) {
			send->wc.status = recv->wc.status = IBV_WC_LOC_PROT_ERR;
			return;
		}
		*to = *from;
	}
}

/* deliver moves every send whose receive has been posted. Datagrams wait too. */
static void deliver(void)
{
	for (uint32_t n = FIRST_QPN; n < next_qpn; n++) {
		for (struct qp *from = qps[n]; from && from->sends.first;) {
			uint32_t qpn = from->sends.first->to;
			struct qp *to = qpn < MAX_OBJECTS ? qps[qpn] : NULL;
			struct work *recv = !to ? NULL : pop(to->ibv.srq ? &((struct srq *)to->ibv.srq)->recvs : &to->recvs);
			if (!recv)
				break;
			struct work *send = pop(&from->sends);
			int datagram = from->ibv.qp_type == IBV_QPT_UD;
			copy(send, recv, datagram ? GRH_LEN : 0);
			send->wc.qp_num = recv->wc.src_qp = n;
			recv->wc.qp_num = qpn;
			recv->wc.wc_flags = datagram ? IBV_WC_GRH : 0;
			complete(from->ibv.send_cq, send);
			complete(to->ibv.recv_cq, recv);
		}
	}
}

/* QEMU posts one request at a time. */
static int post(struct list *l, uint64_t id, enum ibv_wc_opcode op, const struct ibv_sge *sges, int num_sge, uint32_t to)
{
	if (num_sge > MAX_SGES)
		return EINVAL;
	struct work *w = calloc(1, sizeof *w);
	*w = (struct work){.wc = {.wr_id = id, .opcode = op}, .num_sge = num_sge, .to = to};
	memcpy(w->sges, sges, num_sge * sizeof *sges);
	pthread_mutex_lock(&lock);
	push(l, w);
	deliver();
	pthread_mutex_unlock(&lock);
	return 0;
}

static int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = (struct qp *)ibv;
	return post(&qp->sends, wr->wr_id, IBV_WC_SEND, wr->sg_list, wr->num_sge, ibv->qp_type == IBV_QPT_UD ? wr->wr.ud.remote_qpn : qp->peer);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post(&((struct qp *)qp)->recvs, wr->wr_id, IBV_WC_RECV, wr->sg_list, wr->num_sge, 0);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post(&((struct srq *)srq)->recvs, wr->wr_id, IBV_WC_RECV, wr->sg_list, wr->num_sge, 0);
}

static int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wcs)
{
	int n = 0;
	pthread_mutex_lock(&lock);
	for (struct work *w; n < max && (w = pop(&((struct cq *)cq)->done)); free(w))
		wcs[n++] = w->wc;
	pthread_mutex_unlock(&lock);
	return n;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	pthread_mutex_lock(&lock);
	((struct cq *)cq)->armed = 1;
	pthread_mutex_unlock(&lock);
	return 0;
}

static struct ibv_device device = {.name = "loopback", .dev_name = "loopback"};
static struct ibv_context context = {
	.device = &device,
	.ops = {.post_send = post_send, .post_recv = post_recv, .post_srq_recv = post_srq_recv, .poll_cq = poll_cq, .req_notify_cq = req_notify_cq},
};

/* The parentheses keep the header's macros of the same names away. */
struct ibv_device **(ibv_get_device_list)(int *n)
{
	static struct ibv_device *list[] = {&device, NULL};
	*n = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *d) { return d->name; }
struct ibv_context *ibv_open_device(struct ibv_device *d) { return &context; }
int ibv_close_device(struct ibv_context *c) { return 0; }

int ibv_query_device(struct ibv_context *c, struct ibv_device_attr *a)
{
	*a = (struct ibv_device_attr){
		.max_mr_size = 1ULL << 32, .max_qp = MAX_OBJECTS, .max_cq = MAX_OBJECTS, .max_mr = MAX_OBJECTS, .max_pd = MAX_OBJECTS,
		.max_ah = MAX_OBJECTS, .max_srq = MAX_OBJECTS, .max_sge = MAX_SGES, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,
	};
	return 0;
}

/* The header's wrapper has zeroed the whole struct. */
int (ibv_query_port)(struct ibv_context *c, uint8_t port, struct _compat_ibv_port_attr *compat)
{
	struct ibv_port_attr *a = (struct ibv_port_attr *)compat;
	a->state = IBV_PORT_ACTIVE;
	a->max_mtu = a->active_mtu = IBV_MTU_1024;
	a->link_layer = IBV_LINK_LAYER_ETHERNET;
	a->gid_tbl_len = 16;
	a->pkey_tbl_len = 1;
	return 0;
}

/* QEMU takes index 0 for "not found", so the list starts at 1. */
int ibv_query_gid(struct ibv_context *c, uint8_t port, int index, union ibv_gid *gid)
{
	char *list = strdup(getenv("LOOPBACK_GIDS")), *rest = list, *text = "::";
	while (index-- > 0 && text)
		text = strsep(&rest, ",");
	int found = text && inet_pton(AF_INET6, text, gid->raw) == 1;
	free(list);
	return found ? 0 : -1;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *c)
{
	static struct ibv_comp_channel channel;
	if (pipe(events))
		return NULL;
	channel.fd = events[0];
	return &channel;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	return read(channel->fd, cq, sizeof *cq) == sizeof *cq ? 0 : -1;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned int access)
{
	struct mr *mr = calloc(1, sizeof *mr);
	pthread_mutex_lock(&lock);
	if (next_key == MAX_OBJECTS)
		abort();
	*mr = (struct mr){{.addr = addr, .length = length, .lkey = next_key, .rkey = next_key}, iova};
	mrs[next_key++] = mr;
	pthread_mutex_unlock(&lock);
	return &mr->ibv;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	pthread_mutex_lock(&lock);
	mrs[mr->lkey] = NULL;
	pthread_mutex_unlock(&lock);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *c, int depth, void *cq_context, struct ibv_comp_channel *channel, int vector)
{
	struct cq *cq = calloc(1, sizeof *cq);
	cq->ibv.context = c;
	return &cq->ibv;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *a)
{
	struct srq *srq = calloc(1, sizeof *srq);
	srq->ibv.context = &context;
	srq->attr = a->attr;
	return &srq->ibv;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *a)
{
	*a = ((struct srq *)srq)->attr;
	return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *a, int mask)
{
	((struct srq *)srq)->attr.srq_limit = a->srq_limit;
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *a)
{
	struct qp *qp = calloc(1, sizeof *qp);
	pthread_mutex_lock(&lock);
	if (next_qpn == MAX_OBJECTS)
		abort();
	qp->ibv = (struct ibv_qp){.context = &context, .send_cq = a->send_cq, .recv_cq = a->recv_cq, .srq = a->srq, .qp_type = a->qp_type, .qp_num = next_qpn};
	qp->cap = a->cap;
	qps[next_qpn++] = qp;
	pthread_mutex_unlock(&lock);
	return &qp->ibv;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *a, int mask)
{
	if (mask & IBV_QP_STATE)
		qp->state = a->qp_state;
	if (mask & IBV_QP_DEST_QPN)
		((struct qp *)qp)->peer = a->dest_qp_num;
	return 0;
}

int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *a, int mask, struct ibv_qp_init_attr *init)
{
	struct qp *qp = (struct qp *)ibv;
	a->qp_state = a->cur_qp_state = ibv->state;
	a->dest_qp_num = qp->peer;
	a->cap = qp->cap;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	pthread_mutex_lock(&lock);
	qps[qp->qp_num] = NULL;
	pthread_mutex_unlock(&lock);
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *c) { return calloc(1, sizeof(struct ibv_pd)); }
struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *a) { return calloc(1, sizeof(struct ibv_ah)); }
int ibv_dealloc_pd(struct ibv_pd *pd) { return 0; }
int ibv_destroy_ah(struct ibv_ah *ah) { return 0; }
int ibv_destroy_cq(struct ibv_cq *cq) { return 0; }
int ibv_destroy_srq(struct ibv_srq *srq) { return 0; }
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return 0; }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int n) {}
