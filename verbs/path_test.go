package verbs_test

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	"github.com/verbena/verbena/verbs/verbstest"
)

func gid(addr string) verbs.GID { return verbs.GIDFromAddr(netip.MustParseAddr(addr)) }

// withGIDs fakes the GID table. QPs on such a device are never connected.
func withGIDs(entries ...verbs.GIDEntry) disguise {
	return func(table *driver.Table) {
		table.QueryGIDs = func(driver.Handle, uint8) ([]verbs.GIDEntry, error) { return entries, nil }
	}
}

func withPort(change func(port uint8, attr *verbs.PortAttr)) disguise {
	return func(table *driver.Table) {
		inner := table.QueryPort
		table.QueryPort = func(hca driver.Handle, port uint8) (verbs.PortAttr, error) {
			attr, err := inner(hca, 1)
			change(port, &attr)
			return attr, err
		}
	}
}

func TestARoutableGIDIsPickedFromATableWithHoles(t *testing.T) {
	worstFirst := []verbs.GIDEntry{
		{Index: 1, GID: gid("192.0.2.1"), Type: verbs.GIDRoCEv1},
		{Index: 2, GID: gid("fe80::1"), Type: verbs.GIDRoCEv2},
		{Index: 5, GID: gid("127.0.0.1"), Type: verbs.GIDRoCEv2},
		{Index: 9, GID: gid("2001:db8::1"), Type: verbs.GIDRoCEv2},
		{Index: 200, GID: gid("192.0.2.1"), Type: verbs.GIDRoCEv2},
	}
	for n, want := range worstFirst {
		table := append([]verbs.GIDEntry{{Type: verbs.GIDRoCEv2}}, worstFirst[:n+1]...)
		h := newHost(t, withGIDs(table...))
		assert.Equal(t, gid("192.0.2.1"), h.qp(verbs.QPConfig{GIDIndex: new(1)}).Endpoint().GID)
		qp := h.qp(verbs.QPConfig{})
		assert.Equal(t, want.GID, qp.Endpoint().GID)
		assert.Equal(t, want.Index, qp.PathTo(qp.Endpoint()).GIDIndex)
	}
}

func TestAnEthernetPortWithALIDIsAddressedByGID(t *testing.T) {
	h := newHost(t, withPort(func(_ uint8, a *verbs.PortAttr) { a.LID, a.GRHRequired = 7, false }))
	qp := h.qp(verbs.QPConfig{})
	peer := qp.Endpoint()
	assert.Zero(t, peer.LID)
	peer.LID = 7 // as other software would send it
	path := qp.PathTo(peer)
	assert.Equal(t, []any{peer.GID, uint16(0)}, []any{path.GID, path.LID})
	require.NoError(t, qp.Connect(peer))
	must(qp.PostSend(verbs.SendWR{}))
	assert.NoError(t, h.next().Err())
}

func TestInfiniBandPathsAndTheFirstActivePort(t *testing.T) {
	h := newHost(t, withDevice(func(a *verbs.DeviceAttr) { a.Ports = 3 }), withGIDs(verbs.GIDEntry{GID: gid("fe80::1")}),
		withPort(func(port uint8, a *verbs.PortAttr) {
			if a.LinkLayer, a.LID, a.GRHRequired = verbs.LinkInfiniBand, 10*uint16(port), port == 3; port == 1 {
				a.State = verbs.PortDown
			}
		}))
	qp := h.qp(verbs.QPConfig{StayInReset: true})
	assert.EqualValues(t, 20, qp.Endpoint().LID)
	near, far := verbs.Endpoint{LID: 9, GID: gid("fe80::2")}, verbs.Endpoint{LID: 9, GID: gid("fec0::2")}
	assert.Equal(t, verbs.AHAttr{Port: 2, LID: 9}, qp.PathTo(near))
	assert.Equal(t, verbs.AHAttr{Port: 2, LID: 9, GID: far.GID, HopLimit: 64}, qp.PathTo(far))
	assert.Equal(t, near.GID, h.qp(verbs.QPConfig{Port: 3, StayInReset: true}).PathTo(near).GID)
}

func TestADatagramIsAnsweredByPathFrom(t *testing.T) {
	p := verbstest.Config{QP: verbs.QPConfig{Type: verbs.UD}, Options: "port=0"}.NewPair(t)
	exchange := func(from, to *verbstest.End, path verbs.AHAttr, qpn uint32) verbs.WC {
		must(to.QP.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{to.MR.SGE()}}))
		must(from.QP.PostSend(verbs.SendWR{Op: verbs.OpSend, AH: must(from.PD.CreateAH(path)), RemoteQPN: qpn, QKey: verbs.DefaultQKey}))
		require.NoError(t, from.Next().Err())
		return to.Next()
	}
	wc := exchange(p.A, p.B, p.A.QP.PathTo(p.B.QP.Endpoint()), p.B.QP.Num())
	assert.Equal(t, p.B.QP.Num(), exchange(p.B, p.A, must(p.B.QP.PathFrom(wc, p.B.MR.Bytes())), wc.SrcQPN).SrcQPN)
	refused(t, errOf(p.B.QP.PathFrom(wc, nil)), verbs.ErrInvalid, "has 0 bytes")
	refused(t, p.A.QP.Connect(p.B.QP.Endpoint()), verbs.ErrInvalid, "no connection")
}

func TestPathFromTellsIPv4FromIPv6(t *testing.T) {
	// The source's last four bytes start as an IPv4 header does.
	src, dst := gid("2001:db8::4500:2"), gid("2001:db8::1")
	qp := newHost(t, withGIDs(
		verbs.GIDEntry{Index: 1, GID: gid("192.0.2.1"), Type: verbs.GIDRoCEv2}, verbs.GIDEntry{Index: 3, GID: dst, Type: verbs.GIDRoCEv2},
	)).qp(verbs.QPConfig{})
	wc := verbs.WC{Flags: verbs.WCWithGRH}
	v6 := slices.Concat([]byte{0x66, 0x81, 0x23, 0x45, 0, 0, 17, 64}, src[:], dst[:])
	assert.Equal(t, verbs.AHAttr{Port: 1, GID: src, GIDIndex: 3, HopLimit: 64, TrafficClass: 0x68, FlowLabel: 0x12345}, must(qp.PathFrom(wc, v6)))
	v4 := append(v6[:20:20], must(hex.DecodeString("45680030000040004011b651c0000202c0000201"))...)
	assert.Equal(t, verbs.AHAttr{Port: 1, GID: gid("192.0.2.2"), GIDIndex: 1, HopLimit: 64, TrafficClass: 0x68}, must(qp.PathFrom(wc, v4)))
}

func TestCloseDetachesFromGroups(t *testing.T) {
	attached := 0
	h := newHost(t, withDevice(func(a *verbs.DeviceAttr) { a.MaxMulticastGroups = 2 }), func(table *driver.Table) {
		table.AttachMulticast = func(driver.Handle, verbs.GID, uint16) error { attached++; return nil }
		table.DetachMulticast = func(driver.Handle, verbs.GID, uint16) error { attached--; return nil }
	})
	qp, group := h.qp(verbs.QPConfig{Type: verbs.UD}), gid("239.1.1.1")
	refused(t, h.qp(verbs.QPConfig{}).AttachMulticast(group, 0), verbs.ErrInvalid, "only a UD QP")
	refused(t, qp.AttachMulticast(gid("127.0.0.1"), 0), verbs.ErrInvalid, "not a multicast address")
	refused(t, qp.DetachMulticast(group, 0), verbs.ErrInvalid, "not attached")
	for _, g := range []verbs.GID{group, group, gid("ff0e::1")} {
		require.NoError(t, qp.AttachMulticast(g, 0))
	}
	assert.Equal(t, 2, attached)
	require.NoError(t, qp.Close())
	assert.Zero(t, attached)
}
