package perf

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/tool/rendezvous"
	"github.com/verbena/verbena/verbs"
)

const (
	// In a ping-pong, one send in signalEvery completes, to free the send queue.
	pingDepth   = 128
	signalEvery = 32
	// It keeps several receives posted, so that replacing one can wait until the
	// answer has left.
	pingReceives = 4

	rnrDelay = 40 * time.Microsecond
)

// An end is one side of one measurement. The first half of its slots are
// outgoing, and the second half incoming.
type end struct {
	Config
	server bool
	iwarp  bool

	pd     *verbs.PD
	cq     *verbs.CQ
	mr     *verbs.MR
	qps    []*verbs.QP
	conns  []*cm.Conn
	remote verbs.RemoteBuffer

	postRecv func(...verbs.RecvWR) (int, error)
	receives []verbs.RecvWR // by ID

	ctx     context.Context
	backoff backoff
	wcs     [128]verbs.WC

	ping    ping
	inbox   inbox
	credits credits
	arrived int64 // messages from the peer
}

func (e *end) outSlot(i int) int { return i % (e.slots() / 2) }
func (e *end) inSlot(i int) int  { return e.slots()/2 + e.outSlot(i) }

func (e *end) bytes(slot int) []byte { return e.mr.Bytes()[slot*e.stride():][:e.Size] }

func (e *end) local(slot int) []verbs.SGE { return []verbs.SGE{e.mr.Slice(slot*e.stride(), e.Size)} }

// request returns a request that moves message i, between a slot of one kind
// here and one of the other kind at the peer.
func (e *end) request(op verbs.Opcode, i int) verbs.SendWR {
	here, there := e.outSlot(i), e.inSlot(i)
	if op == verbs.OpRead || op == verbs.OpFetchAdd {
		here, there = there, here
	}
	wr := verbs.SendWR{Op: op, Operand: 1}
	if op != verbs.OpSend {
		wr.Remote = e.remote.Slice(there*e.stride(), e.Size)
	}
	if (op == verbs.OpSend || op == verbs.OpWrite) && e.Size <= e.qps[0].Cap().Inline {
		wr.Inline = e.bytes(here)
	} else {
		wr.SGL = e.local(here)
	}
	return wr
}

// queues returns how many requests each send queue must hold, and how many
// receives stay posted.
func (e *end) queues(device verbs.DeviceAttr) (sends, receives int) {
	switch {
	case e.Test == SendLat:
		return pingDepth, pingReceives
	case e.Test.IsLatency():
		return pingDepth, 0
	case !e.server:
		return e.groupsPerQP() * e.requestsPerGroup(), 0
	case e.Test.opcode() != verbs.OpSend:
		return 1, 0
	case e.Verify: // one for each incoming slot
		return 1, e.Depth
	case e.QPs > 1:
		return 1, min(4*e.Depth, device.MaxSRQDepth)
	}
	return 1, min(4*e.Depth, device.MaxQPDepth)
}

// access returns the rights that the test needs, and no more: the peer may be
// anyone who found the port.
func (e *end) access() verbs.Access {
	switch op := e.Test.opcode(); {
	case e.Test == WriteLat:
		return verbs.LocalWrite | verbs.RemoteWrite
	case !e.server && e.iwarp && (op == verbs.OpRead || op == verbs.OpWrite && e.Verify):
		return verbs.LocalWrite | verbs.RemoteWrite // which the destination of a read needs
	case !e.server || op == verbs.OpSend:
		return verbs.LocalWrite
	case op == verbs.OpFetchAdd:
		return verbs.LocalWrite | verbs.RemoteAtomic
	case op == verbs.OpRead:
		return verbs.LocalWrite | verbs.RemoteRead
	}
	return verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead
}

func (e *end) open(hca *verbs.Context, source rendezvous.Source) error {
	device, err := hca.QueryDevice()
	if err != nil {
		return err
	}
	if op := e.Test.opcode(); !device.Opcodes.Has(op) {
		return fmt.Errorf("%s needs %v, which the device lacks: %w", e.Test, op, errors.ErrUnsupported)
	}
	e.iwarp = device.Features&verbs.FeatureIWARP != 0
	e.CM = e.CM || e.iwarp && !e.server
	if err := e.Validate(); err != nil {
		return err
	}
	if e.pd, err = hca.AllocPD(); err != nil {
		return err
	}
	if e.needsCredits() {
		access := verbs.LocalWrite
		if !e.server {
			access |= verbs.RemoteWrite
		}
		e.credits.word, err = e.pd.Alloc(creditLen, access)
		if err != nil {
			return err
		}
	}
	if e.mr, err = e.pd.Alloc(e.slots()*e.stride(), e.access()); err != nil {
		return err
	}
	// Untouched memory is one shared page of zeros, which would flatter a copy.
	for i := 0; i < e.slots()/2 && e.Test != AtomicLat; i++ {
		fill(e.bytes(i), uint64(i))
	}
	sends, receives := e.queues(device)
	// Room for every request, since a failure completes the unsignaled ones too.
	if e.cq, err = hca.CreateCQ(verbs.CQConfig{Depth: max(pingDepth, 2*e.Depth) + receives}); err != nil {
		return err
	}
	config := verbs.QPConfig{
		SendCQ: e.cq, SendDepth: sends, RecvDepth: max(receives, 1), SendSGE: 1, RecvSGE: 1,
		Port: source.Port, GIDIndex: source.GIDIndex,
	}
	if e.QPs > 1 && e.server && e.Test.opcode() == verbs.OpSend {
		if config.SRQ, err = e.pd.CreateSRQ(verbs.SRQConfig{Depth: receives, MaxSGE: 1}); err != nil {
			return err
		}
		config.RecvDepth, config.RecvSGE = 0, 0
	}
	for range e.QPs {
		qp, err := e.pd.CreateQP(config)
		if err != nil {
			return err
		}
		e.qps = append(e.qps, qp)
	}
	e.postRecv = e.qps[0].PostRecv
	if config.SRQ != nil {
		e.postRecv = config.SRQ.PostRecv
	}
	for i := range receives {
		e.receives = append(e.receives, verbs.RecvWR{ID: uint64(i), SGL: e.local(e.inSlot(i))})
	}
	if receives > 0 {
		_, err = e.postRecv(e.receives...)
	}
	return err
}

func (e *end) connect(peers []verbs.Endpoint) error {
	options := []verbs.ConnectOption{verbs.WithRNRDelay(rnrDelay)}
	if e.MTU != 0 {
		if most := e.qps[0].Endpoint().MTU.Bytes(); e.MTU > most {
			return fmt.Errorf("MTU %d is above the port's %d", e.MTU, most)
		}
		options = append(options, verbs.WithMTU(verbs.MTUFor(e.MTU)))
	}
	for i, qp := range e.qps {
		if err := qp.Connect(peers[i], options...); err != nil {
			return err
		}
	}
	return nil
}

// close drops errors: the outcome is known by now.
func (e *end) close() {
	for _, conn := range e.conns {
		_ = conn.Close()
	}
	if e.pd != nil {
		_ = e.pd.Close()
	}
	if e.cq != nil {
		_ = e.cq.Close()
	}
}
