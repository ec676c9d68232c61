//go:build linux && (amd64 || arm64)

package mlx_test

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	_ "github.com/verbena/verbena/drivers/mlx"
	"github.com/verbena/verbena/drivers/mlx/internal/model"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

const deviceName = "mlx:" + model.Name

var links = map[string]model.Config{"RoCE": {}, "InfiniBand": {InfiniBand: true}}

// newDevice starts a model over a userspace device of its own.
func newDevice(t testing.TB, config model.Config) *model.Device {
	backend, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, backend.Close()) })
	config.Backend = backend
	return model.New(t, config)
}

// onModel runs the test again on such a device, and reports whether this is that run.
func onModel(t *testing.T, config model.Config) bool {
	if !fakekernel.Inside() {
		newDevice(t, config).Rerun()
	}
	return fakekernel.Inside()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// table is the driver's own tables, with a context and a PD.
type table struct {
	*driver.Table
	xrc     *xrc.Table
	t       testing.TB
	hca, pd driver.Handle
}

func openTable(t testing.TB) *table {
	device := must(registry.Open(t.Context(), deviceName))
	core, extension := must(iface.Query(device, driver.Def, iface.V(1, 0))), must(iface.Query(device, xrc.Def, iface.V(1, 0)))
	d := &table{Table: core.Table, xrc: extension.Table, t: t, hca: must(core.Table.OpenContext())}
	d.pd = must(d.AllocPD(d.hca))
	t.Cleanup(func() {
		require.NoError(t, d.CloseContext(d.hca))
		core.Release()
		extension.Release()
		require.NoError(t, device.Close())
	})
	return d
}

func (d *table) region(size int, iova uint64, access driver.Access) (driver.MR, []byte) {
	mem := must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	return must(d.RegisterMR(d.pd, driver.MRConfig{Addr: unsafe.Pointer(&mem[0]), Length: uint64(size), IOVA: iova, Access: access})), mem
}

func transportOf(kind driver.QPType) driver.Transport {
	if kind == xrc.TypeSend {
		return xrc.SendTransport()
	}
	return must(kind.Transport())
}

// start takes a QP from RESET to RTS, towards a QP of the same port.
func (d *table) start(qp driver.QP, kind driver.QPType, peer uint32) {
	attr := driver.QPAttr{
		Port: 1, MTU: driver.MTU1024, RemoteQPN: peer, Timeout: 18, Retries: 7, RNRRetries: 7, RNRTimer: 1,
		Path: driver.AHAttr{Port: 1, LID: must(d.QueryPort(d.hca, 1)).LID, GID: must(d.QueryGIDs(d.hca, 1))[0].GID},
	}
	for attr.State = driver.StateInit; attr.State <= driver.StateRTS; attr.State++ {
		required, _, _ := transportOf(kind).Transition(attr.State-1, attr.State)
		require.NoError(d.t, d.ModifyQP(qp.Handle, attr, required|driver.AttrState))
	}
}

func openVerbs(t testing.TB, name string) *verbs.Context {
	device := must(registry.Open(t.Context(), name))
	hca := must(verbs.Open(device))
	t.Cleanup(func() { require.NoError(t, errors.Join(hca.Close(), device.Close())) })
	return hca
}
