package areas_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance/internal/areas"
	"github.com/verbena/verbena/internal/rig/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func ids() (all []string) {
	for _, c := range areas.Cases() {
		all = append(all, c.ID)
	}
	return all
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestCasesAreWellFormed(t *testing.T) {
	assert.GreaterOrEqual(t, len(ids()), 500)
	id, sentence := regexp.MustCompile(`^[a-z]+(/[a-z0-9]+(-[a-z0-9]+)*)+$`), regexp.MustCompile(`^[A-Z].*\.$`)
	seen, rules := map[string]bool{}, map[string]string{}
	for _, area := range areas.All() {
		assert.NotEmpty(t, area.Title, area.Name)
		for _, c := range area.Cases {
			assert.Regexp(t, id, c.ID)
			assert.Equal(t, area.Name, c.Area())
			assert.False(t, seen[c.ID], "%s is there twice", c.ID)
			assert.Empty(t, rules[c.Rule], "%s states the rule of another case", c.ID)
			seen[c.ID], rules[c.Rule] = true, c.ID
			assert.Regexp(t, sentence, c.Rule, c.ID)
			assert.NotEmpty(t, c.Source, c.ID)
			assert.NotEmpty(t, c.Needs, c.ID)
		}
	}
}

// TestIDsAreKept holds the IDs that waivers and reports may have. After adding
// cases, record them:
//
//	verbena conform --list | cut -d ' ' -f 1 | LC_ALL=C sort > testdata/ids.txt
func TestIDsAreKept(t *testing.T) {
	all := ids()
	gone := slices.DeleteFunc(strings.Fields(read(t, "testdata/ids.txt")), func(id string) bool { return slices.Contains(all, id) })
	assert.Empty(t, gone, "an ID is never renamed or removed")
}

// TestCoverageMapNamesRealCases reads every code span of the page that has a
// slash and no dot as an ID, in which * stands for any text.
func TestCoverageMapNamesRealCases(t *testing.T) {
	page, all := read(t, "../../../docs/conformance-coverage.md"), ids()
	for _, area := range areas.All() {
		assert.Contains(t, page, "| `"+area.Name+"/*` | "+area.Title+" |", "the table of areas")
	}
	for _, span := range regexp.MustCompile("`([a-z*]+/[^`. ]+)`").FindAllStringSubmatch(page, -1) {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(span[1]), `\*`, ".*") + "$")
		assert.True(t, slices.ContainsFunc(all, pattern.MatchString), "no case matches %s", span[0])
	}
}
