//go:build linux

package rdmacm

import (
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/cm/driver"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

const (
	testGUID = 0x0102030405060708
	// scratchAt is the only address that a process has.
	scratchAt = 0x1000
	uidBase   = 0x7700
)

type scratch [512]byte

func (m *scratch) Read(address uint64, to []byte) error {
	if address != scratchAt {
		return syscall.EFAULT
	}
	copy(to, m[:])
	return nil
}

func (m *scratch) Write(address uint64, from []byte) error {
	if address != scratchAt {
		return syscall.EFAULT
	}
	copy(m[:], from)
	return nil
}

// process plays a program with a userspace device of its own, and one of its channels.
type process struct {
	t       testing.TB
	service *Service
	memory  *scratch
	fd      int
}

func newProcess(t testing.TB) *process {
	device, err := registry.Open(t.Context(), "rxe_user")
	require.NoError(t, err)
	hca, err := verbs.Open(device)
	require.NoError(t, err)
	ref, err := iface.Query(device, driver.Def, iface.V(1, 1))
	require.NoError(t, err)
	p := &process{t: t, memory: new(scratch)}
	p.service = New(Device{Table: ref.Table, Context: hca, GUID: testGUID}, p.memory)
	t.Cleanup(func() {
		p.service.Shutdown()
		ref.Release()
		require.NoError(t, hca.Close())
		require.NoError(t, device.Close())
	})
	return p.withNewChannel()
}

func (p process) withNewChannel() *process {
	var err error
	p.fd, err = p.service.Open()
	require.NoError(p.t, err)
	p.t.Cleanup(func() {
		p.service.Close(p.fd)
		require.NoError(p.t, unix.Close(p.fd))
	})
	return &p
}

func send[T any](p *process, cmd uint32, in T) error {
	h := header{Cmd: cmd, In: uint16(len(bytesOf(&in))), Out: uint16(len(p.memory))}
	return p.service.Write(p.fd, slices.Concat(bytesOf(&h), bytesOf(&in)))
}

// ask sends a command that must succeed, and returns its response.
func ask[Out, In any](p *process, cmd uint32, in In) (out Out) {
	p.t.Helper()
	require.NoError(p.t, send(p, cmd, in))
	copy(bytesOf(&out), p.memory[:])
	return out
}

func (p *process) create(space uint16, qpType verbs.QPType) uint32 {
	return ask[uint32](p, cmdCreateID, createCmd{UID: uidBase, Response: scratchAt, Space: space, QPType: uint8(qpType)})
}

func (p *process) destroy(id uint32) (reported uint32) {
	return ask[uint32](p, cmdDestroyID, idCmd{Response: scratchAt, ID: id})
}

func at(addr string, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(addr), port)
}

func (p *process) bind(id uint32, local netip.AddrPort) error {
	return send(p, cmdBindIP, bindCmd{ID: id, Addr: sockaddrOf(local)})
}

func (p *process) set(id, name uint32, value ...byte) error {
	copy(p.memory[:], value)
	return send(p, cmdSetOption, optionCmd{Value: scratchAt, ID: id, Name: name, Len: uint32(len(value))})
}

func (p *process) enable(id, name uint32) {
	require.NoError(p.t, p.set(id, name, 1, 1, 1, 1))
}

func (p *process) route(id uint32) routeResp {
	return ask[routeResp](p, cmdQueryRoute, idCmd{Response: scratchAt, ID: id})
}

func (p *process) addresses(id uint32) (local, remote netip.AddrPort) {
	route := p.route(id)
	local, _ = route.Source.addrPort() // the zero value where there is none
	remote, _ = route.Destination.addrPort()
	return local, remote
}

func (p *process) qpAttr(id uint32, state verbs.QPState) qpAttrResp {
	p.t.Helper()
	return ask[qpAttrResp](p, cmdInitQPAttr, idCmd{Response: scratchAt, ID: id, Arg: uint32(state)})
}

// listen returns the port that the ID has got.
func (p *process) listen(id uint32, local netip.AddrPort) uint16 {
	p.t.Helper()
	require.NoError(p.t, p.bind(id, local))
	require.NoError(p.t, send(p, cmdListen, shortCmd{ID: id}))
	local, _ = p.addresses(id)
	return local.Port()
}

func (p *process) resolveAddr(id uint32, remote netip.AddrPort) {
	p.t.Helper()
	require.NoError(p.t, send(p, cmdResolveIP, resolveCmd{ID: id, Destination: sockaddrOf(remote)}))
	p.expect(eventAddrResolved)
}

func (p *process) resolveRoute(id uint32) {
	p.t.Helper()
	require.NoError(p.t, send(p, cmdResolveRoute, shortCmd{ID: id}))
	p.expect(eventRouteResolved)
}

func (p *process) dial(id uint32, remote netip.AddrPort, param connParam) {
	p.t.Helper()
	p.resolveAddr(id, remote)
	p.resolveRoute(id)
	require.NoError(p.t, send(p, cmdConnect, connectCmd{ID: id, Param: param}))
}

func (p *process) accept(id uint32, param connParam) {
	p.t.Helper()
	require.NoError(p.t, send(p, cmdAccept, acceptCmd{UID: uidBase + 1, ID: id, Param: param}))
}

func (p *process) awaitEvent() {
	p.t.Helper()
	const timeoutMS = 30_000
	fds := []unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}
	n, err := unix.Poll(fds, timeoutMS)
	for err == unix.EINTR {
		n, err = unix.Poll(fds, timeoutMS)
	}
	require.NoError(p.t, err)
	require.Equal(p.t, 1, n, "no event")
}

func (p *process) expect(kind uint32) *eventResp {
	p.t.Helper()
	p.awaitEvent()
	e := ask[eventResp](p, cmdGetEvent, uint64(scratchAt))
	require.Equal(p.t, kind, e.Event, "its status is %d", e.Status)
	return &e
}

func (p *process) expectNone() {
	p.t.Helper()
	require.Equal(p.t, syscall.EAGAIN, send(p, cmdGetEvent, uint64(scratchAt)))
}

func offer(qpn uint32, data string) connParam {
	p := connParam{Valid: 1, QPN: qpn}
	p.PrivateDataLen = uint8(copy(p.PrivateData[:], data))
	return p
}

// pair is two processes, and a connection that the server has accepted.
type pair struct {
	client, server            *process
	dialer, listener, request uint32
}

func acceptedPair(t *testing.T) pair {
	c := pair{client: newProcess(t), server: newProcess(t)}
	c.dialer, c.listener = c.client.create(spaceTCP, 0), c.server.create(spaceTCP, 0)
	port := c.server.listen(c.listener, at("127.0.0.1", 0))
	c.client.dial(c.dialer, at("127.0.0.1", port), offer(100, ""))
	c.request = c.server.expect(eventConnectRequest).ID
	c.server.accept(c.request, offer(200, ""))
	c.client.expect(eventConnectResponse)
	return c
}

func establishedPair(t *testing.T) pair {
	c := acceptedPair(t)
	c.client.accept(c.dialer, connParam{})
	c.server.expect(eventEstablished)
	return c
}
