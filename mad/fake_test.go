package mad_test

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

var be = binary.BigEndian

// fakePort is a device at whose far end the test sits. It works on the bytes of
// the wire, so that package mad is not checked against its own encoding.
type fakePort struct {
	*iface.Set
	t         *testing.T
	mux       *madmux.Mux
	ports     []mad.PortAttr
	sent      chan driver.Packet
	destroyed atomic.Bool
	// wire, if set before any traffic, gets the packets in place of sent.
	wire func(p *driver.Packet) error
}

// scenario runs a test on a fake port and a fake clock, which moves only when
// all are waiting. So timeouts are exact, and take no time.
func scenario(t *testing.T, test func(t *testing.T, f *fakePort)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFakePort(t)) })
}

func newFakePort(t *testing.T) *fakePort {
	f := &fakePort{t: t, sent: make(chan driver.Packet, 10000), ports: []mad.PortAttr{{Number: 1, GUID: 0xa1, LID: 7, State: mad.PortActive}}}
	f.mux = madmux.New(madmux.Link{
		Ports: func() ([]mad.PortAttr, error) { return f.ports, nil },
		Transmit: func(_ uint8, p *driver.Packet) error {
			if f.wire != nil {
				return f.wire(p)
			}
			f.sent <- *p
			return nil
		},
	})
	f.Set = iface.NewSet(func() { f.destroyed.Store(true) }, f.mux.Offer())
	return f
}

func (f *fakePort) open(options mad.Options) *mad.Port {
	port, err := mad.Open(f, 0, options)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, port.Close()) })
	return port
}

func (f *fakePort) bind(class mad.Class, options mad.Options, more ...mad.BindOption) *mad.Agent {
	agent, err := f.open(options).Bind(class, 1, more...)
	require.NoError(f.t, err)
	return agent
}

// drain returns what has been sent, once all have come to rest.
func (f *fakePort) drain() []driver.Packet {
	synctest.Wait()
	var packets []driver.Packet
	for len(f.sent) > 0 {
		packets = append(packets, <-f.sent)
	}
	return packets
}

// one returns the only packet that has been sent.
func (f *fakePort) one() driver.Packet {
	f.t.Helper()
	packets := f.drain()
	require.Len(f.t, packets, 1)
	return packets[0]
}

func (f *fakePort) deliver(p driver.Packet) { f.mux.Deliver(1, &p) }

// answer answers a request of subnet or performance management.
func (f *fakePort) answer(request driver.Packet, status uint16, data ...byte) {
	p := madmux.Answer(&request, status)
	copy(p.Data[64:], data)
	f.deliver(p)
}

// request delivers another port's request.
func (f *fakePort) request(class, method uint8, attr uint16, tid uint64) {
	p := driver.Packet{Addr: mad.Address{LID: 9, QPN: 1}, Data: [256]byte{1, class, 1, method}}
	p.SetTID(tid)
	be.PutUint16(p.Data[16:], attr)
	f.deliver(p)
}

func get(modifier uint32) *mad.MAD {
	return &mad.MAD{Peer: mad.ToLID(9), Method: mad.MethodGet, Attr: 0x11, Modifier: modifier}
}

func gets(n int) []*mad.MAD {
	requests := make([]*mad.MAD, n)
	for i := range requests {
		requests[i] = get(uint32(i))
	}
	return requests
}

func modifier(p driver.Packet) uint32 { return be.Uint32(p.Data[20:]) }

// begin starts a batch, and returns the way to wait for it.
func begin(ctx context.Context, agent *mad.Agent, requests ...*mad.MAD) func() ([]mad.Result, error) {
	var results []mad.Result
	done := make(chan error, 1)
	go func() {
		var err error
		results, err = agent.Batch(ctx, requests)
		done <- err
	}()
	return func() ([]mad.Result, error) {
		err := <-done
		return results, err
	}
}
