//go:build ctools

package kernel

import (
	"testing"

	"github.com/verbena/verbena/internal/kernel/uverbs/layout"
)

func TestLayoutsMatchTheKernelHeaders(t *testing.T) {
	layout.Check(t, layout.Spec{
		Headers: []string{"rdma/rdma_user_rxe.h", "rdma/ib_user_verbs.h"},
		Structs: []any{
			mapInfo{}, createQPResp{}, createSRQResp{}, modifySRQCmd{}, createAHResp{}, queueHeader{},
			completion{}, sge{}, dmaInfo{}, recvWQE{}, sendWQE{}, rdmaWR{}, atomicWR{}, udWR{},
		},
	})
}
