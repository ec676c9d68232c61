package fabric_test

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

// virtualFunction returns a client whose port requires a GRH. Its subnet has a manager at
// LID 1, and a switch of two ports at LID 9. A port's LinkDowned is the LID that was asked.
func virtualFunction(t *testing.T) *fabric.Client {
	gid := func(text string) mad.GID { return netip.MustParseAddr(text).As16() }
	gids := map[uint16]mad.GID{1: gid("fec0:0:0:5:200::2"), 7: gid("fec0:0:0:5::a1"), 9: gid("fec0:0:0:5::b1")}
	local := mad.PortAttr{Number: 1, GUID: 0xa1, GID: gids[7], LID: 7, SMLID: 1, LinkLayer: mad.LinkInfiniBand, GRHRequired: true}
	var mux *madmux.Mux
	mux = madmux.New(madmux.Link{
		Ports: func() ([]mad.PortAttr, error) { return []mad.PortAttr{local}, nil },
		Transmit: func(port uint8, p *driver.Packet) error {
			if p.Addr.GID.IsZero() || p.Addr.GID != gids[p.Addr.LID] {
				return errors.New("the GID is not that of the LID")
			}
			mux.Deliver(port, p)
			return nil
		},
	})
	port, err := mad.Open(iface.NewSet(nil, mux.Offer()), 0, mad.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, port.Close()) })

	sa, err := port.Bind(mad.ClassSubnetAdmin, 2, mad.WithMethods(mad.MethodGetTable))
	require.NoError(t, err)
	sa.Handle(mad.AttrNodeRecord, func(m *mad.MAD) {
		var like mad.NodeRecord
		var table []mad.Attribute
		assert.NoError(t, like.UnmarshalBinary(m.Data))
		if m.ComponentMask == mad.NodeRecordLID && like.LID == 9 || m.ComponentMask == mad.NodeRecordNodeGUID && like.Info.NodeGUID == 0xb0 {
			table = append(table, &mad.NodeRecord{LID: 9, Info: mad.NodeInfo{Type: mad.NodeSwitch, NumPorts: 2, NodeGUID: 0xb0, PortGUID: 0xb1}})
		}
		assert.NoError(t, sa.ReplyTable(m, table))
	})
	performance, err := port.Bind(mad.ClassPerformance, 1, mad.WithMethods(mad.MethodGet))
	require.NoError(t, err)
	performance.Handle(mad.AttrPortCounters, func(m *mad.MAD) {
		data, err := (&mad.PortCounters{LinkDowned: uint8(m.Peer.LID)}).MarshalBinary()
		assert.NoError(t, errors.Join(err, performance.Reply(m, 0, data)))
	})
	return fabric.NewClient(port)
}

func TestCountersFromAPortThatRequiresAGRH(t *testing.T) {
	client := virtualFunction(t)
	for name, c := range map[string]struct {
		sel   fabric.Selector
		ports int
		lid   uint64
	}{
		"its own":  {fabric.Selector{}, 1, 7},
		"by LID":   {fabric.Selector{LID: 9}, 2, 9},
		"by GUID":  {fabric.Selector{GUID: 0xb0}, 2, 9},
		"one port": {fabric.Selector{LID: 9, Port: new(uint8(2))}, 1, 9},
	} {
		report, err := client.SelectPorts(t.Context(), c.sel, nil)
		require.NoError(t, err, name)
		require.NoError(t, client.ReadCounters(t.Context(), report), name)
		require.NoError(t, report.Err(), name)
		require.Len(t, report.Ports, c.ports, name)
		assert.Equal(t, c.lid, report.Ports[0].Counters["link_downed"], name)
	}
	for want, sel := range map[string]fabric.Selector{
		"knows no such port": {LID: 8}, "has no port 3": {LID: 9, Port: new(uint8(3))}, "give a LID or a GUID": {Route: mad.Route{1}},
	} {
		_, err := client.SelectPorts(t.Context(), sel, nil)
		require.ErrorContains(t, err, want)
	}
}
