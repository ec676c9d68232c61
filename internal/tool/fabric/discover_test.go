package fabric_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/verbena/verbena/internal/rig/fabrictest"
	"github.com/verbena/verbena/internal/rig/leakcheck"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

type tester interface {
	require.TestingT
	Cleanup(func())
	Context() context.Context
}

func connect(t tester, model *fabrictest.Model) *fabric.Client {
	options := mad.Options{Timeout: time.Hour} // a model that is not silent always says something
	if model.Silent {
		options.Timeout = time.Second
	}
	port, err := mad.Open(model, 0, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, port.Close()) })
	return fabric.NewClient(port)
}

func discover(t tester, model *fabrictest.Model) *fabric.Topology {
	topology, err := connect(t, model).Discover(t.Context())
	require.NoError(t, err)
	return topology
}

// requirePlan checks a topology against its plan, node for node and link for link.
func requirePlan(t tester, plan *fabrictest.Plan, topology *fabric.Topology) {
	require.Empty(t, topology.Unreachable)
	require.Len(t, topology.Nodes, len(plan.Nodes))
	want, got := map[fabrictest.End]fabrictest.End{}, map[fabrictest.End]fabrictest.End{}
	for _, n := range plan.Nodes {
		for port, peer := range n.Cables {
			want[fabrictest.End{Node: n.Name, Port: port}] = peer
		}
	}
	end := func(e fabric.End) fabrictest.End {
		return fabrictest.End{Node: topology.Node(e.Node).Description, Port: int(e.Port)}
	}
	for _, l := range topology.Links {
		got[end(l.A)], got[end(l.B)] = end(l.B), end(l.A)
		require.Equal(t, "4xHDR", l.Rate())
	}
	require.Equal(t, want, got)
	require.Len(t, topology.Links, plan.Links())
}

// anyPlan draws a connected subnet, with loops, parallel cables, and hosts that
// have two ports. The tester sits at a host or at a switch.
func anyPlan(t *rapid.T) *fabrictest.Plan {
	plan, used := new(fabrictest.Plan), map[string]int{}
	cable := func(a, b string) {
		used[a]++
		aPort := used[a]
		used[b]++
		plan.Cable(a, aPort, b, used[b])
	}
	fromHost, switches := rapid.Bool().Draw(t, "from a host"), rapid.IntRange(1, 6).Draw(t, "switches")
	someSwitch := func(below int) string { return fmt.Sprint("s", rapid.IntRange(0, below-1).Draw(t, "switch")) }
	if fromHost {
		plan.Host("home", 2)
	}
	for i := range switches {
		if plan.Switch(fmt.Sprint("s", i), 30); i > 0 {
			cable(fmt.Sprint("s", i), someSwitch(i))
		}
	}
	for range rapid.IntRange(0, 6).Draw(t, "more cables") {
		cable(someSwitch(switches), someSwitch(switches))
	}
	for i := range rapid.IntRange(0, 4).Draw(t, "hosts") {
		plan.Host(fmt.Sprint("h", i), 2)
		for range rapid.IntRange(1, 2).Draw(t, "ports") {
			cable(fmt.Sprint("h", i), someSwitch(switches))
		}
	}
	for i := 0; fromHost && i < 2; i++ {
		cable("home", someSwitch(switches))
	}
	return plan
}

func TestDiscoverFindsAnySubnet(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		plan := anyPlan(t)
		requirePlan(t, plan, discover(t, fabrictest.NewModel(plan)))
	})
}

func TestDiscoverTheSmallestSubnets(t *testing.T) {
	for _, plan := range []*fabrictest.Plan{new(fabrictest.Plan).Host("a", 1), new(fabrictest.Plan).Host("a", 1).Host("b", 1).Cable("a", 1, "b", 1)} {
		requirePlan(t, plan, discover(t, fabrictest.NewModel(plan)))
	}
}

func TestWorkGrowsInStepWithTheSubnet(t *testing.T) {
	for k, nodes := range map[int]int{4: 36, 18: 1863} {
		plan := fabrictest.FatTree(k)
		require.Len(t, plan.Nodes, nodes)
		model := fabrictest.NewModel(plan)
		client, last := connect(t, model), ""
		client.Progress = func(done string) { last = done }
		topology, err := client.Discover(t.Context())
		require.NoError(t, err)
		requirePlan(t, plan, topology)
		// One query for each link, one for each of its ends, and up to three for a node.
		assert.LessOrEqual(t, model.Requests(), 3*plan.Links()+3*nodes)
		assert.Equal(t, fmt.Sprintf("%d nodes and %d links found", nodes, plan.Links()), last)
	}
}

func TestSilentLoss(t *testing.T) {
	for _, name := range []string{"leaf0", "spine0", "core1", "leaf7"} {
		synctest.Test(t, func(t *testing.T) {
			plan := fabrictest.FatTree(4)
			model := fabrictest.NewModel(plan)
			model.Silent, model.Node(name).Loss = true, 0.3
			start := time.Now()
			requirePlan(t, plan, discover(t, model))
			assert.Positive(t, time.Since(start), "nothing was lost")
		})
	}
}

func TestSilentSwitchHidesOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := fabrictest.NewModel(fabrictest.FatTree(4))
		model.Silent, model.Node("core0").MKey = true, 0x1234
		start := time.Now()
		topology := discover(t, model)
		assert.Equal(t, (2+3)*4*time.Second, time.Since(start), "a round at each of two depths, and three with its links side by side")
		assert.Len(t, topology.Nodes, 35)
		require.Len(t, topology.Unreachable, 4)
		for i, u := range topology.Unreachable {
			spine := model.Node(fmt.Sprint("spine", 2*i))
			assert.Equal(t, fabric.Unreachable{Route: u.Route, End: fabric.End{Node: spine.GUID, Port: 3}, Attribute: "NodeInfo", Reason: "no answer"}, u)
		}
	})
}

func TestProgressGoesOnWhileNodesAreSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := fabrictest.NewModel(fabrictest.FatTree(2))
		model.Silent, model.Node("host1").Loss = true, 1
		client, start := connect(t, model), time.Now()
		last := start
		client.Progress = func(string) {
			assert.LessOrEqual(t, time.Since(last), time.Second)
			last = time.Now()
		}
		_, err := client.Discover(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 16*time.Second, last.Sub(start))
	})
}

func TestSweepGoesRoundASwitchThatFailsMidway(t *testing.T) {
	// "far" is first reached through "left", which dies right after that.
	model := fabrictest.NewModel(new(fabrictest.Plan).Switch("home", 2).Switch("left", 2).Switch("right", 2).Switch("far", 3).Host("end", 1).
		Cable("home", 1, "left", 1).Cable("home", 2, "right", 1).Cable("left", 2, "far", 1).Cable("right", 2, "far", 2).Cable("far", 3, "end", 1))
	model.Node("far").Tamper = func(*mad.MAD, mad.Attribute) bool { model.Node("left").Loss = 1; return true }
	topology := discover(t, model)
	assert.Len(t, topology.Nodes, 5)
	assert.Empty(t, topology.Unreachable)
}

func TestNodesThatMisbehave(t *testing.T) {
	nodeInfo := func(change func(*mad.NodeInfo)) func(*mad.MAD, mad.Attribute) bool {
		return func(_ *mad.MAD, answer mad.Attribute) bool {
			if info, ok := answer.(*mad.NodeInfo); ok {
				change(info)
			}
			return true
		}
	}
	for want, tamper := range map[string]func(*mad.MAD, mad.Attribute) bool{
		"NodeInfo: the node claims to be of type 9":                          nodeInfo(func(n *mad.NodeInfo) { n.Type = 9 }),
		"NodeInfo: node 0x0002c90300000200 claims to be entered by port 7 o": nodeInfo(func(n *mad.NodeInfo) { n.LocalPort = 7 }),
		"NodeInfo: duplicate GUID 0x0002c90300000100: its port 1 is also at": nodeInfo(func(n *mad.NodeInfo) { n.NodeGUID = 0x0002c90300000100 }),
		"NodeInfo: duplicate GUID 0x0002c90300001100: the node at route 0,1": nodeInfo(func(n *mad.NodeInfo) { n.NodeGUID = 0x0002c90300001100 }),
		"PortInfo: no answer": func(m *mad.MAD, _ mad.Attribute) bool { return m.Attr != mad.AttrPortInfo },
	} {
		model := fabrictest.NewModel(fabrictest.FatTree(4))
		model.Node("host1").Tamper = tamper
		topology := discover(t, model)
		require.Len(t, topology.Unreachable, 1, want)
		assert.Contains(t, topology.Unreachable[0].Attribute+": "+topology.Unreachable[0].Reason, want)
		assert.GreaterOrEqual(t, len(topology.Nodes), 35)
	}
}

func TestChainLongerThanARoute(t *testing.T) {
	plan := new(fabrictest.Plan).Switch("0", 2)
	for i := 1; i < 70; i++ {
		plan.Switch(fmt.Sprint(i), 2).Cable(fmt.Sprint(i-1), 2, fmt.Sprint(i), 1)
	}
	topology := discover(t, fabrictest.NewModel(plan))
	assert.Len(t, topology.Nodes, 64)
	require.Len(t, topology.Unreachable, 1)
	assert.Equal(t, "more than 63 hops away", topology.Unreachable[0].Reason)
}

func TestSweepEndsEarly(t *testing.T) {
	for _, want := range []error{context.Canceled, mad.ErrRemoved} {
		model := fabrictest.NewModel(fabrictest.FatTree(4))
		ctx, cancel := context.WithCancel(t.Context())
		client := connect(t, model)
		client.Progress = func(string) { map[error]func(){context.Canceled: cancel, mad.ErrRemoved: model.Fail}[want]() }
		_, err := client.Discover(ctx)
		require.ErrorIs(t, err, want)
		cancel()
	}
}

func TestPortByGUIDWithoutASubnetManager(t *testing.T) {
	model := fabrictest.NewModel(new(fabrictest.Plan).Host("home", 1).Switch("s", 3).Host("twin", 2).
		Cable("home", 1, "s", 1).Cable("s", 2, "twin", 1).Cable("s", 3, "twin", 2))
	client, twin := connect(t, model), model.Node("twin")
	report, err := client.PortInfo(t.Context(), fabric.Selector{GUID: twin.GUID + 2}, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, report.Port)
	assert.Equal(t, twin.LID+1, report.Info.LID)

	report, err = client.PortInfo(t.Context(), fabric.Selector{GUID: model.Node("s").GUID, Port: new(uint8(3))}, nil)
	require.NoError(t, err)
	assert.Equal(t, "HDR", report.Speed, "port 0 has the capabilities of a switch")
	_, err = client.PortInfo(t.Context(), fabric.Selector{GUID: 5}, nil)
	require.ErrorContains(t, err, "none of the 3 nodes")
}
