package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A machine has a home and a directory for temporary files, and a compiler whose
// "libraries" are text files. They load unless they say "newer glibc".
type machine struct {
	home, temp  string
	builds      atomic.Int32
	duringBuild func() error
}

func newMachine(t *testing.T) *machine {
	m := &machine{home: privateDir(t), temp: privateDir(t), duringBuild: func() error { return nil }}
	t.Setenv("HOME", m.home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("TMPDIR", m.temp)
	return m
}

// privateDir returns a directory that is good for a cache, whatever the umask.
func privateDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o700))
	return dir
}

func (m *machine) cache() string { return filepath.Join(m.home, ".cache/verbena") }
func (m *machine) tempCache() string {
	return filepath.Join(m.temp, "verbena-"+strconv.Itoa(os.Geteuid()))
}

func (m *machine) provider(digest string, readyMade ...string) *provider {
	build := func(_ context.Context, work string) error {
		m.builds.Add(1)
		return errors.Join(writeLibraries(work, "built from "+digest), m.duringBuild())
	}
	checkLoads := func(_ context.Context, dir string) error {
		text, err := os.ReadFile(filepath.Join(dir, engineFile))
		if string(text) == "newer glibc" {
			return errors.New("version GLIBC_9 not found")
		}
		return err
	}
	return &provider{
		digest: digest, readyMade: readyMade, progress: io.Discard,
		checkLoads: checkLoads, findBuilder: func() (builder, error) { return build, nil },
	}
}

func (m *machine) libraries(t *testing.T, digest string, readyMade ...string) string {
	t.Helper()
	dir, err := m.provider(digest, readyMade...).libraries(t.Context())
	require.NoError(t, err)
	return dir
}

func writeLibraries(dir, text string) error {
	return errors.Join(
		os.WriteFile(filepath.Join(dir, preloadFile), []byte(text), 0o600),
		os.WriteFile(filepath.Join(dir, engineFile), []byte(text), 0o600),
	)
}

// shipLibraries makes a directory of ready-made libraries.
func shipLibraries(t *testing.T, name, digest, text string) string {
	from := t.TempDir()
	dir := filepath.Join(t.TempDir(), name)
	require.NoError(t, writeLibraries(from, text))
	require.NoError(t, copyLibraries(from, dir, digest))
	return dir
}

func contents(t *testing.T, dir string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, linkFile))
	require.NoError(t, err)
	return string(text)
}

func names(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestOnlyTheFirstUseBuilds(t *testing.T) {
	m := newMachine(t)
	var progress strings.Builder
	p := m.provider("v1")
	p.progress = &progress
	for range 2 {
		dir, err := p.libraries(t.Context())
		require.NoError(t, err)
		assert.Equal(t, m.cache(), filepath.Dir(dir))
		assert.Equal(t, "built from v1", contents(t, dir))
	}
	assert.EqualValues(t, 1, m.builds.Load())
	assert.Equal(t, 1, strings.Count(progress.String(), "\n"))
}

func TestOtherSourceOrFlagsGetABuildOfTheirOwn(t *testing.T) {
	m := newMachine(t)
	dirs := map[string]bool{m.libraries(t, "v1"): true, m.libraries(t, "v2"): true}
	for _, name := range []string{"CC", "CGO_CFLAGS"} {
		t.Setenv(name, "something else")
		dirs[m.libraries(t, "v1")] = true
	}
	assert.Len(t, dirs, 4)
}

func TestSeveralAtOnceBuildOnce(t *testing.T) {
	const starters = 6
	m := newMachine(t)
	var needBuild, done sync.WaitGroup
	needBuild.Add(starters)
	m.duringBuild = func() error { needBuild.Wait(); return nil }
	for range starters {
		p := m.provider("v1")
		find := p.findBuilder
		p.findBuilder = func() (builder, error) { needBuild.Done(); return find() }
		done.Go(func() {
			dir, err := p.libraries(t.Context())
			assert.NoError(t, err)
			assert.FileExists(t, filepath.Join(dir, engineFile))
		})
	}
	done.Wait()
	assert.EqualValues(t, 1, m.builds.Load())
}

func TestWaitingForAnotherBuildCanBeInterrupted(t *testing.T) {
	m := newMachine(t)
	require.NoError(t, cache(m.cache()).create())
	unlock, err := cache(m.cache()).lock(t.Context())
	require.NoError(t, err)
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = m.provider("v1").libraries(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAFailedBuildLeavesNothing(t *testing.T) {
	m := newMachine(t)
	p := m.provider("v1")
	p.findBuilder = func() (builder, error) {
		return func(_ context.Context, work string) error {
			require.NoError(t, os.MkdirAll(work+"/read-only/module", 0o700))
			require.NoError(t, os.Chmod(work+"/read-only", 0o500))
			return syscall.ENOSPC
		}, nil
	}
	_, err := p.libraries(t.Context())
	assert.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, []string{"lock"}, names(t, m.cache()))
}

func TestADamagedBuildIsReplaced(t *testing.T) {
	for name, damage := range map[string]func(dir string) error{
		"no stamp":    func(dir string) error { return os.Remove(filepath.Join(dir, stampFile)) },
		"no engine":   func(dir string) error { return os.Remove(filepath.Join(dir, engineFile)) },
		"newer glibc": func(dir string) error { return writeLibraries(dir, "newer glibc") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			require.NoError(t, damage(m.libraries(t, "v1")))
			assert.Equal(t, "built from v1", contents(t, m.libraries(t, "v1")))
			assert.EqualValues(t, 2, m.builds.Load())
		})
	}
}

func TestOldBuildsArePruned(t *testing.T) {
	m := newMachine(t)
	var dirs []string
	for i := range keptBuilds + 2 {
		dirs = append(dirs, m.libraries(t, fmt.Sprint("v", i)))
	}
	for i, dir := range dirs {
		// Chtimes fails if a recent build was pruned.
		require.NoError(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-2*keptFor+time.Duration(i)*time.Hour)))
	}
	m.libraries(t, "v0")
	m.libraries(t, "new")
	for i, dir := range dirs {
		assert.Equal(t, i == 0 || i > 3, exists(dir), "build %d", i)
	}
}

func TestAnUnfitHomeIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, m *machine){
		"none":        func(t *testing.T, _ *machine) { t.Setenv("HOME", "") },
		"a space":     func(t *testing.T, m *machine) { t.Setenv("HOME", m.home+"/my home") },
		"a colon":     func(t *testing.T, m *machine) { t.Setenv("XDG_CACHE_HOME", m.home+"/a:b") },
		"unwritable":  func(t *testing.T, _ *machine) { t.Setenv("HOME", os.DevNull) },
		"open cache":  func(t *testing.T, m *machine) { require.NoError(t, os.Chmod(m.cache(), 0o777|os.ModeSticky)) },
		"open parent": func(t *testing.T, m *machine) { require.NoError(t, os.Chmod(m.home, 0o770)) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.libraries(t, "v1")
			spoil(t, m)
			assert.Equal(t, m.tempCache(), filepath.Dir(m.libraries(t, "v1")))
			assert.Equal(t, m.tempCache(), filepath.Dir(m.libraries(t, "v1")))
			assert.EqualValues(t, 2, m.builds.Load())
		})
	}
}

func TestWithNoPlaceTheErrorSaysWhy(t *testing.T) {
	m := newMachine(t)
	t.Setenv("HOME", m.home+"/my home")
	require.NoError(t, os.Chmod(m.temp, 0o777))
	_, err := m.provider("v1").libraries(t.Context())
	assert.ErrorContains(t, err, "set XDG_CACHE_HOME")
	assert.ErrorContains(t, err, "contains ' '")
	assert.ErrorContains(t, err, "other users can write to "+m.temp)
}

func TestReadyMadeLibraries(t *testing.T) {
	m := newMachine(t)
	good := shipLibraries(t, "lib", "v1", "shipped")
	stale := shipLibraries(t, "lib", "v0", "shipped")
	tooNew := shipLibraries(t, "lib", "v1", "newer glibc")
	assert.Equal(t, good, m.libraries(t, "v1", stale, tooNew, good))
	assert.NoDirExists(t, m.cache())

	noTools := m.provider("v1", tooNew)
	noTools.findBuilder = func() (builder, error) { return nil, errors.New("no Go") }
	_, err := noTools.libraries(t.Context())
	assert.ErrorContains(t, err, "GLIBC_9")
	assert.ErrorContains(t, err, "no Go")

	assert.Equal(t, "built from v1", contents(t, m.libraries(t, "v1", stale, tooNew)))
}

func TestReadyMadeLibrariesBehindASpaceAreCopied(t *testing.T) {
	m := newMachine(t)
	dir := m.libraries(t, "v1", shipLibraries(t, "my lib", "v1", "shipped"))
	assert.Equal(t, m.cache(), filepath.Dir(dir))
	assert.Equal(t, "shipped", contents(t, dir))
}

func TestInstallIsReadableByAll(t *testing.T) {
	m := newMachine(t)
	defer syscall.Umask(syscall.Umask(0o077))
	t.Chdir(m.home)
	dir, err := m.provider("v1").install(t.Context(), "opt/verbena")
	require.NoError(t, err)
	require.Equal(t, m.home+"/opt/verbena", dir)
	assert.ElementsMatch(t, []string{preloadFile, linkFile, engineFile, stampFile}, names(t, dir))
	for _, name := range append(names(t, dir), ".", "..") {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.EqualValues(t, 0o044, info.Mode()&0o066, name)
	}
}

func TestInstallLeavesOpenFilesAlone(t *testing.T) {
	m := newMachine(t)
	dir := shipLibraries(t, "lib", "v1", "old")
	inUse, err := os.Open(filepath.Join(dir, engineFile))
	require.NoError(t, err)
	defer inUse.Close()

	_, err = m.provider("v2").install(t.Context(), dir)
	require.NoError(t, err)
	assert.Equal(t, "built from v2", contents(t, dir))
	assert.True(t, hasStamp(dir, "v2"))
	text, err := io.ReadAll(inUse)
	require.NoError(t, err)
	assert.Equal(t, "old", string(text))
}

func TestInstallRefusesBeforeItBuilds(t *testing.T) {
	m := newMachine(t)
	system := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(system, preloadFile), nil, 0o600))
	for dir, message := range map[string]string{
		system:             "not Verbena's",
		m.home + "/a b":    "contains ' '",
		m.home + "/a:b":    "contains ':'",
		m.home + "/$LIB":   "contains '$'",
		os.DevNull + "/in": "not a directory",
		os.DevNull:         "not a directory",
	} {
		_, err := m.provider("v1").install(t.Context(), dir)
		assert.ErrorContains(t, err, message)
	}
	assert.Zero(t, m.builds.Load())
}
