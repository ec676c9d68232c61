// Package device makes a device of the transport and its links: it holds the one
// lock, decides who drives progress, and fills in the driver tables.
package device

import (
	"cmp"
	cryptorand "crypto/rand"
	"hash/fnv"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/udp"
	"github.com/verbena/verbena/drivers/rxe/internal/shm"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs/driver"
)

// Config describes a device. The zero value is the default one, on loopback.
type Config struct {
	// Addr is the device's address. If it is not valid, a free one on loopback.
	Addr netip.Addr
	// Port is the UDP port; nil means 4791, and 0 any that is free.
	Port *uint16
	// MTU is the port's, if it is to be less than the interface allows.
	MTU driver.MTU
	// ReceiveBuffer is the socket's, in bytes as the kernel counts them.
	ReceiveBuffer int
	// UDPOnly keeps traffic to devices on this host out of shared memory.
	UDPOnly bool
	// Capture names a file to write the traffic to.
	Capture string
	Faults  faults.Network
}

const defaultReceiveBuffer = 8 << 20

// Device is the userspace RoCE v2 device.
type Device struct {
	place   place
	local   *shm.Paths // set once; its state is guarded by mu
	started time.Time
	gone    chan struct{} // closed when err is set

	neighbours    atomic.Pointer[[]*Device] // replaced under mu, and never changed
	nextNeighbour atomic.Uint32

	// mu guards all that follows, and the engine and links with their objects.
	mu      sync.Mutex
	err     error // why the device no longer works
	engine  *roce.Engine
	network *udp.Link
	groups  map[driver.GID]*udp.Link
	capture *capture
	peers   map[netip.AddrPort]*peer
	impair  impairment
	pace    pace
	mads    management
	domains []*domain
	counts  [objectKinds]int
	stopped []<-chan struct{} // of goroutines that Close waits for
	onClose []func()
	onGone  func()
}

// Open returns a working device.
func Open(config Config) (*Device, error) {
	d := &Device{started: time.Now(), gone: make(chan struct{}), groups: map[driver.GID]*udp.Link{}, peers: map[netip.AddrPort]*peer{}}
	d.mu.Lock()
	defer d.mu.Unlock()
	socket := udp.Config{ReceiveBuffer: cmp.Or(config.ReceiveBuffer, defaultReceiveBuffer), Ready: d.networkReady}
	if config.Capture != "" {
		d.capture = new(capture)
		socket.Tap = d.capture.write
	}
	var err error
	if d.network, d.place, err = bind(&config, socket); err != nil {
		return nil, err
	}
	if err := d.capture.create(config.Capture); err != nil {
		<-d.network.Close() // it was never armed, so no call of Ready waits for the lock
		return nil, err
	}
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // never fails
	d.engine = roce.New(roce.Config{
		Network: d.network, MTU: d.place.mtu, Clock: d.now, Random: rand.New(rand.NewChaCha8(seed)), Management: d.receiveMAD,
		// A peer's buffer cannot be known, so it is taken to be like ours.
		Budget: min(d.network.ReceiveBuffer()/4*3, maxBudget),
	})
	d.listNeighbours()
	d.impair.set(config.Faults)
	d.pace.alarmAt = roce.Never
	if !config.UDPOnly && config.Capture == "" {
		d.listenLocally()
	}
	d.watch()
	inProcess.Store(d.Addr(), d)
	return d, nil
}

// maxBudget keeps what is in flight within the processor's caches.
const maxBudget = 1536 << 10

func (d *Device) now() time.Duration { return time.Since(d.started) }

// Addr returns the address and UDP port of the device.
func (d *Device) Addr() netip.AddrPort { return d.place.addr }

// MTU returns that of the port.
func (d *Device) MTU() driver.MTU { return d.place.mtu }

// GUID returns the GUID of the node and of its port, which follows from Addr.
func (d *Device) GUID() driver.GUID {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(d.Addr().String()))   // never fails
	return driver.GUID(0x02<<56 | hash.Sum64()>>8) // locally administered
}

// Gone returns a channel that closes when the device is closed or removed.
func (d *Device) Gone() <-chan struct{} { return d.gone }

// Err returns iface.ErrClosed or iface.ErrRemoved once Gone is closed, and nil before.
func (d *Device) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

// OnClose adds a function for Close to call while the device still works, unless
// it was removed. The last one added is called first.
func (d *Device) OnClose(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.onClose = append(d.onClose, f)
}

// OnRemove sets the function that is called when the device is removed.
func (d *Device) OnRemove(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.onGone = f
}

// Close frees the device, and waits for its goroutines.
func (d *Device) Close() {
	d.mu.Lock()
	hooks := d.onClose
	d.onClose = nil
	d.mu.Unlock()
	for i := len(hooks) - 1; i >= 0; i-- {
		hooks[i]()
	}

	d.mu.Lock()
	if d.err == nil {
		d.engine.SendDeferred()
		d.engine.SendLate()
		d.flush()
		d.stop(iface.ErrClosed)
	}
	stopped := d.stopped
	d.mu.Unlock()
	for _, done := range stopped {
		<-done
	}
}

func (d *Device) remove() {
	d.mu.Lock()
	notify := d.onGone
	if d.err == nil {
		d.stop(iface.ErrRemoved)
	}
	d.mu.Unlock()
	if notify != nil {
		notify()
	}
}

// stop ends all I/O. Objects can still be destroyed, and what they add to a link
// then goes nowhere.
func (d *Device) stop(reason error) {
	d.err = reason
	close(d.gone)
	inProcess.CompareAndDelete(d.Addr(), d)
	if d.pace.alarm != nil {
		d.pace.alarm.Stop()
	}
	d.stopped = append(d.stopped, d.network.Close(), d.local.Close())
	for gid, group := range d.groups {
		d.stopped = append(d.stopped, group.Close())
		delete(d.groups, gid)
	}
	d.capture.close()
}

// do runs a control call under the lock, and sends what it caused.
func (d *Device) do(call func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return d.err
	}
	err := call()
	d.engine.Run()
	d.flush()
	d.setAlarm()
	return err
}

// get is do for a call that returns a value.
func get[T any](d *Device, call func() (T, error)) (value T, err error) {
	err = d.do(func() (err error) {
		value, err = call()
		return err
	})
	return value, err
}
