package gsi

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
)

func TestDevicesDialFromDifferentPorts(t *testing.T) {
	var devices [4]dialPorts
	owners := map[uint16]*dialPorts{}
	for i := range devices {
		d := &devices[i]
		defer d.close()
		for range 2*blockPorts + 1 {
			port := d.take()
			require.True(t, port >= firstFreePort && port <= lastFreePort, port)
			require.NotContains(t, owners, port)
			owners[port] = d
		}
		assert.Len(t, d.blocks, 3)
	}
	for port, d := range owners {
		d.put(port)
	}
	for _, d := range devices {
		assert.Len(t, d.blocks, 1, "the others are given back to the host")
	}
}

func TestADialPortRestsBeforeItIsUsedAgain(t *testing.T) {
	var d dialPorts
	defer d.close()
	seen := map[uint16]bool{}
	for range blockPorts {
		id := &ID{reserved: d.take()}
		seen[id.reserved] = true
		d.release(id)
		d.release(id)
	}
	assert.Len(t, seen, blockPorts)
	assert.Len(t, d.blocks[0].free, blockPorts)
}

func TestADialerAvoidsTheDevicesListener(t *testing.T) {
	a := NewAgent(newNetwork(t, 1, 1).client.port, Device{})
	defer a.Stop()
	a.ports.put(a.ports.take())
	block := a.ports.blocks[0]
	local := netip.AddrPortFrom(a.machine.port.Addr.Addr(), block.free[0])
	_, err := a.machine.Listen(driver.ListenConfig{Local: local, Protocol: driver.ProtocolTCP, Backlog: 1})
	require.NoError(t, err)

	id, err := a.route(driver.RouteConfig{Remote: service, Protocol: driver.ProtocolTCP})
	require.NoError(t, err)
	assert.NotEqual(t, local, id.local)
	require.NoError(t, a.close(id))
	_, err = a.route(driver.RouteConfig{Remote: netip.MustParseAddrPort("[2001:db8::1]:1"), Protocol: driver.ProtocolTCP})
	assert.ErrorIs(t, err, driver.ErrNoRoute)
	assert.Len(t, block.free, blockPorts, "neither has kept a port")
}
