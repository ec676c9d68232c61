package driver

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func header4() IPHeader {
	return IPHeader{
		Major: 1, Minor: 2, Data: []byte("hi"),
		Source: netip.MustParseAddrPort("192.0.2.1:43981"), Destination: netip.MustParseAddr("192.0.2.2"),
	}
}

func TestHeaderBytes(t *testing.T) {
	zeros := make([]byte, 12)
	rest := slices.Concat(zeros, []byte{192, 0, 2, 1}, zeros, []byte{192, 0, 2, 2}, []byte("hi"), make([]byte, 54))
	for layout, word := range map[Layout][]byte{
		LayoutStandard: {0x12, 0x40, 0xab, 0xcd},
		LayoutIBAL:     {0xcd, 0xab, 0x40, 0x12},
	} {
		b, err := header4().Encode(layout)
		require.NoError(t, err)
		assert.Equal(t, slices.Concat(word, rest), b, layout)

		var got IPHeader
		require.NoError(t, got.Decode(b, layout))
		want := header4()
		want.Data = rest[32:]
		assert.Equal(t, want, got)
	}
}

func TestHeaderIPv6(t *testing.T) {
	want := IPHeader{
		Source: netip.MustParseAddrPort("[2001:db8::1]:1"), Destination: netip.MustParseAddr("2001:db8::2"),
		Data: bytes.Repeat([]byte{7}, 56),
	}
	b, err := want.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 0x60, 0, 1, 0x20, 0x01}, b[:6])
	var got IPHeader
	require.NoError(t, got.UnmarshalBinary(b))
	assert.Equal(t, want, got)
}

func TestHeaderRefusals(t *testing.T) {
	for want, spoil := range map[string]func(*IPHeader){
		"57 bytes, and the limit is 56": func(h *IPHeader) { h.Data = make([]byte, 57) },
		"4 bits":                        func(h *IPHeader) { h.Minor = 16 },
		"one IP version":                func(h *IPHeader) { h.Destination = netip.IPv6Loopback() },
		"source invalid IP":             func(h *IPHeader) { *h = IPHeader{} },
	} {
		h := header4()
		spoil(&h)
		_, err := h.MarshalBinary()
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	var h IPHeader
	assert.ErrorContains(t, h.UnmarshalBinary(make([]byte, 91)), "91 bytes")
	assert.ErrorContains(t, h.UnmarshalBinary(make([]byte, 92)), "IP version is 0")
	assert.ErrorContains(t, h.Decode(make([]byte, 92), 2), "no header layout 2")
}

func TestServiceIDs(t *testing.T) {
	assert.EqualValues(t, 0x01061d2f, ProtocolTCP.Service(7471))
	assert.EqualValues(t, 0x01110000, ServiceBaseUDP)
	assert.EqualValues(t, 0x01FC0000, ServiceBaseIBAL)
	assert.Equal(t, "IBAL port 80", (ServiceBaseIBAL + 80).String())
	assert.Equal(t, "0x1000000001060050", ServiceID(0x1000000001060050).String())
}

func FuzzIPHeader(f *testing.F) {
	seed, _ := header4().MarshalBinary()
	f.Add(seed, uint8(0))
	f.Add(bytes.Repeat([]byte{0x66}, 92), uint8(1))
	f.Fuzz(func(t *testing.T, b []byte, layout uint8) {
		var first, second IPHeader
		if first.Decode(b, Layout(layout)) != nil {
			return
		}
		again, err := first.Encode(Layout(layout))
		require.NoError(t, err)
		require.NoError(t, second.Decode(again, Layout(layout)))
		require.Equal(t, first, second)
	})
}
