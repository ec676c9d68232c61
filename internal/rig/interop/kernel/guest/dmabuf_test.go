//go:build guest && linux

package guest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs"
)

// rdma_rxe has no dma-buf, but the core says so only after it has checked every
// attribute of the method. A malformed call would get EINVAL or EPROTONOSUPPORT.
func TestCoreParsesOurDMABufCall(t *testing.T) {
	pretender := &uverbs.Driver{ID: abi.DriverRXE, MinABI: 2, MaxABI: 2, Verbs: iface.V(1, 0),
		Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
			return uverbs.Hooks{Describe: func(attr *verbs.DeviceAttr) { attr.Features = verbs.FeatureDMABuf }}, c.Create(uverbs.UData{})
		},
	}
	dev := must(pretender.Registration().Open(patient(t), "rxe0"))(t)
	defer dev.Close()
	hca := must(verbs.Open(dev))(t)
	defer hca.Close()
	_, err := must(hca.AllocPD())(t).RegisterDMABuf(0, 0, 4096, 0, verbs.LocalWrite)
	require.ErrorIs(t, err, unix.EOPNOTSUPP)
}
