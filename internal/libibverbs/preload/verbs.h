// The verbs of the engine. A list has, for each: how it reports failure, its result,
// its name, its parameters and its arguments.
#ifndef VERBENA_VERBS_H
#define VERBENA_VERBS_H

#include "objects.h"

// These are the symbols ibv_NAME.
#define EXPORTED_VERBS(X) \
	X(or_minus_one, int, close_device, (struct ibv_context *c), (c)) \
	X(or_minus_one, int, query_gid, (struct ibv_context *c, uint8_t port, int index, union ibv_gid *gid), (c, port, index, gid)) \
	X(or_minus_one, int, query_gid_type, (struct ibv_context *c, uint8_t port, unsigned index, int *type), (c, port, index, type)) \
	X(or_minus_one, int, query_pkey, (struct ibv_context *c, uint8_t port, int index, __be16 *pkey), (c, port, index, pkey)) \
	X(or_minus_one, int, get_pkey_index, (struct ibv_context *c, uint8_t port, __be16 pkey), (c, port, pkey)) \
	X(or_null, struct ibv_pd *, alloc_pd, (struct ibv_context *c), (c)) \
	X(or_errno, int, dealloc_pd, (struct ibv_pd *pd), (pd)) \
	X(or_null, struct ibv_mr *, reg_dmabuf_mr, (struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access), (pd, offset, length, iova, fd, access)) \
	X(or_errno, int, dereg_mr, (struct ibv_mr *mr), (mr)) \
	X(or_null, struct ibv_comp_channel *, create_comp_channel, (struct ibv_context *c), (c)) \
	X(or_errno, int, destroy_comp_channel, (struct ibv_comp_channel *channel), (channel)) \
	X(or_errno, int, resize_cq, (struct ibv_cq *cq, int depth), (cq, depth)) \
	X(or_errno, int, destroy_cq, (struct ibv_cq *cq), (cq)) \
	X(or_null, struct ibv_srq *, create_srq, (struct ibv_pd *pd, struct ibv_srq_init_attr *attr), (pd, attr)) \
	X(or_errno, int, modify_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask), (srq, attr, mask)) \
	X(or_errno, int, query_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr), (srq, attr)) \
	X(or_errno, int, destroy_srq, (struct ibv_srq *srq), (srq)) \
	X(or_null, struct ibv_qp *, create_qp, (struct ibv_pd *pd, struct ibv_qp_init_attr *attr), (pd, attr)) \
	X(or_errno, int, modify_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask), (qp, attr, mask)) \
	X(or_errno, int, query_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init), (qp, attr, mask, init)) \
	X(or_errno, int, destroy_qp, (struct ibv_qp *qp), (qp)) \
	X(or_null, struct ibv_ah *, create_ah, (struct ibv_pd *pd, struct ibv_ah_attr *attr), (pd, attr)) \
	X(or_minus_one, int, init_ah_from_wc, (struct ibv_context *c, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh, struct ibv_ah_attr *attr), (c, port, wc, grh, attr)) \
	X(or_errno, int, destroy_ah, (struct ibv_ah *ah), (ah))

// These are the fields NAME of a context, which the header's inline functions call.
#define CONTEXT_VERBS(X) \
	X(or_null, struct ibv_mw *, alloc_mw, (struct ibv_pd *pd, enum ibv_mw_type type), (pd, type)) \
	X(or_errno, int, bind_mw, (struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind), (qp, mw, bind)) \
	X(or_errno, int, dealloc_mw, (struct ibv_mw *mw), (mw)) \
	X(or_errno, int, req_notify_cq, (struct ibv_cq *cq, int solicited_only), (cq, solicited_only))

// So are these, which name the request that they fail at.
#define POSTING_VERBS(X) \
	X(or_errno, int, post_srq_recv, (struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (srq, wr, &refused)) \
	X(or_errno, int, post_send, (struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad), (qp, wr, &refused)) \
	X(or_errno, int, post_recv, (struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (qp, wr, &refused))

// These are the fields NAME of an extended context.
#define EXTENDED_VERBS(X) \
	X(or_errno, int, query_port, (struct ibv_context *c, uint8_t port, struct ibv_port_attr *attr, size_t size), (c, port, attr, size)) \
	X(or_null, struct ibv_xrcd *, open_xrcd, (struct ibv_context *c, struct ibv_xrcd_init_attr *attr), (c, attr)) \
	X(or_errno, int, close_xrcd, (struct ibv_xrcd *xrcd), (xrcd)) \
	X(or_null, struct ibv_srq *, create_srq_ex, (struct ibv_context *c, struct ibv_srq_init_attr_ex *attr), (c, attr)) \
	X(or_errno, int, get_srq_num, (struct ibv_srq *srq, uint32_t *num), (srq, num)) \
	X(or_null, struct ibv_qp *, open_qp, (struct ibv_context *c, struct ibv_qp_open_attr *attr), (c, attr))

#define DECLARE_VERB(failure, result, name, parameters, arguments) long verbena_##name parameters;
EXPORTED_VERBS(DECLARE_VERB)
CONTEXT_VERBS(DECLARE_VERB)
POSTING_VERBS(DECLARE_VERB)
EXTENDED_VERBS(DECLARE_VERB)

// These have callers that are written by hand.
long verbena_find_device(void);
long verbena_open_device(void);
long verbena_query_device(struct ibv_context *c, struct ibv_device_attr_ex *attr, size_t size);
long verbena_query_gid_entry(struct ibv_context *c, uint32_t port, uint32_t index, struct ibv_gid_entry *entry);
long verbena_query_gid_table(struct ibv_context *c, struct ibv_gid_entry *entries, size_t most, size_t size);
long verbena_take_async_event(struct ibv_context *c, struct ibv_async_event *event);
long verbena_ack_async_event(struct ibv_async_event *event);
long verbena_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs);
long verbena_take_cq_event(struct ibv_comp_channel *channel);
long verbena_ack_cq_events(struct ibv_cq *cq, unsigned count);
long verbena_create_cq(struct ibv_context *c, struct ibv_cq_init_attr_ex *attr);
long verbena_poll_next(struct verbena_cq *cq);
long verbena_create_qp_ex(struct ibv_context *c, struct ibv_qp_init_attr_ex *attr);
long verbena_post_batch(struct ibv_qp *qp, struct ibv_send_wr *wr);
long verbena_attach_mcast(struct ibv_qp *qp, union ibv_gid *gid, uint16_t lid);
long verbena_detach_mcast(struct ibv_qp *qp, union ibv_gid *gid, uint16_t lid);

// wait_for_event is engine_wait for a completion channel or a context.
static inline long wait_for_event(int fd)
{
	long result = engine_wait(fd);
	return result == -EIO ? wait_on_closed_channel() : result;
}

// In verbs_cq.c and verbs_qp.c.
INTERNAL int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs);
INTERNAL struct ibv_cq_ex *create_cq_ex(struct ibv_context *c, struct ibv_cq_init_attr_ex *attr);
INTERNAL struct ibv_qp *create_qp_ex(struct ibv_context *c, struct ibv_qp_init_attr_ex *attr);

#endif
