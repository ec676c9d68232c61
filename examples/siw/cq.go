package siw

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

type completionQueue struct {
	ring[completionEntry]
	hca    *hca
	cq     *uverbs.CQ
	notify *uint32 // not 0 while the CQ is armed

	// late holds the completions that the driver has made itself: see flush.go.
	mu      sync.Mutex
	late    []driver.WC
	hasLate atomic.Bool // spares a poll the lock
}

func (h *hca) createCQ(cq *uverbs.CQ) error {
	var resp createCQResp
	if err := cq.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	q := &completionQueue{hca: h, cq: cq}
	cq.Release = func() { cq.Context.Unmap(q.mem) }
	if err := q.open(cq.Context, resp.key, resp.depth, notifySize); err != nil {
		return err
	}
	q.notify = (*uint32)(unsafe.Pointer(&q.mem[len(q.mem)-notifySize])) // aligned, since the entries are
	cq.Private = q
	cq.Poll = q.poll
	cq.Arm = q.arm
	return nil
}

// arm asks to hear of any completion. The kernel takes no receive for solicited,
// so a CQ that was armed for only those would sleep for ever.
func (q *completionQueue) arm(bool) error {
	if q.cq.Context.Gone() {
		return iface.ErrRemoved
	}
	atomic.StoreUint32(q.notify, notifyNext)
	return nil
}

func (q *completionQueue) poll(wcs []driver.WC) (int, error) {
	n := q.take(wcs)
	if q.hasLate.Load() {
		n += q.takeLate(wcs[n:])
	}
	// Asked last, because removal puts zeros where the completions were.
	if q.cq.Context.Gone() {
		return 0, iface.ErrRemoved
	}
	return n, nil
}

// take moves the kernel's completions into wcs.
func (q *completionQueue) take(wcs []driver.WC) int {
	for i := range wcs {
		cqe := q.slot(q.next)
		control := load[completionControl](&cqe.entry)
		if control.flags&flagValid == 0 {
			return i
		}
		wcs[i] = driver.WC{ID: cqe.id, QPN: uint32(cqe.qpn), Len: cqe.arg, Op: opcodeOf(control.opcode), Status: statusOf(control.status)}
		if wcs[i].Status != driver.StatusSuccess {
			q.hca.faults.Add(1)
		}
		cqe.free()
		q.next++
	}
	return len(wcs)
}

func opcodeOf(opcode uint8) driver.WCOpcode {
	switch opcode {
	case opWrite:
		return driver.WCWrite
	case opRead:
		return driver.WCRead
	case opReceive:
		return driver.WCRecv
	}
	return driver.WCSend
}

// statuses is in the order of enum siw_wc_status.
var statuses = [...]driver.Status{
	driver.StatusSuccess, driver.StatusLocalLength, driver.StatusLocalProtection, driver.StatusLocalQPOperation,
	driver.StatusFlushed, driver.StatusBadResponse, driver.StatusLocalAccess, driver.StatusRemoteAccess,
	driver.StatusRemoteInvalidRequest, driver.StatusGeneral,
}

func statusOf(status uint16) driver.Status { return statuses[min(int(status), len(statuses)-1)] }
