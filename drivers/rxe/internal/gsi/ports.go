package gsi

import (
	"fmt"
	"net"
	"slices"
)

// Servers tell their clients apart by address and port, and all processes of a host
// dial from the same addresses. So a device reserves its dialers' ports in blocks, each
// of which is a name in the host's directory.
const (
	blockPorts = 32
	blocks     = (lastFreePort - firstFreePort + 1) / blockPorts
	// blockAttempts names are tried. On a host that has used up its ports, they repeat.
	blockAttempts = 16
)

// dialPorts is the blocks of one device.
type dialPorts struct{ blocks []*portBlock }

type portBlock struct {
	name  net.Listener
	first uint16
	free  []uint16 // the longest unused first
}

// take returns a free port, or 0.
func (d *dialPorts) take() uint16 {
	i := slices.IndexFunc(d.blocks, func(b *portBlock) bool { return len(b.free) > 0 })
	if i < 0 {
		i = len(d.blocks)
		if !d.reserve() {
			return 0
		}
	}
	b := d.blocks[i]
	port := b.free[0]
	b.free = b.free[1:]
	return port
}

func (d *dialPorts) reserve() bool {
	for range blockAttempts {
		first := uint16(firstFreePort + random()%blocks*blockPorts)
		name, err := listenNotice(noticeSocket(fmt.Sprintf("verbena-cm-ports-%d", first)))
		if err != nil {
			continue
		}
		b := &portBlock{name: name, first: first}
		for i := range uint16(blockPorts) {
			b.free = append(b.free, first+i)
		}
		d.blocks = append(d.blocks, b)
		return true
	}
	return false
}

// put undoes take. The last block stays, for the next dialer.
func (d *dialPorts) put(port uint16) {
	i := slices.IndexFunc(d.blocks, func(b *portBlock) bool { return port-b.first < blockPorts })
	if i < 0 {
		return
	}
	b := d.blocks[i]
	b.free = append(b.free, port)
	if len(b.free) == blockPorts && len(d.blocks) > 1 {
		_ = b.name.Close() // it accepts nobody
		d.blocks = slices.Delete(d.blocks, i, i+1)
	}
}

func (d *dialPorts) release(id *ID) {
	d.put(id.reserved)
	id.reserved = 0
}

func (d *dialPorts) close() {
	for _, b := range d.blocks {
		_ = b.name.Close() // it accepts nobody
	}
	d.blocks = nil
}
