package ibsim

import (
	"sync"

	"github.com/verbena/verbena/mad/driver"
)

// The RMPP header of subnet administration.
const (
	classSubnetAdmin = 0x03

	offsetRMPPVersion = 24
	offsetRMPPType    = 25
	offsetRMPPFlags   = 26
	offsetRMPPStatus  = 27
	offsetRMPPSegment = 28
	offsetRMPPLength  = 32
	offsetRMPPPayload = 36
	adminHeaderSize   = 56

	rmppData   = 1
	rmppActive = 1
	rmppFirst  = 2
	rmppLast   = 4
)

// tableAdapter stands in for the kernel that a subnet manager expects. OpenSM
// marks a table for RMPP and leaves the segments to the kernel; the simulator
// passes on its first 256 bytes as they are. The adapter makes that a proper
// transfer of one segment, and keeps the ACK from OpenSM, which would take it
// for a new query.
type tableAdapter struct {
	mu sync.Mutex
	// recent holds the transaction IDs of the latest tables. It is a ring larger
	// than any window, since a table that came late is never acknowledged.
	recent [4096]uint32
	count  int
}

func (t *tableAdapter) adapt(p *driver.Packet, length uint64) {
	b := &p.Data
	if p.Class() != classSubnetAdmin || !p.IsResponse() || b[offsetRMPPFlags]&7 != rmppActive || be.Uint32(b[offsetRMPPSegment:]) != 0 {
		return
	}
	b[offsetRMPPVersion], b[offsetRMPPType], b[offsetRMPPStatus] = 1, rmppData, 0
	b[offsetRMPPFlags] |= rmppFirst | rmppLast
	be.PutUint32(b[offsetRMPPSegment:], 1)
	be.PutUint32(b[offsetRMPPLength:], uint32(min(max(length, adminHeaderSize), driver.Size)-offsetRMPPPayload))

	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent[t.count%len(t.recent)] = uint32(p.TID())
	t.count++
}

// swallows reports whether p is the RMPP reply to a table that was adapted.
func (t *tableAdapter) swallows(p *driver.Packet) bool {
	if p.Class() != classSubnetAdmin || p.IsResponse() || p.Data[offsetRMPPFlags]&rmppActive == 0 {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tid := range t.recent[:min(t.count, len(t.recent))] {
		if tid == uint32(p.TID()) {
			return true
		}
	}
	return false
}
