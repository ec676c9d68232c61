package run

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/source"
)

const modulePath = "github.com/verbena/verbena"

func TestTheEmbeddedSourceHasAllThatTheLibrariesNeed(t *testing.T) {
	embedded, err := readTree(source.Files)
	require.NoError(t, err)
	needed := []string{"go.mod", "go.sum"}
	preload, err := os.ReadDir("../../../" + preloadDir)
	require.NoError(t, err)
	for _, file := range preload {
		if !file.IsDir() {
			needed = append(needed, preloadDir+"/"+file.Name())
		}
	}

	const format = `{{if not .Standard}}{{.Module.Path}} {{.ImportPath}} {{.GoFiles}} {{.CgoFiles}} {{.CFiles}} {{.HFiles}} {{.SFiles}} {{.EmbedFiles}}{{end}}`
	modules := map[string]bool{}
	drivers := map[string]bool{}
	for arch := range architectures {
		cmd := exec.Command("go", "list", "-deps", "-tags=ibverbs,netgo,osusergo", "-f", format, modulePath+"/"+engineDir)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "GOARCH="+arch)
		cmd.Stderr = t.Output()
		output, err := cmd.Output()
		require.NoError(t, err)
		for line := range strings.Lines(strings.NewReplacer("[", "", "]", "").Replace(string(output))) {
			fields := strings.Fields(line)
			modules[fields[0]] = true
			dir, ours := strings.CutPrefix(fields[1], modulePath+"/")
			if !ours {
				continue
			}
			for _, file := range fields[2:] {
				needed = append(needed, dir+"/"+file)
			}
			if filepath.Dir(dir) == "drivers" && dir != "drivers/uverbs" {
				drivers[filepath.Base(dir)] = true
			}
		}
	}
	missing := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(embedded.names, name) })
	assert.Empty(t, missing, "add them to source_linux.go at the module's root")
	assert.ElementsMatch(t, []string{modulePath, "github.com/google/uuid", "golang.org/x/sys"}, slices.Collect(maps.Keys(modules)))
	assert.ElementsMatch(t, libraryDrivers, slices.Collect(maps.Keys(drivers)))
}

func TestTheDigestFollowsTheSourceAndNotItsTests(t *testing.T) {
	digest := func(files map[string]string) string {
		fsys := fstest.MapFS{}
		for name, text := range files {
			fsys[name] = &fstest.MapFile{Data: []byte(text)}
		}
		source, err := readTree(fsys)
		require.NoError(t, err)
		digest, err := source.digest()
		require.NoError(t, err)
		return digest
	}
	base := digest(map[string]string{"a/a.go": "one", "a/b.h": "two"})
	assert.Equal(t, base, digest(map[string]string{"a/a.go": "one", "a/b.h": "two", "a/a_test.go": "x", "a/testdata/c.c": "x"}))
	assert.NotEqual(t, base, digest(map[string]string{"a/a.go": "one", "a/b.h": "too"}))
	assert.NotEqual(t, base, digest(map[string]string{"a/a.go": "one", "a/c.h": "two"}))
	assert.NotEqual(t, base, digest(map[string]string{"a/a.go": "onet", "a/b.h": "wo"}))
}
