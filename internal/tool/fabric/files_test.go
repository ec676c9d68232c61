package fabric_test

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/verbena/verbena/internal/rig/fabrictest"
	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
)

// seeded checks a property on the same cases each time, unless -rapid.seed is given.
func seeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, property)
}

func written[T any](t require.TestingT, write func(io.Writer, T) error, value T) string {
	var out strings.Builder
	require.NoError(t, write(&out, value))
	return out.String()
}

// readsAlike checks a file in each of the ways that people save it.
func readsAlike[T any](t *testing.T, clean string, parse func(string) (T, error)) T {
	t.Helper()
	want, err := parse(clean)
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines":       "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n\n"),
		"no blank lines":    strings.ReplaceAll(clean, "\n\n", "\n"),
		"comments":          "# saved on Monday\r\n" + strings.ReplaceAll(clean, "\n", "\n  # a \"note\" [1]\r\n"),
		"indented":          "  " + strings.ReplaceAll(clean, "\n", " \n\t"),
		"spaces for tabs":   strings.ReplaceAll(clean, "\t", "    "),
		"no final line end": strings.TrimSpace(clean),
		"byte order mark":   "\ufeff" + clean,
		"UTF-16":            utf16,
	} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		got, err := fabric.ReadFile(path, parse)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
	return want
}

func refuses[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, message := range cases {
		_, err := parse(text)
		assert.ErrorContains(t, err, message, text)
	}
}

const nameMap = "0x0002c90300000100\t\"rack #1, café\"  # the first\n0X2C90300000201 plain name # the second\n0002:c903:0000:0300 \"leaf\"\n"

func TestNameMap(t *testing.T) {
	names := readsAlike(t, nameMap, fabric.ParseNameMap)
	topology := discover(t, fabrictest.NewModel(fabrictest.FatTree(2)))
	topology.Rename(names)
	for i, want := range []string{"rack #1, café", "plain name", "leaf", "spine0"} {
		assert.Equal(t, want, topology.Nodes[i].Label())
	}
	refuses(t, fabric.ParseNameMap, map[string]string{
		"\n1234 \"a\"":           `line 2: "1234" is not a GUID`,
		"0x1":                    "has no name",
		`0x1 "a`:                 "must end with one",
		`0x1 "a" b`:              "must end with one",
		"0x1 a\n0x1 a\n0x01 b\n": `line 3: 0x0000000000000001 is named "b" here and "a" above`,
	})
}

func TestKeys(t *testing.T) {
	assert.Equal(t, fabric.Keys{M: 0xdeadbeef00000001, SM: 1, V: 42},
		readsAlike(t, "m_key = 0xDEADBEEF00000001 # old\nSM_Key\t1\nexport VERBENA_V_KEY=\"42\"\n", fabric.ParseKeys))
	for _, text := range []string{"0x5ec2e7", "mkey 0x5ec2e7", "m_key 5ec2e7", "m_key 0x5ec2e75ec2e75ec2e7", "m_key 1\nm_key 0x5ec2e7", "m_key 010"} {
		_, err := fabric.ParseKeys(text)
		require.ErrorContains(t, err, "line ")
		assert.NotContains(t, err.Error(), "5ec2e7")
	}
	refuses(t, fabric.ParseKeys, map[string]string{"": "no key", "# m_key = 1\n": "no key"})
	keys, err := fabric.KeysFromEnv(func(name string) string { return map[string]string{"VERBENA_SM_KEY": " 0x10\r"}[name] })
	require.NoError(t, err)
	assert.Equal(t, fabric.Keys{SM: 16}, keys)
	_, err = fabric.KeysFromEnv(func(name string) string { return map[string]string{"VERBENA_V_KEY": "x"}[name] })
	require.ErrorContains(t, err, "$VERBENA_V_KEY")
}

func savedForms(t require.TestingT, plan *fabrictest.Plan, topology *fabric.Topology) []string {
	return []string{written(t, termtext.WriteJSON, topology), written(t, fabric.WriteNetfile, topology), plan.Netfile()}
}

func TestTopologyAsPeopleSaveIt(t *testing.T) {
	plan := fabrictest.FatTree(2)
	for _, text := range savedForms(t, plan, discover(t, fabrictest.NewModel(plan))) {
		assert.Len(t, readsAlike(t, text, fabric.ParseTopology).Links, 6)
	}
}

func TestSavedTopologyReadsBack(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		plan := anyPlan(t)
		topology := discover(t, fabrictest.NewModel(plan))
		for _, text := range savedForms(t, plan, topology) {
			saved, err := fabric.ParseTopology(text)
			require.NoError(t, err)
			diff, err := fabric.Compare(saved, topology, nil)
			require.NoError(t, err)
			require.Zero(t, diff.Count())
		}
		// No description can break out of its comment.
		for _, n := range topology.Nodes {
			n.Description = rapid.StringOfN(rapid.SampledFrom([]rune("\"#=[]() \n\r\tlid14xQDR\u2028é")), 0, 80, -1).Draw(t, "description")
		}
		saved, err := fabric.ParseTopology(written(t, fabric.WriteNetfile, topology))
		require.NoError(t, err)
		require.Equal(t, topology.Links, saved.Links)
	})
}

func TestBadTopologies(t *testing.T) {
	const two = "Switch 4 \"a\"\nSwitch 4 \"b\"\n"
	const nodes = `{"format_version": 1, "nodes": [{"guid": "0x1", "type": "ca"}`
	refuses(t, fabric.ParseTopology, map[string]string{
		"# nothing\n":                          "no nodes",
		"GUID TYPE LID\n":                      `line 1: "GUID TYPE LID" is not a node`,
		"# Verbena topology, format 2\n" + two: "format 2",
		"caguid=zz":                            "line 1: caguid",
		"Switch 300 \"a\"":                     "1 to 254 ports",
		"[1] \"a\"[1]":                         "before any node",
		two + "Ca 1 \"a\"":                     `line 3: node "a" is listed twice`,
		two + "[5] \"a\"[1]":                   "line 3: the node has ports 1 to 4",
		two + "[1] \"a\"[5]":                   `line 3: "a" has ports 1 to 4`,
		two + "[1] \"c\"[1]":                   `line 3: the file has no node "c"`,
		two + "[1] \"a\"[1]\n[2] \"a\"[1]":     "line 4: line 3 has put another link",
		"{\n\n,":                               "line 3: invalid character",
		"{\n\"format_version\": 1.5}":          "line 2: format_version cannot be the number 1.5",
		nodes + ",\n{\"num_ports\": \"2\"}]}":  "line 2: nodes.num_ports cannot be the string",
		`{"nodes": []}`:                        "no format_version",
		`{"format_version": 2, "nodes": 7}`:    "format 2",
		nodes + `, null]}`:                     "null",
		nodes + `, {"guid": "0x2"}]}`:          "not ca, switch or router",
		nodes + `], "links": [{"a": {"guid": "0x1"}, "b": {"guid": "0x2"}}]}`: "not among the nodes",
	})
}

func TestDiff(t *testing.T) {
	plan := func(host string, port int) *fabrictest.Plan {
		return new(fabrictest.Plan).Host("home", 1).Switch("s", 4).Host("mover", 1).Host(host, 1).
			Cable("home", 1, "s", 1).Cable("mover", 1, "s", port).Cable(host, 1, "s", 4)
	}
	old := discover(t, fabrictest.NewModel(plan("old", 2)))
	old.Links[0].Width = "8x"
	model := fabrictest.NewModel(plan("new", 3))
	model.Node("new").GUID = 0x99
	now := discover(t, model)

	diff, err := fabric.Compare(old, now, fabric.NameMap{0x0002c90300000400: "retired"})
	require.NoError(t, err)
	assert.Equal(t, `- ca 0x0002c90300000400 "retired"
+ ca 0x0000000000000099 "new"
- link 0x0002c90300000200 "s" port 2 -- 0x0002c90300000300 "mover" port 1
- link 0x0002c90300000200 "s" port 4 -- 0x0002c90300000400 "retired" port 1
+ link 0x0000000000000099 "new" port 1 -- 0x0002c90300000200 "s" port 4
+ link 0x0002c90300000200 "s" port 3 -- 0x0002c90300000300 "mover" port 1
! link 0x0002c90300000100 "home" port 1 -- 0x0002c90300000200 "s" port 1: was 8xHDR, is 4xHDR
`, written(t, fabric.WriteDiff, diff))

	planned, err := fabric.ParseTopology(plan("old", 3).Netfile())
	require.NoError(t, err)
	diff, err = fabric.Compare(planned, now, nil)
	require.NoError(t, err)
	assert.Equal(t, []fabric.DiffNode{{Type: fabric.CA, Name: "old"}}, diff.RemovedNodes)
	assert.Equal(t, 4, diff.Count())

	now.Node(0x99).Description = "mover"
	_, err = fabric.Compare(planned, now, nil)
	require.ErrorContains(t, err, "2 nodes are called that")
}

// fuzzLines checks that a parser of lines makes nothing of their ends, nor of
// comments and blank lines between them.
func fuzzLines[T any](f *testing.F, parse func(string) (T, error)) {
	f.Fuzz(func(t *testing.T, text string) {
		want, wantErr := parse(text)
		got, err := parse(strings.ReplaceAll(text, "\n", "\r\n\r\n# note\r\n"))
		require.Equal(t, wantErr == nil, err == nil)
		require.Equal(t, want, got)
	})
}

func FuzzNameMap(f *testing.F) {
	f.Add(nameMap)
	f.Add("0x1 \"a\n0x1 b")
	fuzzLines(f, fabric.ParseNameMap)
}

func FuzzKeys(f *testing.F) {
	f.Add("m_key=0x1\nexport VERBENA_SM_KEY='2' # old\n")
	f.Add("v_key 010")
	fuzzLines(f, fabric.ParseKeys)
}

func FuzzTopology(f *testing.F) {
	f.Add(fabrictest.FatTree(2).Netfile())
	f.Add("switchguid=0x5(5)\nSwitch 2 \"S-0000000000000005\" # \"s\" base port 0 lid 1 lmc 0\n[1] \"h\"[1](7) # \"h\" lid 2 4xEDR\nCa 1 \"h\"\n")
	f.Add(`{"format_version":1,"nodes":[{"guid":"0x1","type":"switch","ports":[{"number":1}]}],"links":[{"a":{"guid":"0x1","port":1},"b":{"guid":"0x1","port":2}}]}`)
	other := &fabric.Topology{Nodes: []*fabric.Node{{GUID: mad.GUID(1), Description: "h"}}}
	f.Fuzz(func(t *testing.T, text string) {
		topology, err := fabric.ParseTopology(text)
		if err != nil {
			return
		}
		for _, write := range []func(io.Writer, *fabric.Topology) error{fabric.WriteTable, fabric.WriteNetfile, fabric.WriteGraphviz} {
			written(t, write, topology)
		}
		if diff, err := fabric.Compare(topology, other, nil); err == nil {
			assert.NotContains(t, written(t, fabric.WriteDiff, diff), "\x1b")
		}
	})
}
