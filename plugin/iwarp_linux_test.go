package plugin_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// refuseOtherIOVAs runs in the plugin, and does what the drivers of Soft-iWARP do.
func refuseOtherIOVAs(table *driver.Table) {
	register := table.RegisterMR
	table.RegisterMR = func(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
		if config.IOVA != uint64(uintptr(config.Addr)) {
			return driver.MR{}, fmt.Errorf("another IOVA: %w", errors.ErrUnsupported)
		}
		return register(pd, config)
	}
}

func TestADriverThatTakesNoIOVA(t *testing.T) {
	ref := must(iface.Query(load(t, plugin.Options{}, binary(t, "literal")).open(t, "plugin:"), driver.Def, iface.V(1, 0)))(t)
	defer ref.Release()
	table := ref.Table
	pd := must(table.AllocPD(must(table.OpenContext())(t)))(t)
	mem, fd, err := shmem.New("region", 1<<17)
	require.NoError(t, err)
	defer shmem.CloseFD(fd)
	defer shmem.Unmap(mem)
	register := func(iova, offset, length uint64) (driver.MR, error) {
		return table.RegisterMR(pd, driver.MRConfig{Kind: driver.MemoryShared, FD: fd, IOVA: iova, Offset: offset, Length: length})
	}
	const free = 0x30_0000_0000 // far from all that a process maps by itself
	whole := must(register(free, 0, 1<<17))(t)
	part := must(register(free+1<<16, 1<<16, 100))(t)
	for _, iova := range []uint64{free, 0} {
		_, err = register(iova, 1<<16, 100)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "the address is taken")
	}
	require.NoError(t, errors.Join(table.DeregisterMR(whole.Handle), table.DeregisterMR(part.Handle)))
	assert.NoError(t, errorOf(register(free, 1<<16, 100)), "the address is free again")
}

// On iWARP a send that finds no receive ends the connection, and the caller may tell
// its peer of the receive by any way.
func TestOnIWARPAReceiveIsInTheDeviceOncePosted(t *testing.T) {
	var posted atomic.Int64
	slow := driver.Def.Wrap(func(table *driver.Table) {
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := create(pd, config)
			qp.PostRecv = func(wrs []driver.RecvWR) (int, error) {
				time.Sleep(time.Millisecond)
				posted.Add(int64(len(wrs)))
				return len(wrs), nil
			}
			return qp, err
		}
	})
	dev := must(rxe.Driver().Open(deadline(t), "rxe_user"))(t)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	hca := openContext(t, bridgetest.Join(t, iface.Filter(dev, driver.Def.Wrap(tellMore), slow), bridgetest.Options{}))
	qp := must(must(hca.AllocPD())(t).CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))(t)}))(t)
	for i := range 3 {
		must(qp.PostRecv(verbs.RecvWR{}))(t)
		require.EqualValues(t, i+1, posted.Load())
	}
}

func TestARegionIsMovedOnlyIfItsIOVAWasRefused(t *testing.T) {
	const free = 0x30_0000_0000
	refusal := fmt.Errorf("no such rights: %w", errors.ErrUnsupported)
	refusing := driver.Def.Wrap(func(table *driver.Table) {
		table.RegisterMR = func(_ driver.Handle, config driver.MRConfig) (driver.MR, error) {
			assert.NotEqual(t, uint64(free), uint64(uintptr(config.Addr)), "the region was moved")
			return driver.MR{}, refusal
		}
	})
	dev := must(rxe.Driver().Open(deadline(t), "rxe_user"))(t)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	table := must(iface.Query(bridgetest.Join(t, iface.Filter(dev, refusing), bridgetest.Options{}), driver.Def, iface.V(1, 0)))(t).Table
	pd := must(table.AllocPD(must(table.OpenContext())(t)))(t)
	mem, fd, err := shmem.New("region", 1<<16)
	require.NoError(t, err)
	defer shmem.CloseFD(fd)
	defer shmem.Unmap(mem)
	for _, iova := range []uint64{free, 0} {
		_, err := table.RegisterMR(pd, driver.MRConfig{Kind: driver.MemoryShared, FD: fd, IOVA: iova, Length: 100})
		assert.EqualError(t, err, refusal.Error())
	}
}
