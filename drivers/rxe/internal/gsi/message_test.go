package gsi

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/internal/pcap"
)

// capturedMADs returns what went to QP 1 in a capture of the kernel's traffic.
func capturedMADs(t *testing.T, name string) (mads [][]byte) {
	file, err := os.ReadFile(filepath.Join("..", "roce", "wire", "testdata", name))
	require.NoError(t, err)
	packets, err := pcap.Packets(file)
	require.NoError(t, err)
	for _, p := range packets {
		const udp, bth, deth, icrc = 8, 12, 8, 4
		ip := map[byte]int{4: 20, 6: 40}[p[0]>>4]
		if len(p) == ip+udp+bth+deth+madLen+icrc && [3]byte(p[ip+udp+5:]) == [3]byte{0, 0, 1} {
			mads = append(mads, p[ip+udp+bth+deth:][:madLen])
		}
	}
	return mads
}

// The expected values are what tshark 4.0 shows, except that it does not look
// into a SIDR_REQ: that one is udaddy's default port between the two guests.
func TestCapturesOfTheKernel(t *testing.T) {
	const refused = "REJ nothing listens on that port (reason 8)"
	const byHand = "REQ 192.0.2.1:1234 > 192.0.2.2 TCP port 7999, QP 0x55, PSN 0x100"
	for name, want := range map[string][]string{
		"v4-cm-connect.pcap":           {"REQ 192.0.2.2:34520 > 192.0.2.3 TCP port 7174, QP 0x17, PSN 0xf5c1ec", "REP", "RTU", "DREQ", "DREP"},
		"v4-cm-reject.pcap":            {"REQ 192.0.2.2:47881 > 192.0.2.3 TCP port 7999, QP 0x18, PSN 0x5f7631", refused},
		"v4-udp-socket-cm-reject.pcap": {byHand, refused, byHand, refused},
		"v6-all.pcap":                  {"REQ [2001:db8::2]:50141 > 2001:db8::3 TCP port 7174, QP 0x19, PSN 0xb53418", "REP", "RTU", "DREQ", "DREP"},
		"v4-cm-sidr.pcap":              {"SIDR_REQ 192.0.2.2 > 192.0.2.3 UDP port 7174", "SIDR_REP Q_Key 0x1234567"},
	} {
		var got []string
		for _, mad := range capturedMADs(t, name) {
			msg, err := Decode(mad)
			require.NoError(t, err)
			assert.Equal(t, mad, msg.Encode(), "%s: %v has a field that was not decoded", name, msg.Kind)
			got = append(got, summary(t, msg))
		}
		assert.Equal(t, want, got, name)
	}
}

func summary(t *testing.T, msg *Message) string {
	var h driver.IPHeader
	switch msg.Kind {
	case REQ:
		require.NoError(t, h.UnmarshalBinary(msg.Private))
		return fmt.Sprintf("REQ %v > %v %v, QP %#x, PSN %#x", h.Source, h.Destination, msg.Service, msg.QPN, msg.PSN)
	case SIDRReq:
		require.NoError(t, h.UnmarshalBinary(msg.Private))
		return fmt.Sprintf("SIDR_REQ %v > %v %v", h.Source.Addr(), h.Destination, msg.Service)
	case SIDRRep:
		return fmt.Sprintf("SIDR_REP Q_Key %#x", msg.QKey)
	case REJ:
		return "REJ " + msg.Reason.String()
	default:
		return msg.Kind.String()
	}
}

func FuzzDecode(f *testing.F) {
	for kind := REQ; kind <= SIDRRep; kind++ {
		mad := (&Message{Kind: kind}).Encode()
		copy(mad[madHeaderLen:], bytes.Repeat([]byte{0xa5}, madLen))
		f.Add(mad)
	}
	f.Add([]byte{baseVersion, Class})
	f.Fuzz(func(t *testing.T, mad []byte) {
		first, err := Decode(mad)
		if err != nil {
			return
		}
		second, err := Decode(first.Encode())
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
