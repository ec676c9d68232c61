package doctor

import (
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnInterfaceHasTheAddressesOfItsVLANs(t *testing.T) {
	all := []net.Interface{
		{Index: 1, Name: "lo"},
		{Index: 2, Name: "tun0"},
		{Index: 3, Name: "eth0", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}},
		{Index: 4, Name: "eth0.100", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}},
		{Index: 5, Name: "eth1", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 2}},
	}
	assert.Equal(t, all[2:4], stackedOn(all[2], slices.Clone(all)))
	assert.Equal(t, all[1:2], stackedOn(all[1], slices.Clone(all)))
}
