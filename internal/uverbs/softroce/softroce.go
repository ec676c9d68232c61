// Package softroce holds what is true of the kernel's rdma_rxe whichever driver
// reaches it: what it can do, and the departures from the specification that can
// be mended from outside.
package softroce

import (
	"context"
	"sync/atomic"

	"github.com/verbena/verbena/verbs/driver"
)

// Describe completes the attributes of an rdma_rxe device.
func Describe(attr *driver.DeviceAttr) {
	attr.Features = driver.FeatureRC | driver.FeatureUC | driver.FeatureUD | driver.FeatureRegister | driver.FeatureResizeCQ | driver.FeatureSQD
	attr.Opcodes = driver.Transport{Like: driver.RC}.Opcodes()
	attr.MaxInline = 512
}

// Mend wraps the calls of a table.
//
// The kernel flushes a receive queue when the QP fails, but not what is posted
// to it afterwards, since a receive has no doorbell. Whoever waits for those
// completions, as draining does, would wait for ever. Moving the QP to ERR once
// more flushes them. That is done only after something on the device has been
// seen to fail, so a healthy QP posts receives without a system call.
func Mend(t *driver.Table) {
	m := &mender{inner: *t}
	t.CreateCQ, t.CreateQP, t.ModifyQP, t.QueryQP, t.NextEvent = m.createCQ, m.createQP, m.modifyQP, m.queryQP, m.nextEvent
}

type mender struct {
	inner driver.Table
	// faults counts the signs that some QP has failed.
	faults atomic.Uint32
}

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
	case wc.Op < driver.WCRecv:
		wc.Flags = 0 // the kernel marks the sender's completion as having immediate data
	case wc.SrcQPN == 0:
		wc.Flags &^= driver.WCWithGRH // and every receive as having a header, which only a datagram has
	}
}

func (m *mender) createQP(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
	qp, err := m.inner.CreateQP(pd, config)
	post := qp.PostRecv
	if err != nil || post == nil {
		return qp, err
	}
	healthyAt := m.faults.Load()
	qp.PostRecv = func(wrs []driver.RecvWR) (int, error) {
		n, err := post(wrs)
		if faults := m.faults.Load(); faults != healthyAt && n > 0 && !m.flush(qp.Handle) {
			healthyAt = faults
		}
		return n, err
	}
	return qp, nil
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
	return m.inner.ModifyQP(qp, attr, mask)
}

func (m *mender) queryQP(qp driver.Handle) (driver.QPAttr, error) {
	attr, err := m.inner.QueryQP(qp)
	if attr.State == driver.StateError {
		m.faults.Add(1)
	}
	return attr, err
}

func (m *mender) nextEvent(ctx context.Context, hca driver.Handle) (driver.Event, error) {
	event, err := m.inner.NextEvent(ctx, hca)
	if err == nil && event.Type <= driver.EventQPAccessError {
		m.faults.Add(1)
	}
	return event, err
}
