//go:build linux && (amd64 || arm64)

package model

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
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

func (m *model) ring(ctx *fakekernel.Context, store fakekernel.Store) error {
	kind, ok := map[uint64]fakekernel.Kind{
		device.QPDoorbell: fakekernel.QP, device.CQDoorbell: fakekernel.CQ, device.SRQDoorbell: fakekernel.SRQ,
	}[store.Offset]
	o := m.kinds[kind][uint32(store.Value)&device.HandleMask]
	if !ok || store.Width != 4 || o == nil || o.Context != ctx {
		return errors.New("it names no queue of this context")
	}
	switch s, action := stateOf(o), store.Value&^device.HandleMask; {
	case kind == fakekernel.QP && action == device.QPSend:
		return m.run(s.send, func(wqe []byte) error { return m.send(o, s.send, wqe) })
	case kind == fakekernel.QP && action == device.QPRecv && s.recv != nil, kind == fakekernel.SRQ && action == device.SRQRecv:
		return m.run(s.recv, func(wqe []byte) error { return m.recv(o, s.recv, wqe) })
	case kind == fakekernel.CQ && (action == device.CQArm || action == device.CQArmSolicited):
		o.Arm(action == device.CQArmSolicited)
		return nil
	case kind == fakekernel.CQ && action == device.CQPoll:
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

func sglOf(rest []byte, n uint32) ([]driver.SGE, error) {
	if int(n) > len(rest)/device.SGESize {
		return nil, fmt.Errorf("%d SGEs do not fit the slot", n)
	}
	sgl := make([]driver.SGE, n)
	for i := range sgl {
		var sge device.SGE
		copy(abi.Bytes(&sge), rest[i*device.SGESize:])
		sgl[i] = driver.SGE{Addr: sge.Addr, Length: sge.Length, LKey: sge.LKey}
	}
	return sgl, nil
}

func (m *model) recv(o *fakekernel.Object, q *queue, slot []byte) error {
	var wqe device.RecvWQE
	sgl, err := sglOf(slot[copy(abi.Bytes(&wqe), slot):], wqe.NumSGE)
	if err == nil {
		_, err = o.PostRecv([]driver.RecvWR{{ID: m.track(q, wqe.WRID, 1), SGL: sgl}})
	}
	return err
}

func (m *model) send(qp *fakekernel.Object, q *queue, slot []byte) error {
	var wqe device.SendWQE
	sgl, err := sglOf(slot[copy(abi.Bytes(&wqe), slot):], wqe.NumSGE)
	if err != nil {
		return err
	}
	op, ok := device.WROpcode.FromDevice(wqe.Opcode)
	transport, _ := qp.Type.Transport()
	wr := driver.SendWR{ID: m.track(q, wqe.WRID, 0), Op: op, Flags: device.SendFlags.FromDevice(wqe.SendFlags), SGL: sgl, Imm: wqe.Ex}
	if !ok || !transport.Opcodes().Has(op) || wr.Flags&driver.FlagInline != 0 && len(sgl) > 0 {
		return fmt.Errorf("opcode %d with flags %v on a QP of type %v", wqe.Opcode, wr.Flags, qp.Type)
	}
	if qp.SignalAll {
		wr.Flags |= driver.FlagSignaled
	}
	if op == driver.OpSendImm || op == driver.OpWriteImm {
		wr.Imm = device.Immediate(wqe.Ex)
	}
	switch atomic, ud := wqe.Atomic(), wqe.UD(); {
	case qp.Type == driver.UD:
		wr.RemoteQPN, wr.QKey = m.toBackend(ud.RemoteQPN), ud.RemoteQKey
		wr.AH, err = m.path(qp, &ud.AV)
	case op == driver.OpCompareSwap:
		wr.RemoteAddr, wr.RKey, wr.Compare, wr.Operand = atomic.RemoteAddr, atomic.RKey, atomic.CompareAdd, atomic.Swap
	case op == driver.OpFetchAdd:
		wr.RemoteAddr, wr.RKey, wr.Operand = atomic.RemoteAddr, atomic.RKey, atomic.CompareAdd
	default:
		wr.RemoteAddr, wr.RKey = wqe.RDMA().RemoteAddr, wqe.RDMA().RKey
	}
	if err == nil {
		_, err = qp.PostSend([]driver.SendWR{wr})
	}
	return err
}

func (m *model) path(qp *fakekernel.Object, av *device.AV) (driver.Handle, error) {
	pd := m.kinds[fakekernel.PD][av.PortPD&device.HandleMask]
	if pd == nil || av.SrcPathBits&device.AVGlobal == 0 {
		return nil, fmt.Errorf("the address %+v names no PD, or is not global", *av)
	}
	// The address is made on the PD that it names, so that the backend sees a foreign one.
	return (&fakekernel.Object{Context: qp.Context, PD: pd}).AH(driver.AHAttr{
		Port: uint8(av.PortPD >> 24), GID: av.DGID, GIDIndex: int(av.GIDIndex), HopLimit: av.HopLimit,
		TrafficClass: uint8(av.SLTClassFlowLabel >> 20), FlowLabel: av.SLTClassFlowLabel & (1<<20 - 1),
	})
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
	cqe := device.CQE{
		WRID: id, QP: uint64(s.handle), ByteLen: wc.Len, ImmData: wc.Imm, WCFlags: device.WCFlags.ToDevice(wc.Flags),
		VendorErr: wc.VendorErr, PKeyIndex: wc.PKeyIndex, SL: wc.ServiceLevel, PortNum: 1,
	}
	cqe.Opcode, _ = device.WCOpcode.ToDevice(wc.Op)
	cqe.Status, _ = device.WCStatus.ToDevice(wc.Status)
	if wc.Flags&driver.WCWithImm != 0 {
		cqe.ImmData = device.Immediate(wc.Imm)
	}
	if isRecv && qp.Type == driver.UD {
		network, _ := device.NetworkType.ToDevice(device.NetworkIPv4)
		cqe.SrcQP, cqe.NetworkHdrType = m.fromBackend(wc.SrcQPN), uint8(network)
		cqe.WCFlags |= device.WCWithNetwork
	}
	err := stateOf(cq).recv.produce(abi.Bytes(&cqe))
	if errors.Is(err, errFull) {
		return false
	}
	m.blame(err)
	return true
}
