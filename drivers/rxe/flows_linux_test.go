package rxe_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/pcap"
	"github.com/verbena/verbena/verbs"
)

// sourcePortsOfSends returns the UDP source port of each IPv4 send in a capture, by the
// QP that it is for.
func sourcePortsOfSends(t *testing.T, file string) map[uint32][]uint16 {
	ports := map[uint32][]uint16{}
	for _, ip := range must(pcap.Packets(must(os.ReadFile(file)))) {
		var h wire.Header
		_, err := h.Decode(ip[28 : len(ip)-wire.ICRCLen])
		require.NoError(t, err)
		if len(ip) > 28+h.Len(0)+wire.ICRCLen && h.Opcode.Operation() == wire.SendOnly {
			ports[h.QPN] = append(ports[h.QPN], binary.BigEndian.Uint16(ip[20:]))
		}
	}
	return ports
}

// Bonds and ECMP spread traffic by the source port (mori#362).
func TestQPsToOnePeerAreSeparateFlows(t *testing.T) {
	const qps = 6
	for name, labelStep := range map[string]uint32{"with labels": 0x111, "without": 0} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "b.pcap")
			a, b := newHost(t, "path=udp", 4096), newHost(t, "pcap="+file, 4096)
			var links [qps][2]*verbs.QP
			for i := range links {
				links[i] = [2]*verbs.QP{a.newQP(verbs.QPConfig{}), b.newQP(verbs.QPConfig{})}
				connect(t, links[i][0], links[i][1], func(attr *verbs.QPAttr) { attr.Path.FlowLabel = uint32(i+1) * labelStep })
			}
			for range 3 {
				for _, l := range links {
					expect(t, l[1], b.mr.Slice(0, 64))
					post(t, l[0], verbs.SendWR{Op: verbs.OpSend, Inline: []byte("hello")})
					succeeded(t, a.next())
				}
			}
			owners := map[uint16]uint32{}
			for qpn, ports := range sourcePortsOfSends(t, file) {
				for _, port := range ports {
					require.Equal(t, ports[0], port, "a QP keeps its port")
					require.GreaterOrEqual(t, port, uint16(49152))
				}
				owners[ports[0]] = qpn
			}
			assert.Len(t, owners, qps)
		})
	}
}

func TestCaptureHoldsAPacketToTheDeviceItselfOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "self.pcap")
	h := newHost(t, "pcap="+file, 4096)
	from := h.newQP(verbs.QPConfig{Type: verbs.UD})
	otherLane := must(h.CreateCQ(verbs.CQConfig{}))
	to := must(h.pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: otherLane}))
	expect(t, to, h.mr.Slice(0, 256))
	post(t, from, datagram(from, to.Endpoint(), []byte("hello")))
	succeeded(t, await(t, otherLane))
	assert.Len(t, sourcePortsOfSends(t, file)[to.Num()], 1)
}

func TestDevicesWithOneCaptureFileEachWriteTheirOwn(t *testing.T) {
	file := filepath.Join(t.TempDir(), "job.pcap")
	require.NoError(t, os.WriteFile(file, make([]byte, 1<<16), 0o600))
	a := newHost(t, "pcap="+file, 4096)
	b := newHost(t, "pcap="+file, 4096)
	from, to := a.newQP(verbs.QPConfig{Type: verbs.UD}), b.newQP(verbs.QPConfig{Type: verbs.UD})
	expect(t, to, b.mr.Slice(0, 256))
	post(t, from, datagram(from, to.Endpoint(), []byte("hello")))
	succeeded(t, a.next())
	succeeded(t, b.next())
	for _, name := range []string{file, file + ".1"} {
		assert.Len(t, must(pcap.Packets(must(os.ReadFile(name)))), 1, name)
	}
}

func TestSegmentOffSendsEachPacketByItself(t *testing.T) {
	for option, highestID := range map[string]uint16{"segment=off": 0, "segment=on": 3, "segment=auto": 3} {
		file := filepath.Join(t.TempDir(), "a.pcap")
		a, b := newHost(t, "mtu=1024,pcap="+file+","+option, 4096), newHost(t, "path=udp", 4096)
		from, to := a.newQP(verbs.QPConfig{}), b.newQP(verbs.QPConfig{})
		connect(t, from, to)
		expect(t, to, b.mr.SGE())
		post(t, from, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{a.mr.SGE()}})
		succeeded(t, a.next())
		var highest uint16
		for _, ip := range must(pcap.Packets(must(os.ReadFile(file)))) {
			highest = max(highest, binary.BigEndian.Uint16(ip[4:]))
		}
		assert.Equal(t, highestID, highest, option)
	}
}
