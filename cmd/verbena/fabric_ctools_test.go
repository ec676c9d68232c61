//go:build ctools && linux

package main

import (
	"encoding/xml"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/fabrictest"
	"github.com/verbena/verbena/internal/tool/fabric"
)

// These tests run the command on ibsim, beside OpenSM and the C tools.

func onSim(t *testing.T, sim *fabrictest.Simulator, args ...string) outcome {
	t.Helper()
	return runVerbena(t, append([]string{"fabric", "--device", "ibsim:" + sim.Name}, args...)...)
}

func mustOnSim(t *testing.T, sim *fabrictest.Simulator, args ...string) outcome {
	t.Helper()
	o := onSim(t, sim, args...)
	require.Equal(t, statusOK, o.status, o.stderr)
	return o
}

// oddFabric is a fat tree with what real subnets have besides: a host with two
// ports, parallel cables, a switch cabled to itself, a router, and mixed rates.
func oddFabric() string {
	plan := fabrictest.FatTree(4)
	plan.Nodes[len(plan.Nodes)-1].Ports = 8
	plan.Switch("annex", 12).Host("twin", 2).Host("gateway", 1).Host("half", 2).
		Cable("core3", 5, "annex", 1).Cable("core3", 6, "annex", 2).Cable("annex", 3, "annex", 4).
		Cable("twin", 1, "annex", 5).Cable("twin", 2, "core3", 7).Cable("gateway", 1, "annex", 6).Cable("half", 2, "annex", 7)
	return strings.NewReplacer(
		"Hca\t1 \"gateway\"", "rtguid=0x300000\nRt\t1 \"gateway\"",
		"Switch\t12 \"annex\"", "vendid=0x2c9\ndevid=0xcafe\nSwitch\t12 \"annex\" # \"annex #2\" enhanced port 0",
		"\"annex\"[5]\n", "\"annex\"[5] w=1\n", "\"twin\"[1]\n", "\"twin\"[1] w=1\n",
		"\"annex\"[1]\n", "\"annex\"[1] s=7 e=7\n", "\"core3\"[5]\n", "\"core3\"[5] s=7 e=7\n",
		"\"annex\"[2]\n", "\"annex\"[2] s=3\n", "\"core3\"[6]\n", "\"core3\"[6] s=3\n",
	).Replace(plan.Netfile())
}

// netfileRecords returns the text of each node, in no particular order.
func netfileRecords(text string) []string {
	records := strings.Split(strings.TrimSpace(regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(text, "")), "\n\n")
	slices.Sort(records)
	return records
}

// toolFields reads the "Name:....value" lines of a C tool.
func toolFields(text string) map[string]string {
	fields := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^(\w+):\.+(.*)$`).FindAllStringSubmatch(text, -1) {
		fields[m[1]] = m[2]
	}
	return fields
}

func TestFabricOnOpenSM(t *testing.T) {
	sim := fabrictest.StartSimulator(t, oddFabric())
	sim.StartSM(t)
	topology := decodeJSON[fabric.Topology](t, mustOnSim(t, sim, "discover", "--json"))
	require.Len(t, topology.Nodes, 40)
	require.Len(t, topology.Links, 55)
	node := func(description string) *fabric.Node {
		return topology.Nodes[slices.IndexFunc(topology.Nodes, func(n *fabric.Node) bool { return n.Description == description })]
	}
	theirs := sim.Tool(t, "ibnetdiscover")

	t.Run("discovery equals ibnetdiscover's", func(t *testing.T) {
		for _, feature := range []string{"1xSDR", "4xDDR", "4xHDR", "enhanced port 0", "rtguid="} {
			require.Contains(t, theirs, feature, "the subnet is not as varied as was meant")
		}
		assert.Equal(t, netfileRecords(theirs), netfileRecords(mustOnSim(t, sim, "discover", "--format", "ibnetdiscover").stdout))
		for _, text := range []string{theirs, sim.Tool(t, "ibnetdiscover", "--grouping", "--full")} {
			assert.Equal(t, "No differences.\n", mustOnSim(t, sim, "discover", "--diff", fabricFile(t, text)).stdout)
		}
	})

	t.Run("a sweep from a switch finds the same", func(t *testing.T) {
		o := runVerbena(t, "fabric", "discover", "--format", "ibnetdiscover", "--device", "ibsim:"+sim.Name+",node=spine5")
		assert.Equal(t, netfileRecords(theirs), netfileRecords(o.stdout), o.stderr)
	})

	t.Run("ibsim loads our topology", func(t *testing.T) {
		names := fabricFile(t, fmt.Sprintf("%v w=0 lid 9 @x \\\n", node("leaf1").GUID))
		second := fabrictest.StartSimulator(t, mustOnSim(t, sim, "discover", "--format", "ibnetdiscover", "--node-name-map", names).stdout)
		second.StartSM(t)
		loaded, err := fabric.ParseTopology(second.Tool(t, "ibnetdiscover"))
		require.NoError(t, err)
		assert.Equal(t, topology.Links, loaded.Links)
		require.Len(t, loaded.Nodes, len(topology.Nodes))
		assert.Equal(t, `w=0 lid 9 @x \`, loaded.Node(node("leaf1").GUID).Description)
	})

	t.Run("PortInfo equals smpquery's", func(t *testing.T) {
		for _, c := range []struct {
			node string
			port uint8
		}{{"host0", 1}, {"host9", 1}, {"twin", 1}, {"annex #2", 0}, {"annex #2", 1}, {"annex #2", 2}, {"annex #2", 12}} {
			n, port := node(c.node), fmt.Sprint(c.port)
			addressed := n.Ports[0]
			byLID := sim.Tool(t, "smpquery", "portinfo", fmt.Sprint(addressed.LID), port)
			comparePortInfo(t, byLID, mustOnSim(t, sim, "portinfo", "--json", "--lid", fmt.Sprint(addressed.LID), "--port", port))
			comparePortInfo(t, byLID, mustOnSim(t, sim, "portinfo", "--json", "--guid", addressed.GUID.String(), "--port", port))
			comparePortInfo(t, sim.Tool(t, "smpquery", "-D", "portinfo", n.Route.String(), port),
				mustOnSim(t, sim, "portinfo", "--json", "--route", n.Route.String(), "--port", port))
		}
	})

	t.Run("counters equal perfquery's", func(t *testing.T) {
		// Queries of the switch do not pass through this port, so its counters stand still.
		target := []string{fmt.Sprint(node("leaf7").Ports[0].LID), "2"}
		basic := map[string]string{
			"SymbolErrorCounter": "symbol_errors", "LinkErrorRecoveryCounter": "link_error_recoveries", "LinkDownedCounter": "link_downed",
			"PortRcvErrors": "rcv_errors", "PortRcvRemotePhysicalErrors": "rcv_remote_physical_errors",
			"PortRcvSwitchRelayErrors": "rcv_switch_relay_errors", "PortXmitDiscards": "xmit_discards",
			"PortXmitConstraintErrors": "xmit_constraint_errors", "PortRcvConstraintErrors": "rcv_constraint_errors",
			"LocalLinkIntegrityErrors": "local_link_integrity_errors", "ExcessiveBufferOverrunErrors": "excessive_buffer_overruns",
			"VL15Dropped": "vl15_dropped", "PortXmitWait": "xmit_wait",
		}
		extended := map[string]string{
			"PortXmitData": "xmit_data", "PortRcvData": "rcv_data", "PortXmitPkts": "xmit_packets", "PortRcvPkts": "rcv_packets",
			"PortUnicastXmitPkts": "unicast_xmit_packets", "PortUnicastRcvPkts": "unicast_rcv_packets",
			"PortMulticastXmitPkts": "multicast_xmit_packets", "PortMulticastRcvPkts": "multicast_rcv_packets",
		}
		value := uint64(0)
		for name := range basic {
			value++
			sim.Console(t, `PerformanceSet "leaf7"[2] PortCounters.%s=%d`, name, value)
		}
		for name := range extended {
			value++
			sim.Console(t, `PerformanceSet "leaf7"[2] PortCountersExtended.%s=%d`, name, 1<<40+value)
		}
		errors := decodeJSON[fabric.CounterReport](t, mustOnSim(t, sim, "counters", "--all", "--errors", "--nonzero", "--json"))
		require.Len(t, errors.Ports, 1)
		assert.Equal(t, "leaf7", errors.Ports[0].Description)

		perfquery := func() map[string]uint64 {
			counters := map[string]uint64{}
			for _, read := range []struct {
				names map[string]string
				args  []string
			}{{basic, target}, {extended, append([]string{"-x"}, target...)}} {
				fields := toolFields(sim.Tool(t, "perfquery", read.args...))
				for name, ours := range read.names {
					n, err := strconv.ParseUint(fields[name], 10, 64)
					require.NoError(t, err, name)
					counters[ours] = n
				}
			}
			return counters
		}
		want := perfquery()
		for name, n := range want {
			// ibsim answers with 64 bytes of data, which end before this counter.
			require.Equal(t, name == "multicast_rcv_packets", n == 0, name)
		}
		ours := func(more ...string) map[string]uint64 {
			o := mustOnSim(t, sim, append([]string{"counters", "--json", "--lid", target[0], "--port", target[1]}, more...)...)
			return decodeJSON[fabric.CounterReport](t, o).Ports[0].Counters
		}
		assert.Equal(t, want, ours())

		// Only what is shown is cleared.
		for name := range ours("--errors", "--reset") {
			want[name] = 0
		}
		assert.Equal(t, want, perfquery())
		assert.Equal(t, want, ours("--reset"))
		after := perfquery()
		delete(after, "rcv_packets") // ibsim 0.10 clears the packets sent a second time in its place
		for name, n := range after {
			assert.Zero(t, n, name)
		}
	})
}

// comparePortInfo checks every field that smpquery prints.
func comparePortInfo(t *testing.T, smpquery string, o outcome) {
	t.Helper()
	ours := decodeJSON[fabric.PortReport](t, o).Fields
	names := map[string]string{
		"GidPrefix": "gid_prefix", "Lid": "lid", "SMLid": "sm_lid", "CapMask": "capability_mask", "DiagCode": "diag_code",
		"MkeyLeasePeriod": "mkey_lease_period", "LocalPort": "local_port", "LinkWidthEnabled": "link_width_enabled",
		"LinkWidthSupported": "link_width_supported", "LinkWidthActive": "link_width_active", "LinkSpeedSupported": "link_speed_supported",
		"LinkState": "state", "PhysLinkState": "physical_state", "LinkDownDefState": "link_down_default_state",
		"ProtectBits": "mkey_protect_bits", "LMC": "lmc", "LinkSpeedActive": "link_speed_active", "LinkSpeedEnabled": "link_speed_enabled",
		"NeighborMTU": "neighbor_mtu", "SMSL": "sm_service_level", "VLCap": "vl_cap", "InitType": "init_type", "VLHighLimit": "vl_high_limit",
		"VLArbHighCap": "vl_arbitration_high_cap", "VLArbLowCap": "vl_arbitration_low_cap", "InitReply": "init_type_reply", "MtuCap": "mtu_cap",
		"VLStallCount": "vl_stall_count", "HoqLife": "hoq_life", "OperVLs": "operational_vls", "PartEnforceInb": "partition_enforcement_inbound",
		"PartEnforceOutb": "partition_enforcement_outbound", "FilterRawInb": "filter_raw_inbound", "FilterRawOutb": "filter_raw_outbound",
		"MkeyViolations": "mkey_violations", "PkeyViolations": "pkey_violations", "QkeyViolations": "qkey_violations", "GuidCap": "guid_cap",
		"ClientReregister": "client_reregister", "McastPkeyTrapSuppressionEnabled": "multicast_pkey_trap_suppression",
		"SubnetTimeout": "subnet_timeout", "RespTimeVal": "resp_time_value", "LocalPhysErr": "local_phy_errors", "OverrunErr": "overrun_errors",
		"MaxCreditHint": "max_credit_hint", "RoundTrip": "link_round_trip_latency", "CapabilityMask2": "capability_mask2",
		"LinkSpeedExtActive": "link_speed_ext_active", "LinkSpeedExtSupported": "link_speed_ext_supported", "LinkSpeedExtEnabled": "link_speed_ext_enabled",
	}
	spelling := strings.NewReplacer(" (IBA extension)", "", " or ", "|", "2.5 Gbps", "SDR", "5.0 Gbps", "DDR", "10.0 Gbps", "QDR", "14.0625 Gbps", "FDR",
		"25.78125 Gbps", "EDR", "53.125 Gbps", "HDR", "No Extended Speed", "0", "VL0-7", "4", "VL0", "1", "Initialize", "Init", "true", "1", "false", "0")
	normal := func(text string) string {
		text = spelling.Replace(text)
		if n, err := strconv.ParseUint(text, 0, 64); err == nil {
			return strconv.FormatUint(n, 10)
		}
		return text
	}
	fields := toolFields(smpquery)
	delete(fields, "Mkey") // neither shows it
	require.Len(t, fields, len(names))
	for name, value := range fields {
		require.Contains(t, ours, names[name], name)
		assert.Equal(t, normal(value), normal(fmt.Sprint(ours[names[name]])), "%s in\n%s", name, smpquery[:40])
	}
}

func TestFabricFaultsOnOpenSM(t *testing.T) {
	plan := fabrictest.FatTree(4)
	sim := fabrictest.StartSimulator(t, plan.Netfile())
	sim.StartSM(t)
	good := mustOnSim(t, sim, "discover", "--format", "ibnetdiscover").stdout
	saved := []string{good, mustOnSim(t, sim, "discover", "--json").stdout, sim.Tool(t, "ibnetdiscover"), plan.Netfile()}

	// Every datagram passes leaf0; spine0 has others beside it; leaf5 has hosts behind it.
	for _, name := range []string{"leaf0", "spine0", "leaf5"} {
		t.Run("30% loss on "+name, func(t *testing.T) {
			sim.Console(t, `Error %q 30`, name)
			defer sim.Console(t, `Error %q 0`, name)
			o := mustOnSim(t, sim, "discover", "--format", "ibnetdiscover", "-v")
			assert.Equal(t, good, o.stdout)
			assert.Contains(t, o.stderr, "sending again", "nothing was lost")
		})
	}

	t.Run("a node never answers", func(t *testing.T) {
		sim.Console(t, `Error "host7" 100`)
		defer sim.Console(t, `Error "host7" 0`)
		o := onSim(t, sim, "discover", "--json")
		assert.Equal(t, statusFailed, o.status)
		assert.Regexp(t, `unreachable: the node beyond port 2 of 0x\w+ "leaf3" \(route 0,1,.*,2\): no answer`, o.stderr)
		topology := decodeJSON[fabric.Topology](t, o)
		assert.Len(t, topology.Nodes, len(plan.Nodes)-1)
		assert.Len(t, topology.Unreachable, 1)
	})

	t.Run("a link is pulled", func(t *testing.T) {
		sim.Console(t, `Unlink "spine3"[4]`)
		for _, text := range saved {
			o := onSim(t, sim, "discover", "--diff", fabricFile(t, text))
			assert.Equal(t, statusFailed, o.status)
			assert.Regexp(t, `^- link 0x\w+ "(spine3" port 4|core3" port 2) -- 0x\w+ "(core3" port 2|spine3" port 4)\n$`, o.stdout)
		}
	})
}

func TestFabricWithoutSMOnIbsim(t *testing.T) {
	sim := fabrictest.StartSimulator(t, fabrictest.FatTree(4).Netfile())
	topology := decodeJSON[fabric.Topology](t, mustOnSim(t, sim, "discover", "--json"))
	require.Len(t, topology.Nodes, 36)
	far := topology.Nodes[15]
	assert.Contains(t, mustOnSim(t, sim, "portinfo", "--guid", far.Ports[0].GUID.String()).stdout, `"`+far.Description+`"`)
	o := onSim(t, sim, "counters")
	assert.Equal(t, statusFailed, o.status)
	assert.Contains(t, o.stderr, "is a subnet manager running?")
}

func TestFabricFormatsInTheirOwnParsers(t *testing.T) {
	model := useModel(t, fabrictest.FatTree(2))
	model.Node("host1").Description = hostileDescription
	const shown = `a"b\N\l&lt;<b>=#\x1b[2J\n\u009b\u202e\xff`

	dot := exec.CommandContext(t.Context(), "dot", "-Tsvg")
	dot.Stdin = strings.NewReader(onModel(t, "discover", "--format", "dot").stdout)
	svg, err := dot.Output()
	require.NoError(t, err)
	var drawing struct {
		Texts []string `xml:"g>g>text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawing))
	assert.Contains(t, drawing.Texts, shown)

	parser := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", `import sys
from prometheus_client.parser import text_string_to_metric_families as parse
for family in parse(sys.stdin.read()):
    for sample in family.samples:
        print(family.type, sample.name, sample.labels.get("node"))`)
	parser.Stdin = strings.NewReader(onModel(t, "counters", "--all", "--format", "prometheus").stdout)
	samples, err := parser.CombinedOutput()
	require.NoError(t, err, "%s", samples)
	assert.Contains(t, string(samples), "counter verbena_port_symbol_errors_total "+shown+"\n")
}
