package verbs

import (
	"errors"
	"fmt"
	"sync"

	"github.com/verbena/verbena/internal/names"
	"github.com/verbena/verbena/verbs/driver"
)

// SendWR is a request for a send queue.
type SendWR struct {
	_     struct{}
	ID    uint64 // comes back in the completion
	Op    Opcode
	Flags SendFlags
	// Imm is the immediate data of OpSendImm and OpWriteImm.
	Imm uint32

	// SGL is the local memory: the payload, or where the result of a read or an
	// atomic goes. The post copies the list.
	SGL []SGE
	// Inline is a short payload, in place of SGL. The post copies it, so it
	// needs no region and can be reused at once.
	Inline []byte

	// Remote is the peer's memory, for writes, reads and atomics.
	Remote RemoteBuffer
	// Compare is what OpCompareSwap expects. Operand is what it stores, or what
	// OpFetchAdd adds. Either puts the old value in SGL: one SGE of 8 bytes.
	// OpAtomicWrite stores Operand, and has no SGL.
	Compare, Operand uint64
	// Invalidate is the key that OpSendInv invalidates at the peer, and
	// OpLocalInv here.
	Invalidate uint32
	// RemoteSRQ is the number of the peer's SRQ, on transports that name one.
	RemoteSRQ uint32

	// The destination of a UD send.
	AH              *AH
	RemoteQPN, QKey uint32

	// Bind is what OpBindMW binds.
	Bind *Bind
}

// SendFlags modify a SendWR.
type SendFlags uint16

// The flags.
const (
	// Fence starts the request only after earlier reads and atomics have ended.
	Fence = SendFlags(driver.FlagFence)
	// Unsignaled gives the request no completion unless it fails. Its slot and
	// buffers are free once a later request's completion has been polled.
	Unsignaled = SendFlags(driver.FlagSignaled)
	// Solicited wakes a receiver that waits for solicited completions only.
	Solicited = SendFlags(driver.FlagSolicited)
	// Unchecked leaves these mistakes to the device, as libibverbs does: a Remote
	// that is unset or too short, and a bind outside its region, which some drivers
	// refuse all the same. With FeatureChecksRequests also an opcode that the transport
	// lacks, and the length of an atomic's SGE. The request then fails in its completion.
	Unchecked SendFlags = 1 << 15
)

var sendFlagNames = map[SendFlags]string{Fence: "Fence", Unsignaled: "Unsignaled", Solicited: "Solicited", Unchecked: "Unchecked"}

func (f SendFlags) String() string { return names.Mask(f, sendFlagNames) }

// sendQueue is the posting end of a send queue. Whatever passes through the
// driver's function escapes, so requests are copied field by field into scratch
// space, and the caller's stay on its stack.
type sendQueue struct {
	mu        sync.Mutex
	refuse    error // why nothing can be posted now
	hca       *Context
	post      func([]driver.SendWR) (int, error)
	cap       QPCap
	transport driver.Transport
	opcodes   driver.OpcodeSet
	flags     SendFlags
	used      bool // a request has been posted since the last reset

	wrs    []driver.SendWR
	sges   []SGE
	inline []byte
	binds  []pendingBind // nil until the first bind
	pinned bool          // the batch holds an AH or a window
}

func (q *sendQueue) reserve(n int) {
	q.wrs = make([]driver.SendWR, n)
	q.sges = make([]SGE, n*q.cap.SendSGE)
	q.inline = make([]byte, n*q.cap.Inline)
	q.binds = nil
}

// PostSend posts requests in order, with one doorbell. It returns how many were
// accepted; an error is about the next, wrs[n]. It never blocks: a full queue is
// [ErrQueueFull].
func (qp *QP) PostSend(wrs ...SendWR) (n int, err error) {
	q := &qp.send
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refuse != nil {
		return 0, failed("PostSend", q.refuse)
	}
	for done := 0; done < len(wrs); {
		batch := wrs[done:min(len(wrs), done+q.cap.SendDepth+1)]
		if len(batch) > len(q.wrs) {
			q.reserve(max(len(batch), min(2*len(q.wrs), q.cap.SendDepth)))
		}
		n, err := q.postBatch(batch)
		done += n
		if err != nil {
			return done, postFailed("PostSend", done, err)
		}
	}
	return len(wrs), nil
}

func (q *sendQueue) postBatch(wrs []SendWR) (accepted int, err error) {
	ready := 0
	for ready < len(wrs) {
		if err = q.translate(ready, &wrs[ready]); err != nil {
			break
		}
		ready++
	}
	accepted = ready
	if ready > 0 {
		if n, postErr := q.post(q.wrs[:ready]); postErr != nil {
			accepted, err = n, postErr
		}
	}
	q.used = q.used || accepted > 0
	if q.pinned {
		q.unpin(wrs[:ready], accepted)
	}
	return accepted, err
}

// unpin lets go of the objects that a batch names, of which so many were accepted.
func (q *sendQueue) unpin(wrs []SendWR, accepted int) {
	q.pinned = false
	// Last first, so that a window gets back the key that it had before them all.
	for i := len(wrs) - 1; i >= accepted; i-- {
		if wrs[i].Op == OpBindMW {
			wrs[i].Bind.undo(&q.binds[i])
		}
	}
	for i := range wrs {
		if wrs[i].Op == OpBindMW {
			wrs[i].Bind.unpin(&q.binds[i], i < accepted)
		} else if q.transport.Like == UD && q.opcodes.Has(wrs[i].Op) {
			wrs[i].AH.obj.unpin()
		}
	}
}

// translate checks a request and copies it into slot i of the scratch space.
func (q *sendQueue) translate(i int, wr *SendWR) error {
	if !q.opcodes.Has(wr.Op) && (!q.deviceChecks(wr) || !q.hca.attr.Opcodes.Has(wr.Op)) {
		return q.refuseOpcode(wr.Op)
	}
	if unknown := wr.Flags &^ q.flags; unknown != 0 {
		return fmt.Errorf("flag %v: %w", unknown, errors.ErrUnsupported)
	}
	out := &q.wrs[i]
	out.ID, out.Op = wr.ID, wr.Op
	out.Flags = driver.SendFlags(wr.Flags&^Unchecked) ^ driver.FlagSignaled
	out.Imm, out.RemoteSRQ = wr.Imm, wr.RemoteSRQ
	total, err := q.translatePayload(i, wr)
	if err != nil {
		return err
	}
	switch traits := wr.Op.Traits(); {
	case traits.Has(driver.TraitAtomic):
		return q.translateAtomic(out, wr, total)
	case traits.Has(driver.TraitRemote):
		return translateRemote(out, wr, total)
	case traits.Has(driver.TraitInvalidate):
		out.Imm = wr.Invalidate
	case wr.Op == OpBindMW:
		return q.translateBind(i, wr)
	case q.transport.Like == UD:
		return q.translateDestination(out, wr)
	}
	return nil
}

// deviceChecks reports whether wr may reach the driver with the mistakes that
// FeatureChecksRequests names.
func (q *sendQueue) deviceChecks(wr *SendWR) bool {
	return wr.Flags&Unchecked != 0 && q.hca.attr.Features&FeatureChecksRequests != 0
}

func (q *sendQueue) refuseOpcode(op Opcode) error {
	switch {
	case op.Traits() == 0:
	case !q.hca.known.Opcodes.Has(op):
		return fmt.Errorf("opcode %v is newer than the driver, which has verbs %v: %w", op, q.hca.Version(), errors.ErrUnsupported)
	case !q.transport.Opcodes().Has(op):
		return fmt.Errorf("%w: Op is %v, and %s has only %v", ErrInvalid, op, q.transport.Name, q.opcodes)
	}
	return fmt.Errorf("the device has no opcode %v: %w", op, errors.ErrUnsupported)
}

func (q *sendQueue) translatePayload(i int, wr *SendWR) (total uint64, err error) {
	out := &q.wrs[i]
	if len(wr.Inline) == 0 {
		sges := q.sges[i*q.cap.SendSGE:]
		if total, err = copySGL(sges, wr.SGL, q.cap.SendSGE); err == nil {
			out.SGL, out.Inline = sges[:len(wr.SGL)], nil
		}
		return total, err
	}
	switch {
	case len(wr.SGL) > 0:
		return 0, fmt.Errorf("%w: both SGL and Inline are set", ErrInvalid)
	case !wr.Op.Traits().Has(driver.TraitPayload):
		return 0, fmt.Errorf("%w: %v cannot have Inline data", ErrInvalid, wr.Op)
	case len(wr.Inline) > q.cap.Inline:
		return 0, fmt.Errorf("%w: it has %d bytes, and the QP was created for %d; raise QPConfig.Inline or use SGL",
			ErrInlineTooLong, len(wr.Inline), q.cap.Inline)
	}
	data := q.inline[i*q.cap.Inline:][:len(wr.Inline)]
	copy(data, wr.Inline)
	out.SGL, out.Inline = nil, data
	out.Flags |= driver.FlagInline
	return uint64(len(data)), nil
}

func (q *sendQueue) translateAtomic(out *driver.SendWR, wr *SendWR, total uint64) error {
	const size = 8
	fits := total == size || q.deviceChecks(wr)
	switch fetches := wr.Op.Traits().Has(driver.TraitFetch); {
	case fetches && (len(wr.SGL) != 1 || !fits):
		return fmt.Errorf("%w: %v needs one SGE of 8 bytes for the old value", ErrInvalid, wr.Op)
	case !fetches && len(wr.SGL) != 0:
		return fmt.Errorf("%w: %v stores Operand, and takes no SGL", ErrInvalid, wr.Op)
	}
	out.Compare, out.Operand = wr.Compare, wr.Operand
	return translateRemote(out, wr, size)
}

func (q *sendQueue) translateBind(i int, wr *SendWR) error {
	if q.binds == nil {
		q.binds = make([]pendingBind, len(q.wrs))
	}
	q.wrs[i].Bind = &q.binds[i].Bind
	if err := wr.Bind.pin(q.hca, &q.binds[i], wr.Flags&Unchecked == 0); err != nil {
		return err
	}
	q.pinned = true
	return nil
}

func translateRemote(out *driver.SendWR, wr *SendWR, total uint64) error {
	switch r := &wr.Remote; {
	case wr.Flags&Unchecked != 0:
	case total > 0 && r.Addr == 0 && r.RKey == 0:
		return fmt.Errorf("%w: Op is %v, and Remote is unset or was sliced out of range", ErrInvalid, wr.Op)
	case r.Length != 0 && total > r.Length:
		return fmt.Errorf("%w: the request has %d bytes, and Remote only %d", ErrInvalid, total, r.Length)
	}
	out.RemoteAddr, out.RKey = wr.Remote.Addr, wr.Remote.RKey
	return nil
}

func (q *sendQueue) translateDestination(out *driver.SendWR, wr *SendWR) error {
	switch {
	case wr.AH == nil:
		return fmt.Errorf("%w: a UD send needs AH", ErrInvalid)
	case wr.AH.obj.hca != q.hca:
		return fmt.Errorf("%w: AH belongs to another Context", ErrInvalid)
	case wr.RemoteQPN > MulticastQPN:
		return fmt.Errorf("%w: RemoteQPN %#x has more than 24 bits", ErrInvalid, wr.RemoteQPN)
	case !wr.AH.obj.pin():
		return fmt.Errorf("AH: %w", ErrClosed)
	}
	q.pinned = true
	out.AH, out.RemoteQPN, out.QKey = wr.AH.handle(), wr.RemoteQPN, wr.QKey
	return nil
}
