// What cgo cannot do with <infiniband/verbs.h> itself: call macros, reach into
// unions, and keep integers in pointer fields. A function that returns int
// returns 0 or an errno, unless it says otherwise.

#include <errno.h>
#include <stdlib.h>
#include <infiniband/verbs.h>

// The members of the unions in a send request.
#define VB_MEMBER(name) __typeof__(((struct ibv_send_wr *)0)->name)
typedef VB_MEMBER(wr.rdma) vb_rdma;
typedef VB_MEMBER(wr.atomic) vb_atomic;

// These two hold their pointers as integers, so that Go's collector does not
// look at what the union held before. shim.c checks the layouts.
typedef struct {
	uintptr_t ah;
	uint32_t remote_qpn, remote_qkey;
} vb_ud;

typedef struct {
	uintptr_t mw;
	uint32_t rkey;
	uintptr_t mr;
	uint64_t addr, length;
	unsigned int access;
} vb_bind;

typedef struct {
	int accepted, error;
} vb_posted;

typedef struct {
	int error;
	uint32_t type;
	uint64_t element; // a cookie or a port
} vb_event;

// The type of mlx5dv_create_qp.
typedef struct ibv_qp *(*vb_create_qp_fn)(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *own);

// The library that serves a context, or "".
const char *vb_provider_file(struct ibv_context *context);
// NULL unless that library is libmlx5.
vb_create_qp_fn vb_find_mlx5_create_qp(struct ibv_context *context);

// Headers before rdma-core 44 lack these.
enum { VB_WR_ATOMIC_WRITE = 15, VB_QP_WITH_ATOMIC_WRITE = 1 << 12 };

int vb_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, uint32_t *speed);
vb_event vb_next_event(struct ibv_context *context);
int vb_take_notification(struct ibv_comp_channel *channel);

struct ibv_mr *vb_reg_mr(struct ibv_pd *pd, uintptr_t addr, size_t length, uint64_t iova, unsigned int access);
// Returns 0 or an errno.
int vb_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, uintptr_t addr, size_t length, int access);
struct ibv_cq *vb_create_cq(struct ibv_context *context, int depth, struct ibv_comp_channel *channel, int vector, uint64_t cookie);
struct ibv_srq *vb_create_srq(struct ibv_pd *pd, struct ibv_xrcd *xrcd, struct ibv_cq *cq, struct ibv_srq_attr *attr, uint64_t cookie);
struct ibv_qp *vb_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, uint64_t cookie, vb_create_qp_fn mlx5);
struct ibv_qp *vb_open_qp(struct ibv_context *context, struct ibv_xrcd *xrcd, uint32_t num, uint64_t cookie);
int vb_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
// Whether a QP that was created with VB_QP_WITH_ATOMIC_WRITE can post one: 1 or 0.
int vb_has_atomic_write(struct ibv_qp *qp);

// These link the n requests, which is at least 1, and post them.
vb_posted vb_post_send(struct ibv_qp *qp, struct ibv_send_wr *wrs, int n);
vb_posted vb_post_recv(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *wrs, int n);
