package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/fabrictest"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/registry"
)

const hostileDescription = "a\"b\\N\\l&lt;<b>=#\x1b[2J\n\u009b\u202e\xff"

// useModel makes "model:" the name of a subnet for the rest of the test.
func useModel(t *testing.T, plan *fabrictest.Plan) *fabrictest.Model {
	t.Helper()
	model := fabrictest.NewModel(plan)
	registry.Register(registry.Driver{
		Name:    "model",
		Devices: func(context.Context) ([]registry.Info, error) { return nil, nil },
		Open: func(context.Context, string) (*registry.Device, error) {
			return registry.NewDevice(registry.Info{Name: "subnet"}, model, iface.NewSet(nil)), nil
		},
	})
	t.Cleanup(func() { registry.Default.Unregister("model") })
	return model
}

func onModel(t *testing.T, args ...string) outcome {
	t.Helper()
	return runVerbena(t, append([]string{"fabric", "--device", "model:"}, args...)...)
}

func fabricFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFabricPorts(t *testing.T) {
	useModel(t, fabrictest.FatTree(2))
	assert.Regexp(t, `model:subnet +1 +0x0002c90300000101 +Active +InfiniBand +1 `, onModel(t, "ports").stdout)
	assert.Equal(t, "0x0002c90300000101", decodeJSON[[]map[string]any](t, onModel(t, "ports", "--json"))[0]["guid"])
}

func TestFabricDiscoverJSON(t *testing.T) {
	useModel(t, fabrictest.FatTree(2))
	got := decodeJSON[map[string]any](t, onModel(t, "discover", "--json"))
	assert.Subset(t, got["nodes"].([]any)[0], map[string]any{"guid": "0x0002c90300000100", "type": "ca", "description": "host0"})
	assert.Len(t, got["links"], 6)
	assert.Equal(t, []any{}, got["unreachable"])
}

func TestFabricSilentNode(t *testing.T) {
	model := useModel(t, fabrictest.FatTree(2))
	model.Node("host1").Loss = 1
	for _, args := range [][]string{{"discover"}, {"discover", "--format", "dot"}, {"counters", "--all"}} {
		o := onModel(t, args...)
		assert.Equal(t, statusFailed, o.status)
		assert.Contains(t, o.stdout, "leaf1")
		assert.Contains(t, o.stderr, `unreachable: the node beyond port 1 of 0x0002c90300000500 "leaf1" (route 0,1,2,2,2,1,1): no answer`)
	}
}

func TestFabricDiff(t *testing.T) {
	model := useModel(t, fabrictest.FatTree(4))
	saved := fabricFile(t, onModel(t, "discover", "--json").stdout)
	assert.Equal(t, outcome{statusOK, "No differences.\n", ""}, onModel(t, "discover", "--diff", saved))

	model.Unplug("leaf2", 3)
	names := fabricFile(t, fmt.Sprintf("%v \"rack 3\"\n", model.Node("leaf2").GUID))
	assert.Equal(t, outcome{statusFailed, `- link 0x0002c90300001500 "rack 3" port 3 -- 0x0002c90300001600 "spine2" port 1` + "\n", ""},
		onModel(t, "discover", "--diff", saved, "--node-name-map", names))
	assert.Len(t, decodeJSON[fabric.Diff](t, onModel(t, "discover", "--diff", saved, "--json")).RemovedLinks, 1)
}

func TestFabricKeys(t *testing.T) {
	const key = "0x5ec2e75ec2e7"
	useModel(t, fabrictest.FatTree(2)).Node("leaf0").MKey = 0x5ec2e75ec2e7
	query := []string{"portinfo", "--route", "0,1", "-vv"}

	o := onModel(t, query...)
	assert.Equal(t, statusFailed, o.status)
	assert.Contains(t, o.stderr, "M_Key")

	fromFile := onModel(t, append(query, "--key-file", fabricFile(t, "m_key = "+key+"\n"))...)
	t.Setenv("VERBENA_M_KEY", key)
	for _, o := range []outcome{fromFile, onModel(t, query...), onModel(t, append(query, "--json")...)} {
		assert.Equal(t, statusOK, o.status, o.stderr)
		assert.Contains(t, o.stdout, "leaf0")
		assert.NotContains(t, o.stdout+o.stderr, key[2:])
		assert.NotContains(t, o.stdout+o.stderr, fmt.Sprint(0x5ec2e75ec2e7))
	}
}

func TestFabricDescriptionsStayText(t *testing.T) {
	model := useModel(t, fabrictest.FatTree(2))
	saved := fabricFile(t, onModel(t, "discover", "--json").stdout)
	commands := []string{
		"discover", "discover --json", "discover --format dot", "discover --format ibnetdiscover", "discover --diff " + saved,
		"portinfo --route 0,1", "portinfo --route 0,1 --json", "counters --all", "counters --all --json", "counters --all --format prometheus",
	}
	model.Unplug("leaf0", 2)
	lineCounts := map[string]int{}
	for _, command := range commands {
		lineCounts[command] = strings.Count(onModel(t, strings.Fields(command)...).stdout, "\n")
	}
	model.Node("leaf0").Description = hostileDescription
	for _, command := range commands {
		out := onModel(t, strings.Fields(command)...).stdout
		assert.Contains(t, out, "[2J", command)
		assert.Equal(t, lineCounts[command], strings.Count(out, "\n"), command)
		assert.True(t, utf8.ValidString(out), command)
		assert.Equal(t, -1, strings.IndexFunc(out, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }), command)
	}
	described := decodeJSON[fabric.PortReport](t, onModel(t, "portinfo", "--route", "0,1", "--json")).Description
	assert.Equal(t, strings.ToValidUTF8(hostileDescription, "\ufffd"), described)
}

func TestFabricWrongUsage(t *testing.T) {
	model := useModel(t, fabrictest.FatTree(2))
	for message, args := range map[string][]string{
		"name the port with --lid":       {"portinfo", "7"},
		"LID is from 1 to 49151":         {"portinfo", "--lid", "0"},
		"not a GUID":                     {"portinfo", "--guid", "1234"},
		"must start with 0":              {"portinfo", "--route", "1,3"},
		"none of the others can be":      {"counters", "--all", "--lid", "1"},
		"the formats are":                {"discover", "--format", "xml"},
		"exclude each other":             {"discover", "--format", "dot", "--json"},
		"--diff takes a file":            {"discover", "--diff", ""},
		"has no nodes":                   {"discover", "--diff", fabricFile(t, "")},
		"--node-name-map: open":          {"discover", "--node-name-map", filepath.Join(t.TempDir(), "absent")},
		"line 2: expected m_key":         {"discover", "--key-file", fabricFile(t, "\n0x1234\n")},
		"above zero":                     {"discover", "--window", "0"},
		"must be from 0 to 4096":         {"discover", "--window", "5000"},
		"has no port 3":                  {"discover", "--local-port", "3"},
		"the device has 0x0002c90300000": {"discover", "--local-port", "0x99"},
	} {
		o := onModel(t, args...)
		assert.Equal(t, statusUsage, o.status, args)
		assert.Contains(t, o.stderr, message)
		assert.Empty(t, o.stdout)
	}
	assert.Zero(t, model.Requests(), "a wrong command line sent datagrams")

	o := onModel(t, "counters", "--route", "0,1", "--port", "9")
	assert.Equal(t, statusUsage, o.status)
	assert.Contains(t, o.stderr, "has ports 0 to 2")
}

func TestSweepProgress(t *testing.T) {
	for terminal, want := range map[bool]string{false: "second\n", true: "\rsecond\x1b[K\r\x1b[K"} {
		var out strings.Builder
		p := &sweepProgress{w: &out, terminal: terminal, next: time.Now().Add(time.Hour)}
		p.show("first")
		p.next = time.Time{}
		p.show("second")
		p.clear()
		assert.Equal(t, want, out.String())
	}
}

func TestFabricOnTheUserspaceDevice(t *testing.T) {
	report := decodeJSON[fabric.CounterReport](t, runVerbena(t, "fabric", "counters", "--json", "--nonzero"))
	require.Len(t, report.Ports, 1)
	assert.Positive(t, report.Ports[0].Counters["rcv_packets"])
	assert.NotContains(t, report.Ports[0].Counters, "rcv_errors")

	o := runVerbena(t, "fabric", "discover")
	assert.Equal(t, statusUsage, o.status)
	assert.Contains(t, o.stderr, "this needs an InfiniBand port")
}
