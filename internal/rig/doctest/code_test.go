package doctest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../../.."

// files returns the text of the files with that extension, by path. It leaves
// out the directories that the go command does, and release archives.
func files(t *testing.T, ext string) map[string]string {
	found, tree := map[string]string{}, os.DirFS(root)
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		base := path.Base(name)
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base == "testdata" || name == "dist" || base[0] == '.' || base[0] == '_'):
			return fs.SkipDir
		case !entry.IsDir() && path.Ext(name) == ext:
			text, err := fs.ReadFile(tree, name)
			found[name] = string(text)
			return err
		}
		return nil
	}))
	return found
}

// squeezed is code without its indentation, alignment and blank lines.
func squeezed(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return b.String() + "\n"
}

func compiledSources(t *testing.T) (sources []string) {
	for _, code := range files(t, ".go") {
		if code = squeezed(code); !strings.Contains(code, "\n//go:build ignore\n") {
			sources = append(sources, code)
		}
	}
	return sources
}

var (
	goBlock       = regexp.MustCompile("(?ms)^[ \t]*```go(?:lang)?\\b.*?\n(.*?)^[ \t]*```")
	packageClause = regexp.MustCompile(`(?m)^package \w+`)
)

// checkPage returns an error for each Go block that is not compiled.
func checkPage(t *testing.T, name, page string, sources []string) (errs []error) {
	for _, at := range goBlock.FindAllStringSubmatchIndex(page, -1) {
		if err := checkBlock(t, page[at[2]:at[3]], sources); err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", name, 1+strings.Count(page[:at[0]], "\n"), err))
		}
	}
	return errs
}

func checkBlock(t *testing.T, code string, sources []string) error {
	excerpt := squeezed(code)
	if slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
		return nil
	}
	if !packageClause.MatchString(code) {
		return errors.New("the block is neither a whole program nor consecutive lines of a Go file; quote an Example")
	}
	file := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(file, []byte(code), 0o600))
	compile := exec.CommandContext(t.Context(), "go", "list", "-export", file) // compiles, and does not link
	compile.Dir = root
	if out, err := compile.CombinedOutput(); err != nil {
		return fmt.Errorf("the program does not compile: %w\n%s", err, out)
	}
	return nil
}

func TestEveryGoBlockIsCompiled(t *testing.T) {
	pages, sources := files(t, ".md"), compiledSources(t)
	require.Contains(t, pages, "docs/interfaces.md")
	for name, page := range pages {
		for _, err := range checkPage(t, name, page, sources) {
			t.Error(err)
		}
	}
}

func TestABlockThatIsNotCompiledIsFound(t *testing.T) {
	sources := []string{squeezed("func f() {\n\tone()\n\ttwo()  // why\n\tthree()\n}\n")}
	for code, faults := range map[string]int{
		"one()\r\n\r\ntwo() // why":             0,
		"one()\nthree()":                        1,
		"ne()":                                  1,
		"package main\nfunc main() {}":          0,
		"package main\nfunc main() { three() }": 1,
	} {
		assert.Len(t, checkPage(t, "page", "text\n\n  ```go\n"+code+"\n  ```\n\n```sh\nls\n```\n", sources), faults, code)
	}
}
