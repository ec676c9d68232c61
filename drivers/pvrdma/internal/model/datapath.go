//go:build linux && (amd64 || arm64)

package model

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// blame fails the test for what no driver should do.
func (m *model) blame(err error) {
	if err != nil && !errors.Is(err, unix.EFAULT) { // that is a program being killed
		m.t.Errorf("the PVRDMA model: %v", err)
	}
}

func (m *model) doorbell(ctx *fakekernel.Context, store fakekernel.Store) {
	m.Tape.note("store %d bytes at %d: %#x", store.Width, store.Offset, store.Value)
	if err := m.ring(ctx, store); err != nil {
		m.blame(fmt.Errorf("doorbell %+v: %w", store, err))
	}
}

// ring serves a store to the page of doorbells. The top byte of the value says
// what to do, and the rest is a handle.
func (m *model) ring(ctx *fakekernel.Context, store fakekernel.Store) error {
	const (
		qpSend, qpRecv = 0x40, 0x80
		cqArmSolicited = 0x20
		cqArm          = 0x40
		cqPoll         = 0x80
		srqRecv        = 0x40
	)
	kind, ok := map[uint64]fakekernel.Kind{0: fakekernel.QP, 4: fakekernel.CQ, 8: fakekernel.SRQ}[store.Offset]
	o := m.kinds[kind][uint32(store.Value)&0xffffff]
	if !ok || store.Width != 4 || o == nil || o.Context != ctx {
		return errors.New("it names no queue of this context")
	}
	switch s, action := stateOf(o), store.Value>>24; {
	case kind == fakekernel.QP && action == qpSend:
		return m.run(s.send, func(wqe []byte) error { return m.send(o, s.send, wqe) })
	case kind == fakekernel.QP && action == qpRecv && s.recv != nil, kind == fakekernel.SRQ && action == srqRecv:
		return m.run(s.recv, func(wqe []byte) error { return m.recv(o, s.recv, wqe) })
	case kind == fakekernel.CQ && (action == cqArm || action == cqArmSolicited):
		o.Arm(action == cqArmSolicited)
		return nil
	case kind == fakekernel.CQ && action == cqPoll:
		return m.Tape.play(s.recv) // the rig itself polls the backend after every doorbell
	}
	return errors.New("it asks for nothing that the queue can do")
}

func (m *model) run(q *queue, execute func(wqe []byte) error) error {
	wqes, err := q.fetch()
	if m.Tape != nil {
		return errors.Join(err, m.Tape.record(q, wqes))
	}
	for _, wqe := range wqes {
		err = errors.Join(err, execute(wqe))
	}
	return err
}

// track returns the token of a request. A failed completion has no opcode, so
// the token's low bit says whether it is a receive.
func (m *model) track(q *queue, id, isRecv uint64) uint64 {
	m.token += 2
	q.pending = append(q.pending, request{m.token | isRecv, id})
	return m.token | isRecv
}

func (m *model) recv(o *fakekernel.Object, q *queue, slot []byte) error {
	sgl, err := parseList(slot, recvHeaderSize)
	if err != nil {
		return err
	}
	_, err = o.PostRecv([]driver.RecvWR{{ID: m.track(q, host.Uint64(slot), 1), SGL: sgl}})
	return err
}

func (m *model) send(qp *fakekernel.Object, q *queue, slot []byte) error {
	wr, err := parseSend(slot, qp.Type)
	if err != nil {
		return err
	}
	if qp.SignalAll {
		wr.Flags |= driver.FlagSignaled
	}
	if qp.Type == driver.UD {
		wr.RemoteQPN = m.toBackend(wr.RemoteQPN)
		wr.AH, err = m.path(qp, slot)
		if err != nil {
			return err
		}
	}
	wr.ID = m.track(q, wr.ID, 0)
	_, err = qp.PostSend([]driver.SendWR{wr})
	return err
}

func (m *model) path(qp *fakekernel.Object, slot []byte) (driver.Handle, error) {
	path, handle, err := parseAddress(slot)
	if err != nil {
		return nil, err
	}
	pd := m.kinds[fakekernel.PD][handle]
	if pd == nil {
		return nil, fmt.Errorf("the address names PD %d, which does not exist", handle)
	}
	// The address is made on the PD that it names, so that the backend sees a foreign one.
	return (&fakekernel.Object{Context: qp.Context, PD: pd}).AH(path)
}

func (m *model) complete(cq, qp *fakekernel.Object, wc *driver.WC) bool {
	if qp == nil {
		return true
	}
	s, isRecv := stateOf(qp), wc.ID&1 != 0
	q := s.send
	switch {
	case isRecv && qp.SRQ != nil:
		q = stateOf(qp.SRQ).recv
	case isRecv:
		q = s.recv
	}
	id, ok := q.retire(wc.ID, !isRecv)
	if !ok {
		return true // from before a reset
	}
	cqe := newCompletion(wc)
	cqe.ID, cqe.QP = id, uint64(s.handle)
	if isRecv && qp.Type == driver.UD {
		const ipv4 = 1
		cqe.SrcQP, cqe.Network = m.fromBackend(wc.SrcQPN), ipv4
		cqe.Flags |= withNetwork
	}
	err := stateOf(cq).recv.produce(cqe.encode())
	if errors.Is(err, errFull) {
		return false
	}
	m.blame(err)
	return true
}
