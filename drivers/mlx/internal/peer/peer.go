//go:build ibverbs && cgo && linux

package peer

/*
#cgo CFLAGS: -O2
#cgo LDFLAGS: -libverbs
#include <endian.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

enum { MAX_BATCH = 16 };

struct peer {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	uint32_t produced, counter;
};

static struct peer *open_peer(int lockless, int depth, int inline_size)
{
	struct peer *p = calloc(1, sizeof(*p));
	struct ibv_device **devices = ibv_get_device_list(NULL);
	setenv("MLX5_SINGLE_THREADED", lockless ? "1" : "0", 1);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	if (!p || !context || !(p->cq = ibv_create_cq(context, depth, NULL, NULL, 0)))
		return NULL;
	p->qp = ibv_create_qp(ibv_alloc_pd(context), &(struct ibv_qp_init_attr){
		.qp_type = IBV_QPT_RC, .send_cq = p->cq, .recv_cq = p->cq, .cap = {depth, depth, 1, 1, inline_size}});
	unsetenv("MLX5_SINGLE_THREADED");
	struct ibv_qp_attr a = {.port_num = 1, .path_mtu = IBV_MTU_1024, .ah_attr = {.port_num = 1, .is_global = 1}};
	int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	if (!p->qp || ibv_query_gid(context, 1, 0, &a.ah_attr.grh.dgid))
		return NULL;
	a.dest_qp_num = p->qp->qp_num;
	for (a.qp_state = IBV_QPS_INIT; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
		if (ibv_modify_qp(p->qp, &a, IBV_QP_STATE | masks[a.qp_state]))
			return NULL;
	return p;
}

static int run(struct peer *p, uint64_t ring, uint32_t entries, int receive, int opcode, int inline_size, int batch,
	uint64_t tail, uint32_t step, int rounds)
{
	static char payload[256];
	struct ibv_sge sge = {(uintptr_t)payload, inline_size ? inline_size : 64, 0x1234};
	struct ibv_send_wr sends[MAX_BATCH], *bad_send;
	struct ibv_recv_wr recvs[MAX_BATCH], *bad_recv;
	struct ibv_wc wcs[MAX_BATCH];
	for (int i = 0; i < batch; i++) {
		recvs[i] = (struct ibv_recv_wr){.wr_id = i + 1, .next = i + 1 < batch ? &recvs[i + 1] : NULL, .sg_list = &sge, .num_sge = 1};
		sends[i] = (struct ibv_send_wr){
			.wr_id = i + 1, .next = i + 1 < batch ? &sends[i + 1] : NULL, .sg_list = &sge, .num_sge = 1, .opcode = opcode,
			.send_flags = IBV_SEND_SIGNALED | (inline_size ? IBV_SEND_INLINE : 0), .wr.rdma = {0x1000, 0x5678},
		};
	}
	while (rounds--) {
		if (receive ? ibv_post_recv(p->qp, recvs, &bad_recv) : ibv_post_send(p->qp, sends, &bad_send))
			return 0;
		for (int i = 0; i < batch; i++, p->produced++, p->counter += step)
			((volatile uint64_t *)ring)[(p->produced & (entries - 1)) * 8 + 7] =
				htobe64(tail | (uint64_t)(p->counter & 0xffff) << 16 | !!(p->produced & entries));
		if (ibv_poll_cq(p->cq, batch, wcs) != batch || wcs[batch - 1].wr_id != (uint64_t)batch || wcs[0].status)
			return 0;
	}
	return 1;
}
*/
import "C"

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// Work is one round of the benchmark: a post, the CQEs that answer it, and a poll.
type Work struct {
	Receive bool
	Op      driver.Opcode
	Inline  int // bytes; 0 is one SGE instead
	Batch   int // at most 16

	// Tail is the last 8 bytes of each CQE, less the counter and the owner bit.
	// Step is how far each request moves the counter.
	Tail uint64
	Step uint32
}

// Peer is a QP of the first device and its CQ. It lasts as long as the process.
type Peer struct{ c *C.struct_peer }

// Open returns a QP in state RTS. With lockless, libmlx5 is told that only one
// thread will use it.
func Open(lockless bool, depth, inline int) (Peer, error) {
	p, err := C.open_peer(truth(lockless), C.int(depth), C.int(inline))
	if p == nil {
		return Peer{}, fmt.Errorf("libmlx5 made no QP: %w", err)
	}
	return Peer{p}, nil
}

// Run does the work so many times, and plays the device on the CQ's ring.
func (p Peer) Run(ring uint64, entries uint32, w Work, rounds int) error {
	if C.run(p.c, C.uint64_t(ring), C.uint32_t(entries), truth(w.Receive), C.int(w.Op), C.int(w.Inline), C.int(w.Batch),
		C.uint64_t(w.Tail), C.uint32_t(w.Step), C.int(rounds)) == 0 {
		return errors.New("libmlx5 refused a post, or polled the wrong completions")
	}
	return nil
}

func truth(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
