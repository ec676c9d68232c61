package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
)

// fewCases selects some cases with one end and some with two.
const fewCases = "^pd/"

func waiverFile(t *testing.T, id, expect string) string {
	path := filepath.Join(t.TempDir(), "it's waived.yaml")
	text := fmt.Sprintf("version: 1\nwaivers:\n  - case: %s\n    expect: %s\n    reason: staged\n", id, expect)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func firstOfFew() string {
	return conformance.Options{Match: regexp.MustCompile(fewCases)}.Cases()[0].ID
}

func TestConformList(t *testing.T) {
	o := runVerbena(t, "conform", "--list", "--device", "none-is-needed")
	require.Equal(t, statusOK, o.status, o)
	assert.Equal(t, len(conformance.Cases()), strings.Count(o.stdout, "\n"))

	list := decodeJSON[struct {
		Version      int `json:"format_version"`
		Capabilities []string
		Cases        []conformance.Case
	}](t, runVerbena(t, "conform", "--list", "--json", "--run", fewCases))
	assert.Equal(t, 1, list.Version)
	assert.Contains(t, list.Capabilities, "rc")
	assert.Equal(t, conformance.Options{Match: regexp.MustCompile(fewCases)}.Cases(), list.Cases)
}

func TestConformWritesItsReports(t *testing.T) {
	junit, page := filepath.Join(t.TempDir(), "junit.xml"), filepath.Join(t.TempDir(), "report.html")
	o := runVerbena(t, "conform", "--run", fewCases, "--json", "--junit", junit, "--html", page,
		"--seed", "5", "--require", "RC, srq", "--waivers", waiverFile(t, firstOfFew(), "skip"))
	require.Equal(t, statusOK, o.status, o)
	assert.Empty(t, o.stderr, "progress is for terminals")
	r := decodeJSON[conformance.Report](t, o)
	assert.Equal(t, conformance.Totals{Passed: len(r.Cases) - 1, Skipped: 1}, r.Totals)
	assert.EqualValues(t, 5, r.Seed)
	assert.Equal(t, "rxe", r.Device.Driver)
	require.NotEmpty(t, r.Figures)
	for _, f := range r.Figures {
		assert.Positive(t, f.NsPerOp, f.Name)
	}
	for path, want := range map[string]string{junit: `<testcase name="` + firstOfFew(), page: r.Figures[0].Description} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(text), want)
	}
}

func TestConformPrintsACommandThatRerunsAFailure(t *testing.T) {
	o := runVerbena(t, "conform", "--run", fewCases, "--seed", "9", "--waivers", waiverFile(t, firstOfFew(), "fail"))
	require.Equal(t, statusFailed, o.status, o)
	assert.Contains(t, o.stdout, "FAIL  "+firstOfFew()+"\n      unexpected pass")
	rerun := regexp.MustCompile(`rerun:  verbena (.*)`).FindStringSubmatch(o.stdout)
	require.NotNil(t, rerun, o.stdout)
	assert.Contains(t, rerun[1], "--device=rxe:")
	if runtime.GOOS == "windows" {
		return // the command is for a POSIX shell
	}

	out, _ := exec.CommandContext(t.Context(), "/bin/sh", "-c", `"$0" `+rerun[1]+" --json", os.Args[0]).Output()
	var r conformance.Report
	require.NoError(t, json.Unmarshal(out, &r))
	require.Len(t, r.Cases, 1)
	assert.True(t, r.Cases[0].UnexpectedPass)
	assert.EqualValues(t, 9, r.Seed)
}

func TestConformWrongUsage(t *testing.T) {
	dir := t.TempDir()
	waivers, kept := waiverFile(t, "pd/*", "skip"), filepath.Join(dir, "kept.xml")
	require.NoError(t, os.WriteFile(kept, []byte("last night's"), 0o600))
	for message, args := range map[string][]string{
		"--run: error parsing":      {"--run", "("},
		"no case has an ID":         {"--run", "nothing-at-all"},
		"the capabilities are":      {"--require", "teleport"},
		"must be above 0\n":         {"--timeout-scale", "0"},
		"at most 1000":              {"--timeout-scale", "1e9"},
		"cannot be negative":        {"--gid-index", "-1"},
		"choose cases with --run":   {"pd/"},
		`line 4: expect is "flaky"`: {"--waivers", waiverFile(t, "pd/*", "flaky")},
		"missing.yaml":              {"--waivers", filepath.Join(dir, "missing.yaml")},
		"--html: open":              {"--html", filepath.Join(dir, "missing", "report.html")},
		"name the same file":        {"--waivers", waivers, "--junit", waivers},
		"no such device":            {"--device", "nothing0", "--junit", kept, "--html", filepath.Join(dir, "new.html")},
		"the peer device":           {"--peer-device", "nothing0"},
		"not beside --listen":       {"--listen", "--run", "pd/"},
		"--listen needs an address": {"--listen="},
		"--peer needs a value":      {"--peer="},
		"--require needs a value":   {"--require", ""},
		"--junit needs a value":     {"--junit="},
	} {
		o := runVerbena(t, append([]string{"conform"}, args...)...)
		assert.Equal(t, statusUsage, o.status, args)
		assert.Contains(t, o.stderr, message)
		assert.Empty(t, o.stdout)
	}
	text, err := os.ReadFile(kept)
	require.NoError(t, err)
	assert.Equal(t, "last night's", string(text))
	assert.NoFileExists(t, filepath.Join(dir, "new.html"))
}

func TestConformFacesAPeer(t *testing.T) {
	listener := startVerbena(t, "conform", "--listen", "127.0.0.1:0")
	var address []string
	require.Eventually(t, func() bool {
		address = regexp.MustCompile(`address=(\S+) `).FindStringSubmatch(listener.stderr.String())
		return address != nil
	}, time.Minute, time.Millisecond)

	for _, peer := range [][]string{{"--peer", address[1]}, {"--peer-device", "rxe:", "--in-process"}} {
		o := runVerbena(t, append([]string{"conform", "--json", "--run", fewCases}, peer...)...)
		require.Equal(t, statusOK, o.status, o)
		r := decodeJSON[conformance.Report](t, o)
		assert.Equal(t, "rxe", r.Peer.Driver)
		assert.Contains(t, o.stdout, `"responder": "passed"`)
	}
	listener.interrupt()
	assert.Equal(t, statusOK, listener.wait().status)
}

func TestAWorkerGetsEveryFlag(t *testing.T) {
	var got []string
	root, sub := &cobra.Command{}, &cobra.Command{Use: "sub", Run: func(cmd *cobra.Command, _ []string) {
		got = givenFlags(cmd, func(name string) bool { return name != "left" })
	}}
	root.AddCommand(sub)
	root.PersistentFlags().StringArray("global", nil, "")
	root.PersistentFlags().String("unset", "default", "")
	sub.Flags().BoolP("verbose", "v", false, "")
	sub.Flags().Bool("left", false, "")
	root.SetArgs([]string{"--global", "a,b", "sub", "-v", "--left", "--global", "-c d"})
	require.NoError(t, root.Execute())
	assert.Equal(t, []string{"--global=a,b", "--global=-c d", "--verbose=true"}, got)
}

func TestProgressStaysOnOneLine(t *testing.T) {
	var terminal strings.Builder
	v := conformView{out: &terminal, live: &terminal, width: func() int { return 48 }, total: 4}
	v.result(conformance.Result{Status: conformance.Passed})
	v.result(conformance.Result{Case: conformance.Case{ID: "a/b"}, Status: conformance.Failed, Message: "got \x1b[2J"})
	v.running("area/a-name-that-would-wrap")
	assert.True(t, strings.HasPrefix(terminal.String(), "\r\x1b[KFAIL  a/b\n      got \\x1b[2J\n"), terminal.String())
	assert.True(t, strings.HasSuffix(terminal.String(), "\n\r[##########..........] 2/4, 1 failed  area/a-na\x1b[K"), terminal.String())
}
