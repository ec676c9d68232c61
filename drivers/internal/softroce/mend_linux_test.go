package softroce_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/internal/softroce"
	"github.com/verbena/verbena/internal/kernel/sysfs"
	"github.com/verbena/verbena/verbs/driver"
)

func TestReceivesCostACommandOnlyAfterAFault(t *testing.T) {
	state, commands := driver.StateRTS, ""
	var polled driver.WC
	table := &driver.Table{
		CreateCQ: func(driver.Handle, driver.CQConfig) (driver.CQ, error) {
			return driver.CQ{Poll: func(wcs []driver.WC) (int, error) { wcs[0] = polled; return 1, nil }}, nil
		},
		CreateQP: func(driver.Handle, driver.QPConfig) (driver.QP, error) {
			return driver.QP{PostRecv: func(wrs []driver.RecvWR) (int, error) { return len(wrs), nil }}, nil
		},
		QueryQP:  func(driver.Handle) (driver.QPAttr, error) { commands += "q"; return driver.QPAttr{State: state}, nil },
		ModifyQP: func(driver.Handle, driver.QPAttr, driver.AttrMask) error { commands += "m"; return nil },
	}
	softroce.Mend(table, sysfs.Device{})
	cq, err := table.CreateCQ(nil, driver.CQConfig{})
	require.NoError(t, err)
	qp, err := table.CreateQP(nil, driver.QPConfig{})
	require.NoError(t, err)
	after := func(status driver.Status) string {
		commands, polled = "", driver.WC{Status: status}
		_, err := cq.Poll(make([]driver.WC, 1))
		require.NoError(t, err)
		for range 2 {
			_, err := qp.PostRecv(make([]driver.RecvWR, 1))
			require.NoError(t, err)
		}
		return commands
	}

	require.Empty(t, after(driver.StatusSuccess))
	require.Equal(t, "q", after(driver.StatusFlushed), "the fault was another QP's")
	state = driver.StateError
	require.Equal(t, "qmqm", after(driver.StatusFlushed))
}

func TestLongListGetsTheQKeyOfItsQP(t *testing.T) {
	const own, room = 0x1234, 35
	var posted []uint32
	table := &driver.Table{
		CreateQP: func(driver.Handle, driver.QPConfig) (driver.QP, error) {
			return driver.QP{Handle: "qp", PostSend: func(wrs []driver.SendWR) (int, error) {
				for i, wr := range wrs {
					if len(posted) == room {
						return i, driver.ErrQueueFull
					}
					posted = append(posted, wr.QKey)
				}
				return len(wrs), nil
			}}, nil
		},
		ModifyQP: func(driver.Handle, driver.QPAttr, driver.AttrMask) error { return nil },
	}
	softroce.Mend(table, sysfs.Device{})
	qp, err := table.CreateQP(nil, driver.QPConfig{Type: driver.UD})
	require.NoError(t, err)
	require.NoError(t, table.ModifyQP(qp.Handle, driver.QPAttr{QKey: own}, driver.AttrQKey))

	wrs := slices.Repeat([]driver.SendWR{{QKey: 7}, {QKey: 1 << 31}}, 20)
	n, err := qp.PostSend(wrs)
	require.ErrorIs(t, err, driver.ErrQueueFull)
	require.Equal(t, room, n)
	require.Equal(t, slices.Repeat([]uint32{7, own}, 20)[:room], posted)
	require.Equal(t, uint32(1<<31), wrs[1].QKey, "the caller's requests stay as they are")
}
