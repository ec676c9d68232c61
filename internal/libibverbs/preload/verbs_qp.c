// The extended calls that post. They gather ordinary requests, so that a batch
// crosses into the engine once.
#include "verbs.h"

static struct verbena_batch *batch_of(struct ibv_qp_ex *qp)
{
	return &((struct verbena_qp *)qp)->batch;
}

// A batch holds the QP's mutex until it ends.
static void wr_start(struct ibv_qp_ex *qp)
{
	pthread_mutex_lock(&qp->qp_base.mutex);
	batch_of(qp)->count = 0;
	batch_of(qp)->error = 0;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	pthread_mutex_unlock(&qp->qp_base.mutex);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct verbena_batch *b = batch_of(qp);
	int error = b->error;
	if (!error && b->count > 0)
		error = or_errno(ENGINE(verbena_post_batch, &qp->qp_base, b->wrs));
	pthread_mutex_unlock(&qp->qp_base.mutex);
	return error;
}

// The index of the request that is being built. A batch that has none, or has
// failed, builds in the first, which is then not posted.
static size_t building(struct verbena_batch *b)
{
	return b->error || b->count == 0 ? 0 : b->count - 1;
}

static struct ibv_send_wr *current(struct ibv_qp_ex *qp)
{
	return &batch_of(qp)->wrs[building(batch_of(qp))];
}

static struct ibv_send_wr *add(struct ibv_qp_ex *qp, int opcode)
{
	struct verbena_batch *b = batch_of(qp);
	if (b->count == b->depth)
		b->error = ENOMEM;
	else
		b->count++;
	struct ibv_send_wr *wr = current(qp);
	*wr = (struct ibv_send_wr){
		.wr_id = qp->wr_id,
		.opcode = opcode,
		.send_flags = qp->wr_flags & ~IBV_SEND_INLINE,
		.sg_list = &b->sges[building(b) * b->max_sge],
	};
	if (wr != b->wrs)
		wr[-1].next = wr;
	return wr;
}

static struct ibv_send_wr *add_rdma(struct ibv_qp_ex *qp, int opcode, uint32_t rkey, uint64_t addr)
{
	struct ibv_send_wr *wr = add(qp, opcode);
	wr->wr.rdma.rkey = rkey;
	wr->wr.rdma.remote_addr = addr;
	return wr;
}

static struct ibv_send_wr *add_atomic(struct ibv_qp_ex *qp, int opcode, uint32_t rkey, uint64_t addr, uint64_t compare_add)
{
	struct ibv_send_wr *wr = add(qp, opcode);
	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.remote_addr = addr;
	wr->wr.atomic.compare_add = compare_add;
	return wr;
}

static void wr_send(struct ibv_qp_ex *qp)
{
	add(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
	add(qp, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	add(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	add(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	add_rdma(qp, IBV_WR_RDMA_READ, rkey, addr);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	add_rdma(qp, IBV_WR_RDMA_WRITE, rkey, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, __be32 imm)
{
	add_rdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr)->imm_data = imm;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap)
{
	add_atomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr, compare)->wr.atomic.swap = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t amount)
{
	add_atomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, amount);
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = add(qp, IBV_WR_BIND_MW);
	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *info;
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct ibv_send_wr *wr = current(qp);
	wr->wr.ud.ah = ah;
	wr->wr.ud.remote_qpn = qpn;
	wr->wr.ud.remote_qkey = qkey;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t srqn)
{
	current(qp)->qp_type.xrc.remote_srqn = srqn;
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	struct verbena_batch *b = batch_of(qp);
	if (count > b->max_sge || b->count == 0) {
		b->error = EINVAL;
		return;
	}
	struct ibv_send_wr *wr = current(qp);
	memcpy(wr->sg_list, sges, count * sizeof *sges);
	wr->num_sge = count;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(qp, 1, &(struct ibv_sge){.addr = addr, .length = length, .lkey = lkey});
}

// The caller may reuse its buffers at once, so they are copied.
static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *buffers)
{
	struct verbena_batch *b = batch_of(qp);
	char *data = b->data + building(b) * b->max_inline;
	size_t length = 0;
	for (size_t i = 0; i < count; i++) {
		if (buffers[i].length > b->max_inline - length) {
			b->error = EINVAL;
			return;
		}
		memcpy(data + length, buffers[i].addr, buffers[i].length);
		length += buffers[i].length;
	}
	wr_set_sge(qp, 0, (uintptr_t)data, length);
	current(qp)->send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){.addr = addr, .length = length});
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, const void *value)
{
	add_rdma(qp, VERBENA_WR_ATOMIC_WRITE, rkey, addr);
	wr_set_inline_data(qp, (void *)value, sizeof(uint64_t));
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *base)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)base;
	return batch_of(qp)->depth > 0 ? qp : NULL;
}

struct ibv_qp *create_qp_ex(struct ibv_context *c, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_ex *qp = or_null(ENGINE(verbena_create_qp_ex, c, attr));
	if (!qp)
		return NULL;
#define SET(call) qp->call = call;
	SET(wr_start) SET(wr_complete) SET(wr_abort)
	SET(wr_send) SET(wr_send_imm) SET(wr_send_inv) SET(wr_local_inv) SET(wr_bind_mw)
	SET(wr_rdma_read) SET(wr_rdma_write) SET(wr_rdma_write_imm) SET(wr_atomic_cmp_swp) SET(wr_atomic_fetch_add)
	SET(wr_set_ud_addr) SET(wr_set_xrc_srqn) SET(wr_set_sge) SET(wr_set_sge_list)
	SET(wr_set_inline_data) SET(wr_set_inline_data_list)
	// Its field follows wr_abort, in the headers that have it.
	__typeof__(wr_atomic_write) *atomic_write = wr_atomic_write;
	memcpy((char *)qp + offsetof(struct ibv_qp_ex, wr_abort) + sizeof qp->wr_abort, &atomic_write, sizeof atomic_write);
	return &qp->qp_base;
}
