//go:build linux

package rdmacm

import (
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs"
)

// elsewhere is in a range for documentation. Nothing is sent there.
const elsewhere = "203.0.113.77"

func TestABoundIDHoldsItsPortAndHearsNothing(t *testing.T) {
	t.Parallel()
	holder, other := newProcess(t), newProcess(t)
	id := holder.create(spaceTCP, 0)
	require.NoError(t, holder.bind(id, at("127.0.0.1", 0)))
	local, _ := holder.addresses(id)
	assert.Equal(t, [8]byte{1, 2, 3, 4, 5, 6, 7, 8}, holder.route(id).NodeGUID)
	require.ErrorIs(t, holder.bind(id, local), syscall.EINVAL)
	require.ErrorIs(t, other.bind(other.create(spaceTCP, 0), at("0.0.0.0", local.Port())), syscall.EADDRINUSE)
	other.dial(other.create(spaceTCP, 0), local, offer(100, ""))
	assert.EqualValues(t, driver.ReasonNoListener, other.expect(eventRejected).Status)

	holder.resolveAddr(id, at("127.0.0.1", 1))
	require.ErrorIs(t, other.bind(other.create(spaceTCP, 0), local), syscall.EADDRINUSE)
	holder.destroy(id)
	require.NoError(t, other.bind(other.create(spaceTCP, 0), local))
}

func TestAWildcardIsOnNoDevice(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	id := p.create(spaceTCP, 0)
	p.listen(id, at("0.0.0.0", 0))
	assert.Zero(t, p.route(id).NodeGUID)
}

func TestIDsShareAPortUntilOneListens(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	first, second := p.create(spaceTCP, 0), p.create(spaceTCP, 0)
	p.enable(first, optionReuseAddr)
	p.enable(second, optionReuseAddr)
	require.NoError(t, p.bind(first, at("127.0.0.1", 0)))
	local, _ := p.addresses(first)
	require.NoError(t, p.bind(second, local))
	require.ErrorIs(t, p.bind(p.create(spaceTCP, 0), local), syscall.EADDRINUSE)
	require.ErrorIs(t, send(p, cmdListen, shortCmd{ID: first}), syscall.EADDRINUSE)
	p.destroy(second)
	require.NoError(t, send(p, cmdListen, shortCmd{ID: first}))
	after, _ := p.addresses(first)
	assert.Equal(t, local, after)
}

func TestEachIPVersionMayHaveAWildcardOfItsOwn(t *testing.T) {
	t.Parallel()
	client, four, six := newProcess(t), newProcess(t), newProcess(t)
	port := four.listen(four.create(spaceTCP, 0), at("0.0.0.0", 0))
	id := six.create(spaceTCP, 0)
	require.ErrorIs(t, six.bind(id, at("::", port)), syscall.EADDRINUSE)
	six.enable(id, optionAFOnly)
	six.listen(id, at("::", port))
	for addr, server := range map[string]*process{"127.0.0.1": four, "::1": six} {
		client.dial(client.create(spaceTCP, 0), at(addr, port), offer(100, ""))
		local, _ := server.addresses(server.expect(eventConnectRequest).ID)
		assert.Equal(t, at(addr, port), local)
	}
}

// The devices are on loopback, so only the messages name the host's other addresses.
func TestEveryAddressOfTheHostLeadsToItAndIsTheSource(t *testing.T) {
	t.Parallel()
	addrs := []netip.Addr{netip.MustParseAddr("127.0.0.9")}
	listed, err := net.InterfaceAddrs()
	require.NoError(t, err)
	for _, prefix := range listed {
		if addr := netip.MustParsePrefix(prefix.String()).Addr(); addr.IsGlobalUnicast() {
			addrs = append(addrs, addr)
		}
	}
	client, server := newProcess(t), newProcess(t)
	qpn := uint32(100)
	for _, addr := range addrs {
		for _, heard := range []netip.Addr{addr, netip.IPv6Unspecified()} {
			qpn++
			address := netip.AddrPortFrom(addr, server.listen(server.create(spaceTCP, 0), netip.AddrPortFrom(heard, 0)))
			require.ErrorIs(t, client.bind(client.create(spaceTCP, 0), address), syscall.EADDRINUSE)
			client.dial(client.create(spaceTCP, 0), address, offer(qpn, ""))
			local, remote := server.addresses(server.expect(eventConnectRequest).ID)
			assert.Equal(t, address, local)
			assert.Equal(t, addr, remote.Addr())
		}
	}
}

func TestAWrongSourceFailsAtOnceAndAWrongDestinationLater(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	id := p.create(spaceTCP, 0)
	wrong, right := sockaddrOf(at(elsewhere, 1)), sockaddrOf(at("127.0.0.1", 0))
	require.ErrorIs(t, send(p, cmdResolveIP, resolveCmd{ID: id, Source: wrong, Destination: right}), syscall.EADDRNOTAVAIL)
	require.NoError(t, send(p, cmdResolveIP, resolveCmd{ID: id, Source: right, Destination: wrong}))
	assert.Equal(t, -int32(syscall.ENETUNREACH), p.expect(eventAddrError).Status)
	p.resolveAddr(id, at("127.0.0.1", 1))
}

func TestJoinAndLeave(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	attr, err := p.service.device.Context.QueryDevice()
	require.NoError(t, err)
	group := at("239.24.0.1", 0)
	id := p.create(spaceUDP, 0)
	join := joinCmd{Response: scratchAt, UID: 55, ID: id, Addr: sockaddrOf(group)}
	require.ErrorIs(t, send(p, cmdJoinIP, join), syscall.EINVAL, "it is on no device")
	p.resolveAddr(id, group)

	number := ask[uint32](p, cmdJoinIP, join)
	if attr.MaxMulticastGroups == 0 {
		assert.Equal(t, -int32(syscall.EOPNOTSUPP), p.expect(eventJoinError).Status)
		return
	}
	e := p.expect(eventJoined)
	assert.EqualValues(t, 55, e.UID)
	assert.EqualValues(t, verbs.GIDFromAddr(group.Addr()), e.UD.Path.GID)
	assert.EqualValues(t, verbs.MulticastQPN, e.UD.QPN)
	assert.EqualValues(t, driver.QKey, e.UD.QKey)
	assert.EqualValues(t, 1, ask[uint32](p, cmdLeave, idCmd{Response: scratchAt, ID: number}))
	require.ErrorIs(t, send(p, cmdLeave, idCmd{Response: scratchAt, ID: number}), syscall.ENOENT)

	number = ask[uint32](p, cmdJoinIP, join)
	p.awaitEvent()
	assert.Zero(t, ask[uint32](p, cmdLeave, idCmd{Response: scratchAt, ID: number}))
	p.expectNone()
	assert.EqualValues(t, 2, p.destroy(id), "a membership's events count for its ID too")
}
