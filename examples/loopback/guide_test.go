package loopback_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestGuide follows the guide: each listing must be in the file that it names, and each
// command must succeed here.
func TestGuide(t *testing.T) {
	guide := read(t, "../../docs/writing-a-driver.md")
	words := func(s string) string { return strings.Join(strings.Fields(s), " ") }

	listings := regexp.MustCompile("(?s)/examples/(\\S+)\\):\n\n```\\w+\n(.*?)```").FindAllStringSubmatch(guide, -1)
	if want := strings.Count(guide, "```") / 2; len(listings) != want || want == 0 {
		t.Fatalf("%d of the %d listings name their file", len(listings), want)
	}
	for _, listing := range listings {
		if !strings.Contains(words(read(t, "../"+listing[1])), words(listing[2])) {
			t.Errorf("%s does not have this listing:\n%s", listing[1], listing[2])
		}
	}

	reports := t.TempDir()
	for _, line := range regexp.MustCompile(`(?m)^    (go .*)$`).FindAllStringSubmatch(guide, -1) {
		args := strings.Fields(strings.NewReplacer("'", "", "DIRECTORY", reports).Replace(line[1]))
		out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput()
		if err != nil || strings.Contains(string(out), "no tests to run") {
			t.Errorf("%s: %v\n%s", line[1], err, out)
		}
	}
	if page := read(t, filepath.Join(reports, "report.html")); !strings.Contains(page, "Passed: conformance of loopback:loop0") {
		t.Error("the report does not say that the driver passed")
	}
}
