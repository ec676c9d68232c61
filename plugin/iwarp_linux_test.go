package plugin_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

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
