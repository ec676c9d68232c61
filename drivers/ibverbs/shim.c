//go:build ibverbs && linux && cgo

#include "shim.h"

#include <stddef.h>
#include <string.h>

#define SAME_PLACE(ours, field, theirs, member) \
	_Static_assert(offsetof(ours, field) == offsetof(VB_MEMBER(theirs), member), #member)
SAME_PLACE(vb_ud, remote_qpn, wr.ud, remote_qpn);
SAME_PLACE(vb_ud, remote_qkey, wr.ud, remote_qkey);
SAME_PLACE(vb_bind, rkey, bind_mw, rkey);
SAME_PLACE(vb_bind, mr, bind_mw, bind_info.mr);
SAME_PLACE(vb_bind, addr, bind_mw, bind_info.addr);
SAME_PLACE(vb_bind, length, bind_mw, bind_info.length);
SAME_PLACE(vb_bind, access, bind_mw, bind_info.mw_access_flags);
_Static_assert(sizeof(struct ibv_gid_entry) == 32, "as the kernel's");

// active_speed stops at NDR. The field for more follows port_cap_flags2, and a
// newer library fills it in if it has the room, whatever headers built this.
#define SPEED_EX_AT (offsetof(struct ibv_port_attr, port_cap_flags2) + 4)

int vb_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, uint32_t *speed)
{
	struct verbs_context *ops = verbs_get_ctx_op(context, query_port);
	union {
		struct ibv_port_attr attr;
		uint32_t words[SPEED_EX_AT / 4 + 1];
	} room = {.words = {0}};

	int error = ops ? ops->query_port(context, port, &room.attr, sizeof(room)) : ibv_query_port(context, port, &room.attr);
	*attr = room.attr;
	*speed = room.words[SPEED_EX_AT / 4] ?: attr->active_speed;
	return error;
}

// The event is acknowledged at once, so that destroying its object never waits.
vb_event vb_next_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	errno = EIO; // for a short read
	if (ibv_get_async_event(context, &event))
		return (vb_event){.error = errno};

	vb_event out = {.type = event.event_type};
	switch (event.event_type) {
	case IBV_EVENT_CQ_ERR:
		out.element = (uintptr_t)event.element.cq->cq_context;
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		out.element = (uintptr_t)event.element.srq->srq_context;
		break;
	case IBV_EVENT_QP_FATAL ... IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		out.element = (uintptr_t)event.element.qp->qp_context;
		break;
	default:
		out.element = event.element.port_num;
	}
	ibv_ack_async_event(&event);
	return out;
}

int vb_take_notification(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *cookie;

	errno = EIO; // for a short read
	if (ibv_get_cq_event(channel, &cq, &cookie))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

struct ibv_mr *vb_reg_mr(struct ibv_pd *pd, uintptr_t addr, size_t length, uint64_t iova, unsigned int access)
{
	return ibv_reg_mr_iova2(pd, (void *)addr, length, iova, access);
}

int vb_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, uintptr_t addr, size_t length, int access)
{
	errno = 0;
	if (ibv_rereg_mr(mr, flags, pd, (void *)addr, length, access) == 0)
		return 0;
	// For a provider that lacks the call, libibverbs may set no errno.
	return errno ? errno : EOPNOTSUPP;
}

struct ibv_cq *vb_create_cq(struct ibv_context *context, int depth, struct ibv_comp_channel *channel, int vector, uint64_t cookie)
{
	return ibv_create_cq(context, depth, (void *)(uintptr_t)cookie, channel, vector);
}

struct ibv_srq *vb_create_srq(struct ibv_pd *pd, struct ibv_xrcd *xrcd, struct ibv_cq *cq, struct ibv_srq_attr *attr, uint64_t cookie)
{
	struct ibv_srq_init_attr_ex init = {
		.srq_context = (void *)(uintptr_t)cookie,
		.attr = *attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	if (xrcd) {
		init.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		init.srq_type = IBV_SRQT_XRC;
		init.xrcd = xrcd;
		init.cq = cq;
	}
	struct ibv_srq *srq = ibv_create_srq_ex(pd->context, &init);
	if (srq) // libibverbs stores this only for a basic SRQ
		srq->srq_context = init.srq_context;
	*attr = init.attr;
	return srq;
}

// The start of struct mlx5dv_qp_init_attr. Its mask says that no more is read.
struct mlx5_qp_attr {
	uint64_t comp_mask;
	uint32_t create_flags;
	uint64_t rest[16];
};
enum { MLX5_HAS_CREATE_FLAGS = 1 << 0, MLX5_NO_SCATTER_TO_CQE = 1 << 3 };

struct ibv_qp *vb_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, uint64_t cookie, vb_create_qp_fn mlx5)
{
	struct ibv_qp_init_attr_ex init = *attr;
	struct mlx5_qp_attr own = {.comp_mask = MLX5_HAS_CREATE_FLAGS, .create_flags = MLX5_NO_SCATTER_TO_CQE};

	init.qp_context = (void *)(uintptr_t)cookie;
	init.comp_mask = init.xrcd ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD;
	if (init.send_ops_flags)
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	struct ibv_qp *qp = mlx5 ? mlx5(context, &init, &own) : ibv_create_qp_ex(context, &init);
	attr->cap = init.cap;
	return qp;
}

struct ibv_qp *vb_open_qp(struct ibv_context *context, struct ibv_xrcd *xrcd, uint32_t num, uint64_t cookie)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_CONTEXT | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = num,
		.xrcd = xrcd,
		.qp_context = (void *)(uintptr_t)cookie,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	return ibv_open_qp(context, &attr);
}

int vb_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_init_attr init;

	return ibv_query_qp(qp, attr, mask, &init);
}

// Type 1 has a call of its own, which gives the window its present key plus one.
static int bind_type_1(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_mw *mw = wr->bind_mw.mw;
	struct ibv_mw_bind bind = {.wr_id = wr->wr_id, .send_flags = wr->send_flags, .bind_info = wr->bind_mw.bind_info};
	// An unbind has no region, but the providers for rxe, mlx4, irdma and ionic
	// read one without looking. irdma reads on, into what it keeps behind it.
	struct {
		struct ibv_mr mr;
		char providers[256];
	} none = {.mr = {.context = mw->context, .pd = mw->pd}};

	if (!bind.bind_info.mr)
		bind.bind_info.mr = &none.mr;
	mw->rkey = (wr->bind_mw.rkey & ~0xffu) | ((wr->bind_mw.rkey - 1) & 0xffu);
	return ibv_bind_mw(qp, mw, &bind);
}

// A provider takes the window's present key from the ibv_mw, and for type 2 leaves
// it to the caller to store the next.
static int bind_type_2(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	wr->next = NULL;
	int error = ibv_post_send(qp, wr, &bad);
	if (!error)
		wr->bind_mw.mw->rkey = wr->bind_mw.rkey;
	return error;
}

typedef void atomic_write_fn(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, const void *value);

// Only the extended calls have an atomic write. Its function follows wr_abort,
// whatever headers built this.
static atomic_write_fn *atomic_write_of(struct ibv_qp_ex *ex)
{
	atomic_write_fn *write = NULL;

	if (ex)
		memcpy(&write, (char *)ex + offsetof(struct ibv_qp_ex, wr_abort) + sizeof(ex->wr_abort), sizeof(write));
	return write;
}

int vb_has_atomic_write(struct ibv_qp *qp)
{
	return atomic_write_of(ibv_qp_to_qp_ex(qp)) != NULL;
}

static int atomic_write(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	atomic_write_fn *write = atomic_write_of(ex);

	if (!write)
		return EOPNOTSUPP;
	ibv_wr_start(ex);
	ex->wr_id = wr->wr_id;
	ex->wr_flags = wr->send_flags;
	write(ex, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, &wr->wr.atomic.compare_add);
	if (qp->qp_type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(ex, wr->qp_type.xrc.remote_srqn);
	int error = ibv_wr_complete(ex);
	return error == ENOSPC ? ENOMEM : error; // which is how rxe says full here
}

static int posted_alone(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_BIND_MW || (int)wr->opcode == VB_WR_ATOMIC_WRITE;
}

static int post_alone(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	if (wr->opcode != IBV_WR_BIND_MW)
		return atomic_write(qp, wr);
	return wr->bind_mw.mw->type == IBV_MW_TYPE_1 ? bind_type_1(qp, wr) : bind_type_2(qp, wr);
}

// Providers refuse a post with an errno, or its negative. mthca returns -1 and
// sets nothing; of its reasons, only a full queue gets past package verbs.
static int refusal(int code)
{
	if (code == -1)
		return errno ? errno : ENOMEM;
	return abs(code);
}

vb_posted vb_post_send(struct ibv_qp *qp, struct ibv_send_wr *wrs, int n)
{
	errno = 0;
	for (int first = 0, last; first < n; first = last + 1) {
		struct ibv_send_wr *bad = NULL;
		int error;

		last = first;
		if (posted_alone(&wrs[first])) {
			error = post_alone(qp, &wrs[first]);
		} else {
			for (; last + 1 < n && !posted_alone(&wrs[last + 1]); last++)
				wrs[last].next = &wrs[last + 1];
			wrs[last].next = NULL;
			error = ibv_post_send(qp, &wrs[first], &bad);
		}
		if (error)
			return (vb_posted){bad ? bad - wrs : first, refusal(error)};
	}
	return (vb_posted){n, 0};
}

vb_posted vb_post_recv(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *wrs, int n)
{
	struct ibv_recv_wr *bad = NULL;

	for (int i = 0; i < n; i++)
		wrs[i].next = i + 1 < n ? &wrs[i + 1] : NULL;
	errno = 0;
	int error = srq ? ibv_post_srq_recv(srq, wrs, &bad) : ibv_post_recv(qp, wrs, &bad);
	if (error)
		return (vb_posted){bad ? bad - wrs : 0, refusal(error)};
	return (vb_posted){n, 0};
}
