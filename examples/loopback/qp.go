package loopback

import (
	"errors"
	"fmt"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

type queuePair struct {
	device         *device
	pd             *domain
	num            uint32
	cookie         uint64
	sendCQ, recvCQ *completionQueue

	attr         driver.QPAttr
	established  bool
	sends, recvs ring[request]
	waitingSince time.Time // when the oldest send first found its peer not ready
}

// request is a posted request with its own copy of the lists.
type request struct {
	driver.SendWR
	sgl    [maxSGE]driver.SGE
	inline [maxInline]byte
}

func (r *request) set(wr *driver.SendWR) {
	r.SendWR = *wr
	r.SGL, r.Inline = r.sgl[:copy(r.sgl[:], wr.SGL)], r.inline[:copy(r.inline[:], wr.Inline)]
}

func (d *device) createQP(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if config.Type != driver.RC {
		return driver.QP{}, fmt.Errorf("a QP of type %v: %w", config.Type, errors.ErrUnsupported)
	}
	c := config.Cap
	err := errors.Join(
		checkRange("SendDepth", c.SendDepth, 0, maxDepth), checkRange("RecvDepth", c.RecvDepth, 0, maxDepth),
		checkRange("SendSGE", c.SendSGE, 0, maxSGE), checkRange("RecvSGE", c.RecvSGE, 0, maxSGE),
		checkRange("Inline", c.Inline, 0, maxInline), checkRoom("QPs", len(d.qps)))
	if err != nil {
		return driver.QP{}, err
	}
	qp := &queuePair{
		device: d, pd: pd.(*domain), num: d.newID(), cookie: config.Cookie, attr: driver.QPAttr{Cap: c},
		sendCQ: config.SendCQ.(*completionQueue), recvCQ: config.RecvCQ.(*completionQueue),
		sends: newRing[request](c.SendDepth), recvs: newRing[request](c.RecvDepth),
	}
	d.qps[qp.num] = qp
	return driver.QP{Handle: qp, Num: qp.num, Cap: c, PostSend: qp.postSend, PostRecv: qp.postRecv}, nil
}

func (d *device) destroyQP(qp driver.Handle) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.qps, qp.(*queuePair).num)
	return nil
}

func (d *device) queryQP(qp driver.Handle) (driver.QPAttr, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	attr := qp.(*queuePair).attr
	attr.CurrentState = attr.State
	return attr, nil
}

func (d *device) modifyQP(handle driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	qp := handle.(*queuePair)
	rc, _ := driver.RC.Transport() // RC has one
	if err := rc.CheckModify(qp.attr.State, &attr, mask); err != nil {
		return err
	}
	next := merge(qp.attr, attr, mask)
	if err := checkAttr(next, mask); err != nil {
		return err
	}
	switch qp.attr = next; next.State {
	case driver.StateReset:
		qp.attr, qp.established, qp.waitingSince = driver.QPAttr{Cap: next.Cap}, false, time.Time{}
		qp.sends.used, qp.recvs.used = 0, 0
	case driver.StateError:
		qp.fail()
	}
	return nil
}

// checkAttr makes the checks that depend on the device.
func checkAttr(a driver.QPAttr, mask driver.AttrMask) error {
	switch {
	case a.State == driver.StateSQD, mask&(driver.AttrAltPath|driver.AttrMigration) != 0:
		return fmt.Errorf("SQD and path migration: %w", errors.ErrUnsupported)
	case mask&driver.AttrPath != 0 && (a.Path.GID.IsZero() || a.Path.GIDIndex != 0 || a.Path.Port != 1):
		return fmt.Errorf("%w: a path needs a GID, port 1 and GID index 0", driver.ErrInvalid)
	case mask&driver.AttrPort != 0 && a.Port != 1:
		return checkRange("Port", int(a.Port), 1, 1)
	}
	return errors.Join(
		checkRange("PKeyIndex", int(a.PKeyIndex), 0, 0),
		checkRange("InitiatorDepth", int(a.InitiatorDepth), 0, maxReads),
		checkRange("ResponderResources", int(a.ResponderResources), 0, maxReads))
}

// merge returns a with those fields of b that mask names.
func merge(a, b driver.QPAttr, mask driver.AttrMask) driver.QPAttr {
	take(mask&driver.AttrState, &a.State, b.State)
	take(mask&driver.AttrAccess, &a.Access, b.Access)
	take(mask&driver.AttrPKeyIndex, &a.PKeyIndex, b.PKeyIndex)
	take(mask&driver.AttrPort, &a.Port, b.Port)
	take(mask&driver.AttrPath, &a.Path, b.Path)
	take(mask&driver.AttrMTU, &a.MTU, b.MTU)
	take(mask&driver.AttrTimeout, &a.Timeout, b.Timeout)
	take(mask&driver.AttrRetries, &a.Retries, b.Retries)
	take(mask&driver.AttrRNRRetries, &a.RNRRetries, b.RNRRetries)
	take(mask&driver.AttrRNRTimer, &a.RNRTimer, b.RNRTimer)
	take(mask&driver.AttrRecvPSN, &a.RecvPSN, b.RecvPSN)
	take(mask&driver.AttrSendPSN, &a.SendPSN, b.SendPSN)
	take(mask&driver.AttrInitiatorDepth, &a.InitiatorDepth, b.InitiatorDepth)
	take(mask&driver.AttrResponderResources, &a.ResponderResources, b.ResponderResources)
	take(mask&driver.AttrRemoteQPN, &a.RemoteQPN, b.RemoteQPN)
	return a
}

func take[T any](bit driver.AttrMask, field *T, value T) {
	if bit != 0 {
		*field = value
	}
}

func (qp *queuePair) postSend(wrs []driver.SendWR) (int, error) {
	qp.device.mu.Lock()
	defer qp.device.mu.Unlock()
	defer qp.work() // the doorbell
	for i := range wrs {
		if qp.sends.full() {
			return i, driver.ErrQueueFull
		}
		qp.sends.push().set(&wrs[i])
	}
	return len(wrs), nil
}

func (qp *queuePair) postRecv(wrs []driver.RecvWR) (int, error) {
	qp.device.mu.Lock()
	defer qp.device.mu.Unlock()
	defer qp.work()
	for i, wr := range wrs {
		if qp.recvs.full() {
			return i, driver.ErrQueueFull
		}
		qp.recvs.push().set(&driver.SendWR{ID: wr.ID, SGL: wr.SGL})
	}
	return len(wrs), nil
}
