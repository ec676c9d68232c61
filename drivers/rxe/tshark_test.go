//go:build ctools

package rxe_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/pcap"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

// dissect returns tshark's fields of each packet. It keeps tshark from guessing
// at protocols in the payloads, which are noise.
func dissect(t *testing.T, file string, port uint16, fields ...string) (packets []map[string]string) {
	args := []string{"-r", file, "-T", "fields", "-o", "ip.check_checksum:TRUE", "--disable-protocol", "rpcordma"}
	if port != 0 {
		args = append(args, "-o", fmt.Sprint("infiniband.rroce.port:", port))
	}
	fields = append(fields, "_ws.malformed", "_ws.expert.message", "infiniband.bth.opcode")
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	out, err := exec.Command("tshark", args...).Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		packet := map[string]string{}
		for i, value := range strings.Split(strings.TrimSuffix(line, "\n"), "\t") {
			packet[fields[i]] = value
		}
		require.Empty(t, packet["_ws.malformed"]+packet["_ws.expert.message"], "packet %d: %v", len(packets)+1, packet)
		packets = append(packets, packet)
	}
	return packets
}

func opcodesOf(packets []map[string]string) (opcodes []int) {
	for _, packet := range packets {
		if opcode, err := strconv.Atoi(packet["infiniband.bth.opcode"]); err == nil {
			opcodes = append(opcodes, opcode)
		}
	}
	return opcodes
}

// everyRequest returns each request that has a packet of its own, short and long.
func everyRequest(from, to *host, ops ...verbs.Opcode) (wrs []verbs.SendWR) {
	scramble(from.mr.Bytes(), 1)
	for _, op := range ops {
		for _, size := range []int{61, 700} {
			if op == verbs.OpCompareSwap || op == verbs.OpFetchAdd {
				size = 8
			}
			wrs = append(wrs, verbs.SendWR{Op: op, SGL: []verbs.SGE{from.mr.Slice(0, size)}, Remote: to.mr.Remote(), Imm: 0xabcd})
		}
	}
	return wrs
}

var (
	pushes  = []verbs.Opcode{verbs.OpSend, verbs.OpSendImm, verbs.OpWrite, verbs.OpWriteImm}
	fetches = []verbs.Opcode{verbs.OpRead, verbs.OpCompareSwap, verbs.OpFetchAdd}
)

func span(first, last int) (list []int) {
	for i := first; i <= last; i++ {
		list = append(list, i)
	}
	return list
}

func TestTsharkDissectsOurTraffic(t *testing.T) {
	for _, options := range []string{"mtu=256", "mtu=256,addr=::1,port=0"} {
		file := filepath.Join(t.TempDir(), "traffic.pcap")
		from, to := newHost(t, options+",pcap="+file, 4096), newHost(t, options+",path=udp", 4096)
		for kind, ops := range map[verbs.QPType][]verbs.Opcode{verbs.RC: append(pushes, fetches...), verbs.UC: pushes, verbs.UD: pushes[:2]} {
			a, b := from.newQP(verbs.QPConfig{Type: kind}), to.newQP(verbs.QPConfig{Type: kind})
			if kind != verbs.UD {
				connect(t, a, b)
			}
			for _, wr := range everyRequest(from, to, ops...) {
				if kind == verbs.UD {
					wr.SGL[0].Length, wr.AH = 61, must(from.pd.CreateAH(a.PathTo(b.Endpoint())))
					wr.RemoteQPN, wr.QKey = b.Num(), verbs.DefaultQKey
				}
				expect(t, b, to.mr.SGE())
				post(t, a, wr)
				succeeded(t, from.next())
			}
		}
		// tshark knows one RoCE port at a time.
		packets := dissect(t, file, must(to.QueryPort(1)).UDPPort)
		packets = append(packets, dissect(t, file, must(from.QueryPort(1)).UDPPort)...)
		assert.Subset(t, opcodesOf(packets), append(append(span(0x00, 0x14), span(0x20, 0x2b)...), 0x64, 0x65), options)
	}
}

func TestTsharkDissectsOurXRC(t *testing.T) {
	file := filepath.Join(t.TempDir(), "xrc.pcap")
	from, to := newHost(t, "mtu=256,pcap="+file, 4096), newHost(t, "path=udp", 4096)
	domain := must(xrc.OpenDomain(to.Context, xrc.DomainConfig{}))
	srq := must(domain.CreateSRQ(to.pd, to.cq, verbs.SRQConfig{}))
	sender := must(xrc.CreateSendQP(from.pd, verbs.QPConfig{SendCQ: from.cq}))
	connect(t, sender, must(domain.CreateRecvQP(verbs.QPConfig{})))
	for _, wr := range everyRequest(from, to, append(pushes, fetches...)...) {
		must(srq.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{to.mr.SGE()}}))
		wr.RemoteSRQ = srq.Num()
		post(t, sender, wr)
		succeeded(t, from.next())
	}
	port := must(to.QueryPort(1)).UDPPort
	packets := dissect(t, file, port, "infiniband.bth.destqp", "udp.payload")
	assert.Subset(t, opcodesOf(packets), span(0xa0, 0xb4))

	// tshark knows the opcodes of XRC and stops after the BTH. With the XRCETH cut
	// out, what is left must be the same packet of RC.
	asRC := pcap.AppendHeader(nil)
	envelope := wire.Envelope{From: netip.MustParseAddrPort("127.0.0.1:4791"), To: netip.MustParseAddrPort("127.0.0.2:4791"), HopLimit: 64}
	for _, packet := range packets {
		raw := must(hex.DecodeString(packet["udp.payload"]))
		if isResponse := packet["infiniband.bth.destqp"] == fmt.Sprintf("0x%06x", sender.Num()); !isResponse {
			require.Equal(t, srq.Num(), binary.BigEndian.Uint32(raw[12:]), "the XRCETH of opcode %#x", raw[0])
			raw = slices.Delete(raw, 12, 16)
		}
		raw[0] &= 0x1f
		asRC = pcap.AppendPacket(asRC, time.Now(), envelope.AppendDatagram(nil, raw))
	}
	require.NoError(t, os.WriteFile(file, asRC, 0o600))
	var keys, immediates int
	for _, packet := range dissect(t, file, 0, "infiniband.reth.r_key", "infiniband.immdt") {
		if key := packet["infiniband.reth.r_key"]; key != "" {
			assert.EqualValues(t, to.mr.RKey(), must(strconv.ParseUint(key, 0, 32)))
			keys++
		}
		if imm := packet["infiniband.immdt"]; imm != "" {
			assert.Contains(t, imm, "0000abcd")
			immediates++
		}
	}
	assert.GreaterOrEqual(t, keys, 10, "writes, reads and atomics")
	assert.GreaterOrEqual(t, immediates, 4)
}
