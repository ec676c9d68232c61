package madcases

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

// vendorClass is the class that the cases talk in. With an OUI of their own it
// concerns no other agent of the port.
const vendorClass = 0x30

// rig is one port of a device, which sends to itself.
type rig struct {
	*suite.T
	table *driver.Table
	ports []driver.PortAttr
	port  driver.PortAttr
	oui   uint32
}

func newRig(t *suite.T, device iface.Provider) *rig {
	ref, err := iface.Query(device, driver.Def, iface.V(1, 0))
	t.Must(err, "querying mad")
	t.Cleanup(ref.Release)
	// The OUI is a locally administered one. It is not from the case's seed, so
	// that two runs can share a port.
	r := &rig{T: t, table: ref.Table, oui: 0x020000 | rand.Uint32N(1<<15)<<1} //nolint:gosec // not a secret
	r.ports, err = r.table.QueryPorts()
	t.Must(err, "QueryPorts")
	t.That(len(r.ports) > 0, "the number of ports", "at least 1", 0)
	want := t.Env().Address.Port
	r.port = r.ports[max(0, slices.IndexFunc(r.ports, func(p driver.PortAttr) bool {
		return p.Number == want && want != 0 || p.State == mad.PortActive && want == 0
	}))]
	return r
}

// self returns the port's own address.
func (r *rig) self() mad.Target {
	target := mad.ToPort(r.port)
	if r.port.State != mad.PortActive || target.LID == 0 && target.GID.IsZero() {
		r.Skipf("port %d is not active, or has no address", r.port.Number)
	}
	return target
}

// bound ends the case unless a first binding has succeeded. Some refusals say
// nothing against the driver.
func (r *rig) bound(err error) {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, driver.ErrBusy) {
		r.Skipf("the port is not ours to use: %v", err)
	}
	r.Must(err, "Bind")
}

func (r *rig) binding(methods ...mad.Method) driver.BindConfig {
	b := driver.BindConfig{Port: r.port.Number, Class: vendorClass, Version: 1, OUI: r.oui}
	for _, method := range methods {
		b.Methods.Add(uint8(method))
	}
	return b
}

// end is a binding.
type end struct {
	*rig
	handle driver.Handle
	unbind func() error
}

// first makes the first binding of a case.
func (r *rig) first(b driver.BindConfig) *end {
	handle, err := r.table.Bind(b)
	r.bound(err)
	return r.adopt(handle)
}

func (r *rig) bind(b driver.BindConfig) *end {
	handle, err := r.table.Bind(b)
	r.Must(err, "Bind")
	return r.adopt(handle)
}

func (r *rig) adopt(handle driver.Handle) *end {
	e := &end{r, handle, sync.OnceValue(func() error { return r.table.Unbind(handle) })}
	r.Cleanup(func() { r.Must(e.unbind(), "Unbind") })
	return e
}

// request returns a request to the port itself, full of random bytes.
func (r *rig) request(b driver.BindConfig, method mad.Method, tid uint32) driver.Packet {
	m := mad.MAD{
		Class: mad.Class(b.Class), Version: b.Version, OUI: b.OUI, Method: method, TID: uint64(tid),
		Attr: 0xff00, Modifier: r.Rand().Uint32(), Data: r.random(216),
	}
	wire, err := m.MarshalBinary()
	r.Must(err, "encoding a request")
	p := driver.Packet{Addr: r.self().Address, Timeout: r.Patience(), Data: [driver.Size]byte(wire)}
	p.Addr.QPN, p.Addr.QKey = 1, driver.QKey
	return p
}

func (r *rig) random(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Rand().Uint32())
	}
	return b
}

// answer returns the answer to a request that was received, with other data.
func (r *rig) answer(request driver.Packet) driver.Packet {
	p := driver.Packet{Addr: request.Addr, Data: request.Data}
	p.Addr.QKey, p.Data[3] = driver.QKey, byte(mad.MethodGetResp)
	copy(p.Data[40:], r.random(216))
	return p
}

func (e *end) send(packets ...driver.Packet) {
	before := slices.Clone(packets)
	n, err := e.table.Send(e.handle, packets)
	e.Must(err, "Send")
	suite.Equal(e.T, "the packets that Send accepted", len(packets), n)
	e.That(slices.Equal(before, packets), "the packets after Send", "unchanged", "changed")
}

func (e *end) recv(what string) driver.Packet {
	packets := make([]driver.Packet, 1)
	n, err := e.table.Recv(e.Deadline(), e.handle, packets)
	e.Must(err, "Recv of "+what)
	suite.Equal(e.T, "the packets received into room for one", 1, n)
	e.That(!packets[0].Lost, what, "a datagram", "a notice of loss")
	return packets[0]
}

// same checks that a request has arrived as it was sent, but for the part of
// the transaction ID that is the driver's.
func (r *rig) same(what string, sent, got driver.Packet) {
	sent.SetTID(got.TID()&^0xffffffff | sent.TID())
	r.SameBytes(what, sent.Data[:], got.Data[:])
}

func status(p driver.Packet) mad.Status { return mad.Status(binary.BigEndian.Uint16(p.Data[4:])) }

// open opens the port with package mad.
func (r *rig) open() *mad.Port {
	port, err := mad.Open(r.Device(), r.port.GUID, mad.Options{Timeout: r.Patience() / mad.DefaultAttempts})
	r.Must(err, "mad.Open")
	r.Cleanup(func() { r.Must(port.Close(), "closing the port") })
	return port
}

// client returns an agent whose Gets another agent answers with the bytes of reply.
func (r *rig) client(reply func(*mad.MAD) []byte) *mad.Agent {
	port := r.open()
	server, err := port.Bind(vendorClass, 1, mad.WithOUI(r.oui), mad.WithMethods(mad.MethodGet))
	r.bound(err)
	server.Handle(0xff00, func(m *mad.MAD) { _ = server.Reply(m, 0, reply(m)) }) // the client notices a failure
	client, err := port.Bind(vendorClass, 1, mad.WithOUI(r.oui))
	r.Must(err, "Bind")
	return client
}
