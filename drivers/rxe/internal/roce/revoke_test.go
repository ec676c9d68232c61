package roce

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

func TestReadNeverSeesWhatWasWrittenAfterItsRightEnded(t *testing.T) {
	modify := func(state driver.QPState, mask driver.AttrMask) func(*pair, *queue.Window) error {
		return func(p *pair, _ *queue.Window) error {
			return p.qb.Modify(&driver.QPAttr{State: state}, driver.AttrState|mask)
		}
	}
	for name, c := range map[string]struct {
		throughWindow bool
		revoke        func(p *pair, w *queue.Window) error
		want          driver.Status // unless the responses have left
	}{
		"the QP is closed": {false, func(p *pair, _ *queue.Window) error {
			destroy(p.qb)
			return nil
		}, driver.StatusRetryExceeded},
		"the QP is reset":             {false, modify(driver.StateReset, 0), driver.StatusRetryExceeded},
		"the QP is drained":           {false, modify(driver.StateError, 0), driver.StatusRetryExceeded},
		"the QP stops allowing reads": {false, modify(driver.StateRTS, driver.AttrAccess), driver.StatusRemoteAccess},
		"the region is deregistered": {false, func(p *pair, _ *queue.Window) error {
			return p.b.Group.Deregister(p.b.region)
		}, driver.StatusRemoteAccess},
		"the window is freed": {true, func(p *pair, w *queue.Window) error {
			p.b.Group.FreeWindow(w)
			return nil
		}, driver.StatusRemoteAccess},
		"the window is invalidated": {true, func(p *pair, w *queue.Window) error {
			p.send(p.qb, driver.SendWR{Op: driver.OpLocalInv, Imm: w.Key()})
			return nil
		}, driver.StatusRemoteAccess},
	} {
		for when, blocked := range map[string]bool{"after the responses left": false, "while they wait": true} {
			t.Run(name+" "+when, func(t *testing.T) {
				p := newPair(t, 1, driver.RC, 8192, usualAttr())
				own, theirs := bytes.Clone(p.a.mem), bytes.Clone(p.b.mem)
				read, w := p.read(len(theirs)), p.b.Group.AllocWindow(p.b.pd, driver.MWType2)
				if c.throughWindow {
					read.RKey = w.Key()
					p.send(p.qb, driver.SendWR{Op: driver.OpBindMW, Bind: &driver.Bind{
						MW: w, MR: p.b.region, Addr: hostBase, Length: uint64(len(theirs)), Access: driver.RemoteRead, RKey: w.Key(),
					}})
				}
				if blocked {
					p.b.block()
				}
				p.send(p.qa, read)
				p.a.carry()
				require.NoError(t, c.revoke(p, w))
				clear(p.b.mem)
				p.b.unblock()
				p.settle()
				if blocked {
					assert.Equal(t, []driver.Status{c.want}, statuses(p.a.cq))
					assert.True(t, bytes.Equal(own, p.a.mem), "nothing was read")
				} else {
					assert.Equal(t, []driver.Status{driver.StatusSuccess}, statuses(p.a.cq))
					assert.True(t, bytes.Equal(theirs, p.a.mem), "the earlier bytes were read")
				}
			})
		}
	}
}

func TestReadOutlivesTheFaultOfALaterRequest(t *testing.T) {
	for _, blocked := range []bool{false, true} {
		p := newPair(t, 1, driver.RC, 8192, usualAttr())
		bad := p.read(8)
		bad.RKey++
		if blocked {
			p.b.block()
		}
		p.send(p.qa, p.read(8192), bad)
		p.run(2 * latency)
		p.b.unblock()
		p.settle()
		assert.Equal(t, []driver.Status{driver.StatusSuccess, driver.StatusRemoteAccess}, statuses(p.a.cq), "blocked: %v", blocked)
		assert.True(t, bytes.Equal(p.b.mem, p.a.mem), "blocked: %v", blocked)
	}
}

func TestWriteStopsWhenItsKeyIsRevokedInMidMessage(t *testing.T) {
	p := newPair(t, 1, driver.RC, 4096, usualAttr())
	want := append(bytes.Clone(p.a.mem[:1024]), p.b.mem[1024:]...)
	p.send(p.qa, p.write(4096))
	p.deliver(p.a.out[0])
	p.a.out = p.a.out[1:]
	require.NoError(t, p.b.Group.Deregister(p.b.region))
	p.settle()
	assert.Equal(t, []driver.Status{driver.StatusRemoteAccess}, statuses(p.a.cq))
	assert.Equal(t, want, p.b.mem)
}
