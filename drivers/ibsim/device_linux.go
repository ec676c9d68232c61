package ibsim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	"github.com/verbena/verbena/mad/driver"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// The layout of a data packet, whose numbers are big-endian.
const (
	offsetDLID     = 0
	offsetSLID     = 4
	offsetDestQP   = 8
	offsetSourceQP = 12
	offsetStatus   = 16 // an errno, if the request is handed back
	offsetLength   = 24
	offsetDatagram = 32
	dataPacketSize = offsetDatagram + driver.Size
)

const (
	classSubnet      = 0x01
	classPerformance = 0x04
	nodeTypeSwitch   = 2
	defaultGIDUpper  = 0xfe80 << 48
)

var be = binary.BigEndian

// device is a port of a simulated node.
type device struct {
	sim, node string
	port      uint8
	client    *client
	mux       *madmux.Mux
	set       *iface.Set
	readers   sync.WaitGroup
	tables    tableAdapter

	mu     sync.Mutex
	server *client // a second slot, taken when an agent first serves
}

func (d *device) destroy() {
	d.client.close()
	if d.server != nil {
		d.server.close()
	}
	d.readers.Wait()
}

// fail turns an error of a socket into the removal of the device, unless the
// simulator is merely slow.
func (d *device) fail(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	d.set.Remove()
	d.mux.Fail(iface.ErrRemoved)
	return iface.ErrRemoved
}

func (d *device) ports() ([]driver.PortAttr, error) {
	node, err := d.client.call(controlNodeInfo, nil)
	if err != nil {
		return nil, d.fail(err)
	}
	port, err := d.client.call(controlPortInfo, []byte{0})
	if err != nil {
		return nil, d.fail(err)
	}
	// A client sits at port 0 of a switch, and at port 1 of any other node. The
	// simulator counts port GUIDs up from the node's.
	attr := driver.PortAttr{
		Number: 1, LinkLayer: verbs.LinkInfiniBand, State: verbs.PortState(port[32] & 0xf),
		LID: be.Uint16(port[16:]), SMLID: be.Uint16(port[18:]), LMC: port[34] & 7, SMServiceLevel: port[36] & 0xf,
	}
	if node[2] == nodeTypeSwitch {
		attr.Number = 0
	}
	attr.GUID = verbs.GUID(be.Uint64(node[12:]) + uint64(attr.Number))
	prefix := be.Uint64(port[8:])
	if prefix == 0 {
		prefix = defaultGIDUpper
	}
	be.PutUint64(attr.GID[:], prefix)
	be.PutUint64(attr.GID[8:], uint64(attr.GUID))
	return []driver.PortAttr{attr}, nil
}

func (d *device) admit(b driver.BindConfig) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if b.Methods == (driver.MethodSet{}) || d.server != nil {
		return nil
	}
	server, err := connect(context.Background(), d.sim, d.node, true)
	if errors.Is(err, errRefused) {
		return fmt.Errorf("%w: a subnet manager or another agent takes this node's requests, or the simulator has %d clients; attach at another node",
			driver.ErrBusy, maxClients)
	} else if err != nil {
		return d.fail(err)
	}
	d.server = server
	d.readers.Go(func() { d.read(server) })
	return nil
}

func (d *device) transmit(_ uint8, p *driver.Packet) error {
	if p.Addr.LID == 0 {
		return fmt.Errorf("%w: the simulator routes only by LID, and the address has none", driver.ErrInvalid)
	}
	if d.tables.swallows(p) {
		return nil
	}
	var b [dataPacketSize]byte
	be.PutUint16(b[offsetDLID:], p.Addr.LID)
	if p.Addr.LID == driver.PermissiveLID {
		be.PutUint16(b[offsetSLID:], driver.PermissiveLID) // else the simulator fills in ours
	}
	be.PutUint32(b[offsetDestQP:], p.Addr.QPN)
	if p.Class() != classSubnet {
		be.PutUint32(b[offsetSourceQP:], 1)
	}
	be.PutUint64(b[offsetLength:], driver.Size)
	copy(b[offsetDatagram:], p.Data[:])

	err := d.client.data.SetWriteDeadline(time.Now().Add(patience))
	if err == nil {
		_, err = d.client.data.Write(b[:])
	}
	if err != nil {
		return d.fail(err)
	}
	return nil
}

// read delivers what comes to a slot until it is closed. It never pauses,
// because the simulator spins while a client's socket is full.
func (d *device) read(c *client) {
	var b [dataPacketSize + 1]byte
	var p driver.Packet
	for {
		n, err := c.data.Read(b[:])
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			_ = d.fail(err)
			return
		case n != dataPacketSize:
			continue
		}
		p = driver.Packet{
			Addr: driver.Address{LID: be.Uint16(b[offsetSLID:]), QPN: be.Uint32(b[offsetSourceQP:])},
			Lost: be.Uint32(b[offsetStatus:]) != 0,
			Data: [driver.Size]byte(b[offsetDatagram:]),
		}
		// What the simulator answers itself, it hands back as a response when it
		// loses it on the way home. Any other is our own answer to a client.
		if p.Lost && p.IsResponse() && p.Class() != classSubnet && p.Class() != classPerformance {
			continue
		}
		d.tables.adapt(&p, be.Uint64(b[offsetLength:]))
		d.mux.Deliver(d.port, &p)
	}
}
