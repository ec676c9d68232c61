package softroce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena/verbena/verbs/driver"
)

// Describe completes the attributes of an rdma_rxe device.
func Describe(attr *driver.DeviceAttr) {
	attr.Features = driver.FeatureRC | driver.FeatureUC | driver.FeatureUD | driver.FeatureRegister | driver.FeatureResizeCQ | driver.FeatureSQD |
		driver.FeatureReregister // for the caller to clear, as only newer kernels have it
	attr.Opcodes = driver.Opcodes(driver.OpSend, driver.OpSendImm, driver.OpSendInv, driver.OpWrite, driver.OpWriteImm, driver.OpRead,
		driver.OpCompareSwap, driver.OpFetchAdd)
	attr.MaxInline = 512
	attr.Caps &^= driver.DeviceMemoryWindow | driver.DeviceMemoryWindowType2A | driver.DeviceMemoryWindowType2B
	attr.MaxMW = 0
}

// The kernel's check_rkey compares an address with the bounds of a window's region,
// and never with those of the window. That is so in every release up to Linux 7.2.
// OpSendInv stays, for the windows of other devices.
var errWindows = fmt.Errorf("on the kernel's rdma_rxe a window's key would open its whole region; "+
	"register a region for just the bytes that the peer may reach: %w", errors.ErrUnsupported)

// Device reads the files of a device in sysfs.
type Device interface{ Attr(name string) string }

// Mend wraps the calls of a device's table.
func Mend(t *driver.Table, dev Device) {
	m := &mender{inner: *t, device: dev, joined: map[membership]int{}}
	t.AllocMW = func(driver.Handle, driver.MWType) (driver.MW, error) { return driver.MW{}, errWindows }
	t.CreateCQ, t.NextEvent = m.createCQ, m.nextEvent
	t.CreateQP, t.ModifyQP, t.QueryQP, t.DestroyQP = m.createQP, m.modifyQP, m.queryQP, m.destroyQP
	if t.AttachMulticast != nil {
		t.AttachMulticast, t.DetachMulticast = m.attach, m.detach
	}
}

type mender struct {
	inner  driver.Table
	device Device
	// faults counts the signs that some QP has failed.
	faults atomic.Uint32
	qps    sync.Map // handle → *settings

	mu     sync.Mutex
	joined map[membership]int // the sockets that hold IP groups
}

// settings is what was last set on a QP.
type settings struct {
	qkey    uint32        // no post runs beside ModifyQP, which writes it
	retries atomic.Uint32 // but a query may
}

func (m *mender) settingsOf(qp driver.Handle) *settings {
	s, _ := m.qps.Load(qp)
	return s.(*settings)
}

// The kernel never counts down a retry count of 7, as if it were that for RNR,
// so a request to a peer that is gone would wait for ever. It is given 6.
const endlessRetries = 7

func (m *mender) createCQ(hca driver.Handle, config driver.CQConfig) (driver.CQ, error) {
	cq, err := m.inner.CreateCQ(hca, config)
	if poll := cq.Poll; err == nil {
		cq.Poll = func(wcs []driver.WC) (int, error) {
			n, err := poll(wcs)
			for i := range wcs[:n] {
				m.mendCompletion(&wcs[i])
			}
			return n, err
		}
	}
	return cq, err
}

func (m *mender) mendCompletion(wc *driver.WC) {
	// libibverbs passes on the kernel's flag for an invalidation, whose value it uses for checksums.
	if wc.Flags&driver.WCChecksumOK != 0 {
		wc.Flags = wc.Flags&^driver.WCChecksumOK | driver.WCWithInv
	}
	switch {
	case wc.Status != driver.StatusSuccess:
		m.faults.Add(1)
	case !wc.Op.IsReceive():
		wc.Flags = 0 // the kernel marks the sender's completion as having immediate data
	case wc.SrcQPN == 0:
		wc.Flags &^= driver.WCWithGRH // and every receive as having a header, which only a datagram has
	}
}

func (m *mender) createQP(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
	qp, err := m.inner.CreateQP(pd, config)
	if err != nil {
		return qp, err
	}
	if qp.PostRecv != nil {
		qp.PostRecv = m.flushingLateReceives(qp)
	}
	set := new(settings)
	m.qps.Store(qp.Handle, set)
	if config.Type == driver.UD {
		qp.PostSend = withOwnQKey(qp.PostSend, &set.qkey)
	}
	return qp, nil
}

func (m *mender) destroyQP(qp driver.Handle) error {
	err := m.inner.DestroyQP(qp)
	if err == nil {
		m.qps.Delete(qp)
	}
	return err
}

// withOwnQKey gives a request whose Q_Key has the top bit set that of its QP.
// This is the specification's rule, and the kernel leaves it out.
func withOwnQKey(post func([]driver.SendWR) (int, error), own *uint32) func([]driver.SendWR) (int, error) {
	asks := func(wr driver.SendWR) bool { return wr.QKey>>31 != 0 }
	scratch := make([]driver.SendWR, 16)
	return func(wrs []driver.SendWR) (done int, err error) {
		if !slices.ContainsFunc(wrs, asks) {
			return post(wrs)
		}
		defer clear(scratch) // which would keep the caller's buffers alive
		for done < len(wrs) && err == nil {
			batch := scratch[:copy(scratch, wrs[done:])]
			for i := range batch {
				if asks(batch[i]) {
					batch[i].QKey = *own
				}
			}
			var n int
			n, err = post(batch)
			done += n
		}
		return done, err
	}
}

// flushingLateReceives returns a PostRecv whose requests are flushed in state ERR.
//
// The kernel flushes a receive queue when the QP fails, but not what is posted
// to it afterwards, since a receive has no doorbell. Whoever waits for those
// completions, as draining does, would wait for ever. Moving the QP to ERR once
// more flushes them. That is done only after something on the device has been
// seen to fail, so a healthy QP posts receives without a system call.
func (m *mender) flushingLateReceives(qp driver.QP) func([]driver.RecvWR) (int, error) {
	healthyAt := m.faults.Load()
	return func(wrs []driver.RecvWR) (int, error) {
		n, err := qp.PostRecv(wrs)
		if faults := m.faults.Load(); faults != healthyAt && n > 0 && !m.flush(qp.Handle) {
			healthyAt = faults
		}
		return n, err
	}
}

// flush reports whether the QP has failed. No ModifyQP runs beside a post.
func (m *mender) flush(qp driver.Handle) bool {
	attr, err := m.inner.QueryQP(qp)
	if err == nil && attr.State != driver.StateError {
		return false
	}
	// Either call fails only on removal, which the next post or poll reports.
	_ = m.inner.ModifyQP(qp, driver.QPAttr{State: driver.StateError}, driver.AttrState)
	return true
}

func (m *mender) modifyQP(qp driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
	if mask&driver.AttrState != 0 && attr.State == driver.StateError {
		defer m.faults.Add(1)
	}
	given := attr
	if given.Retries == endlessRetries {
		given.Retries--
	}
	// Linux 6.12 takes a move from SQD to SQD for a new drain: it raises the event
	// again, and refuses RTS until its worker has run. Naming no state means the same.
	if mask&driver.AttrState != 0 && attr.State == driver.StateSQD && m.drained(qp) {
		mask &^= driver.AttrState
	}
	if err := m.inner.ModifyQP(qp, given, mask); err != nil {
		return err
	}
	set := m.settingsOf(qp)
	if mask&driver.AttrQKey != 0 {
		set.qkey = attr.QKey
	}
	if mask&driver.AttrRetries != 0 {
		set.retries.Store(uint32(attr.Retries))
	}
	return nil
}

// drained reports whether the QP is in SQD with nothing running. A query fails
// only on removal, which the change then reports.
func (m *mender) drained(qp driver.Handle) bool {
	attr, err := m.inner.QueryQP(qp)
	return err == nil && attr.State == driver.StateSQD && !attr.Draining
}

func (m *mender) queryQP(qp driver.Handle) (driver.QPAttr, error) {
	attr, err := m.inner.QueryQP(qp)
	if attr.State == driver.StateError {
		m.faults.Add(1)
	}
	attr.Retries = uint8(m.settingsOf(qp).retries.Load())
	return attr, err
}

func (m *mender) nextEvent(ctx context.Context, hca driver.Handle) (driver.Event, error) {
	event, err := m.inner.NextEvent(ctx, hca)
	if err == nil && event.Type <= driver.EventQPAccessError {
		m.faults.Add(1)
	}
	return event, err
}
