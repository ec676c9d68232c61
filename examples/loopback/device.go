package loopback

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/verbena/verbena/verbs/driver"
)

const (
	maxObjects = 256 // of each kind
	maxDepth   = 1024
	maxSGE     = 8
	maxInline  = 128
	maxReads   = 16
	maxMessage = 1 << 30
	maxRegion  = 1 << 32
)

var gid = driver.GIDFromAddr(netip.IPv6Loopback())

// device has one lock for everything, which real hardware would not stand for.
type device struct {
	mu       sync.Mutex
	pds, cqs int
	regions  map[uint32]*region
	qps      map[uint32]*queuePair
	lastID   uint32
	retry    *time.Timer // runs while a request waits for its peer
}

func newDevice() *device {
	d := &device{regions: map[uint32]*region{}, qps: map[uint32]*queuePair{}, lastID: 16}
	d.retry = time.AfterFunc(0, d.retryAll)
	return d
}

func (d *device) shutDown() { d.retry.Stop() }

// newID returns a QP number or a key. Those of real devices are hard to guess.
func (d *device) newID() uint32 {
	for {
		if d.lastID = d.lastID%(1<<23) + 1; d.lastID > 1 && d.qps[d.lastID] == nil && d.regions[d.lastID<<8] == nil {
			return d.lastID
		}
	}
}

func queryDevice(driver.Handle) (driver.DeviceAttr, error) {
	return driver.DeviceAttr{
		Firmware: "1.0", NodeGUID: 0x0200000000000001, Ports: 1, MaxPKeys: 1, CompletionVectors: 1,
		Caps:     driver.DeviceRNRNAK,
		Features: driver.FeatureRC | driver.FeatureRegister,
		Opcodes:  driver.Opcodes(driver.OpSend, driver.OpSendImm, driver.OpWrite, driver.OpWriteImm, driver.OpRead),

		MaxPD: maxObjects, MaxMR: maxObjects, MaxMRSize: maxRegion, PageSizes: uint64(os.Getpagesize()),
		MaxCQ: maxObjects, MaxCQDepth: 4 * maxDepth,
		MaxQP: maxObjects, MaxQPDepth: maxDepth, MaxSGE: maxSGE, MaxReadSGE: maxSGE, MaxInline: maxInline,
		MaxInitiatorDepth: maxReads, MaxResponderResources: maxReads, TotalResponderResources: maxReads * maxObjects,
	}, nil
}

func queryPort(_ driver.Handle, port uint8) (driver.PortAttr, error) {
	return driver.PortAttr{
		State: driver.PortActive, PhysicalState: driver.PhysicalLinkUp, LinkLayer: driver.LinkEthernet,
		MaxMTU: driver.MTU4096, ActiveMTU: driver.MTU4096, Width: driver.Width1X, Speed: driver.SpeedSDR,
		MaxMessage: maxMessage, GIDTableLen: 1, PKeyTableLen: 1, GRHRequired: true,
	}, checkRange("port", int(port), 1, 1)
}

func queryGIDs(_ driver.Handle, port uint8) ([]driver.GIDEntry, error) {
	return []driver.GIDEntry{{GID: gid, Type: driver.GIDRoCEv2}}, checkRange("port", int(port), 1, 1)
}

func queryPKey(_ driver.Handle, port uint8, index int) (uint16, error) {
	if err := checkRange("port", int(port), 1, 1); err != nil {
		return 0, err
	}
	return 0xffff, checkRange("P_Key index", index, 0, 0)
}

func checkRange(what string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("%w: %s is %d, and must be from %d to %d", driver.ErrInvalid, what, n, least, most)
	}
	return nil
}

func checkRoom(what string, count int) error {
	if count >= maxObjects {
		return fmt.Errorf("%w: the device has %d %s already", driver.ErrLimit, count, what)
	}
	return nil
}

// hca is a context.
type hca struct{ events chan driver.Event }

func (d *device) openContext() (driver.Handle, error) {
	return &hca{make(chan driver.Event, 4*maxObjects)}, nil
}

func (d *device) closeContext(driver.Handle) error { return nil }

func (d *device) nextEvent(ctx context.Context, h driver.Handle) (driver.Event, error) {
	select {
	case event := <-h.(*hca).events:
		return event, nil
	case <-ctx.Done():
		return driver.Event{}, ctx.Err()
	}
}

func (h *hca) raise(kind driver.EventType, cookie uint64) {
	select {
	case h.events <- driver.Event{Type: kind, Cookie: cookie}:
	default: // nobody reads them
	}
}
