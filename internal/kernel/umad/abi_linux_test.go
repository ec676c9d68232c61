//go:build ctools

package umad

import (
	"testing"

	"github.com/verbena/verbena/internal/kernel/uverbs/layout"
)

func TestLayoutsMatchTheKernelHeader(t *testing.T) {
	layout.Check(t, layout.Spec{
		Headers:   []string{"rdma/ib_user_mad.h"},
		Structs:   []any{registration{}, header{}},
		Constants: map[string]uint64{"IB_USER_MAD_REGISTER_AGENT2": uint64(ioctlRegisterAgent2), "IB_USER_MAD_ABI_VERSION": abiVersion},
	})
}
