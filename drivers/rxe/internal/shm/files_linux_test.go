package shm

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
)

const loanSize = 64 << 10

func TestLentReadNeverSeesWhatWasWrittenAfterItsRightEnded(t *testing.T) {
	for name, revoke := range map[string]func(h *host, q *testQP, m *region){
		"the region is closed":  func(h *host, _ *testQP, m *region) { h.Recall(&m.Region) },
		"the file is withdrawn": func(h *host, _ *testQP, m *region) { h.Withdraw(m.File) },
		"reads are forbidden":   func(_ *host, q *testQP, _ *region) { q.RecallReplies() },
		"the device is closed":  func(h *host, _ *testQP, _ *region) { h.close() },
		"the last QP is closed": func(_ *host, q *testQP, _ *region) { q.Disconnect() },
		"one of two QPs is closed": func(h *host, q *testQP, _ *region) {
			h.rig.connect(1)
			q.Disconnect()
		},
		"the QP has failed, and the region is closed": func(h *host, q *testQP, m *region) {
			q.enter(driver.StateError)
			h.Recall(&m.Region)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, a, b := newRig(t)
			local, remote := r.a.newRegion(loanSize), r.b.newLent(loanSize)
			before := bytes.Clone(local.mem)
			a.post(transfer(driver.OpRead, local, remote, loanSize))
			r.b.run()
			require.EqualValues(t, 1, r.b.count.lent)

			revoke(r.b, b, remote)
			clear(remote.mem)
			r.settle()
			expect(t, a.sends)
			assert.True(t, a.fellBack)
			assert.True(t, bytes.Equal(before, local.mem))
			assert.Zero(t, r.a.count.corrupt)
		})
	}
}

// onStore is memory that tells when a copy into it has been made.
type onStore func()

func (onStore) ReadAt(b []byte, _ int64) (int, error) { return len(b), nil }

func (f onStore) WriteAt(b []byte, _ int64) (int, error) {
	f()
	return len(b), nil
}

func TestLoanThatIsRecalledDuringTheCopyCompletesNothing(t *testing.T) {
	for _, op := range []driver.Opcode{driver.OpSend, driver.OpWriteImm, driver.OpRead} {
		t.Run(op.String(), func(t *testing.T) {
			r, a, b := newRig(t)
			local, remote := r.a.newLent(loanSize), r.b.newLent(loanSize)
			if op == driver.OpRead {
				local.Redirect(onStore(func() { r.b.Recall(&remote.Region) }))
			} else {
				remote.Redirect(onStore(func() { r.a.Recall(&local.Region) }))
			}
			b.receive(remote.sgl(0, loanSize))
			a.post(transfer(op, local, remote, loanSize))
			r.settle()
			expect(t, a.sends)
			expect(t, b.recvs)
			assert.True(t, a.fellBack)
		})
	}
}

func TestRecallSparesWhatIsNotLent(t *testing.T) {
	r, a, b := newRig(t)
	returned, lent, remote := r.a.newLent(loanSize), r.a.newLent(loanSize), r.b.newRegion(loanSize)
	a.post(transfer(driver.OpWrite, returned, remote, loanSize))
	r.settle()
	b.receive(remote.sgl(0, loanSize))
	a.post(transfer(driver.OpSend, lent, remote, loanSize))
	r.a.Recall(&returned.Region)
	r.a.Withdraw(returned.File)
	r.settle()
	expect(t, a.sends, success, success)
	assert.EqualValues(t, 2, r.a.count.lent)
	assert.True(t, bytes.Equal(lent.mem, remote.mem))
}

// When two regions of a file are closed at once, the file can be withdrawn for one
// before the other is recalled.
func TestLoanIsNotReadFromTheFileThatTakesItsPlace(t *testing.T) {
	r, a, b := newRig(t)
	old, remote := r.a.newLent(loanSize), r.b.newRegion(loanSize)
	a.post(transfer(driver.OpSend, old, remote, loanSize))
	r.settle()
	r.a.Withdraw(old.File)
	r.a.newLent(loanSize)
	b.receive(remote.sgl(0, loanSize))
	r.now += time.Second
	r.settle()
	expect(t, b.recvs)
	assert.True(t, a.fellBack)
}

func TestReadThroughAWindowIsNotLent(t *testing.T) {
	r, a, b := newRig(t)
	local, remote := r.a.newRegion(2*MinLent), r.b.newLent(2*MinLent)
	before := bytes.Clone(remote.mem)
	window := r.b.group.AllocWindow(&r.b.pd, driver.MWType2)
	b.post(driver.SendWR{Op: driver.OpBindMW, Bind: &driver.Bind{MW: window, MR: &remote.Region, Length: 2 * MinLent, Access: driver.RemoteRead, RKey: window.Key()}})
	a.post(driver.SendWR{Op: driver.OpRead, SGL: local.sgl(0, 2*MinLent), RKey: window.Key()})
	r.b.run()
	r.b.group.FreeWindow(window)
	clear(remote.mem)
	r.settle()
	expect(t, a.sends, success)
	assert.True(t, bytes.Equal(before, local.mem))
}

func TestLentReadIsNotAffectedByALaterRequest(t *testing.T) {
	for name, c := range map[string]struct {
		op       driver.Opcode
		keyError uint32
		want     driver.Status
	}{
		"a read that faults":  {driver.OpRead, 1, driver.StatusRemoteAccess},
		"a write that faults": {driver.OpWrite, 1, driver.StatusRemoteAccess},
		"a write":             {driver.OpWrite, 0, success},
		"an atomic":           {driver.OpFetchAdd, 0, success},
	} {
		t.Run(name, func(t *testing.T) {
			const size = 4 * maxLent // more than one poll takes
			r, a, _ := newRig(t)
			local, remote := r.a.newRegion(size), r.b.newLent(size)
			before := bytes.Clone(remote.mem)
			later := transfer(c.op, r.a.newRegion(8), remote, 8)
			later.RKey ^= c.keyError
			later.Operand = 1
			a.post(transfer(driver.OpRead, local, remote, size), later)
			r.settle()
			expect(t, a.sends, success, c.want)
			assert.Positive(t, r.b.count.lent)
			assert.True(t, bytes.Equal(before, local.mem))
		})
	}
}

func TestFileIsMappedWhileTrafficNeverPauses(t *testing.T) {
	r, a, _ := newRig(t)
	local, remote := r.a.newLendable(MinLent), r.b.newRegion(MinLent)
	a.post(driver.SendWR{Op: driver.OpWrite})
	r.settle()
	r.b.Wake()
	for range 3 {
		a.post(transfer(driver.OpWrite, local, remote, MinLent))
		require.True(t, r.b.Poll())
		r.unlocked(r.b.RunChores)
	}
	assert.EqualValues(t, 2, r.a.count.lent)
	assert.True(t, bytes.Equal(local.mem, remote.mem))
}

func TestPeerThatCannotMapAFileGetsCopies(t *testing.T) {
	for name, hinder := range map[string]func(r *rig, m *region){
		"the process is not in /proc":   func(r *rig, _ *region) { r.b.onlyLink().socket.pid = 0 },
		"the descriptor is another's":   func(_ *rig, m *region) { m.File.Inode++ },
		"the descriptor is of a socket": func(r *rig, m *region) { m.File.FD = r.a.onlyLink().socket.fd },
		"too many files are offered": func(r *rig, _ *region) {
			for range maxFiles {
				r.a.newLent(8)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, a, _ := newRig(t)
			local, remote := r.a.newLendable(loanSize), r.b.newRegion(loanSize)
			hinder(r, local)
			for round := range uint64(3) {
				scramble(local.mem, round)
				a.post(transfer(driver.OpWrite, local, remote, loanSize))
				r.settle()
				expect(t, a.sends, success)
				assert.True(t, bytes.Equal(local.mem, remote.mem))
			}
			assert.Zero(t, r.a.count.lent)
		})
	}
}
