package rsocket

import (
	"errors"

	"github.com/verbena/verbena/verbs"
)

// headerLen is the room for slots at the start of both regions. There they share
// a page with the first data, which is all that a quiet connection touches.
const headerLen = controlDepth * slotLen

// buffers is the memory that a connection starts with, and the PD that it is in.
// A peer reaches only the PD of its own QP, so buffers serve one QP at a time, and
// the next connection gets them only after that QP is destroyed.
type buffers struct {
	pd   *verbs.PD
	size int       // of each region, after its header
	in   *verbs.MR // our slots, then the two segments that we grant first
	out  *verbs.MR // the grants that are being sent, then the send ring
}

func newBuffers(hca *verbs.Context, size int) (*buffers, error) {
	attr, err := hca.QueryDevice()
	if err != nil {
		return nil, err
	}
	access := inAccess
	if attr.Features&verbs.FeatureIWARP != 0 {
		access |= verbs.RemoteRead // see flagReadable; the peer finds only what it wrote
	}
	pd, err := hca.AllocPD()
	if err != nil {
		return nil, err
	}
	b := &buffers{pd: pd, size: size}
	b.in, err = pd.Alloc(headerLen+size, access)
	if err == nil {
		b.out, err = pd.Alloc(headerLen+size, 0)
	}
	if err != nil {
		return nil, errors.Join(err, pd.Close())
	}
	return b, nil
}

const inAccess = verbs.LocalWrite | verbs.RemoteWrite

// wipe prepares used buffers for another peer, which could announce data that it
// never wrote, and have the program echo what was there. The last peer may have
// written more than it announced, so all of the region is cleared. The send ring
// needs nothing: a request names only bytes that were just copied there.
func (b *buffers) wipe() { clear(b.in.Bytes()) }

// span is a part of a region: a segment of the receive buffer, or the send ring.
type span struct {
	mr             *verbs.MR
	offset, length int
	// grown is set if the region holds only this span, and counts against the
	// device's budget.
	grown bool
}

func (s span) bytes() []byte { return s.mr.Bytes()[s.offset:][:s.length] }

// memory is where a connection's spans come from.
type memory struct {
	*buffers
	device *device
	// fixed is set if Config.BufferSize chose the size, which then stays.
	fixed bool
}

// grow returns a span in a new region. It reports false if there is no room, and
// the connection then goes on with what it has.
func (m *memory) grow(length int, access verbs.Access) (span, bool) {
	if !m.device.reserve(length) {
		return span{}, false
	}
	mr, err := m.pd.Alloc(length, access)
	if err != nil {
		m.device.unreserve(length)
		return span{}, false
	}
	return span{mr: mr, length: length, grown: true}, true
}

// free frees a span if it came from grow.
func (m *memory) free(s span) error {
	if !s.grown {
		return nil
	}
	m.device.unreserve(s.length)
	return s.mr.Close()
}
