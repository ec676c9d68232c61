package run

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	_ "github.com/verbena/verbena" // sets source.Files
	"github.com/verbena/verbena/internal/source"
)

// Libraries returns a directory with libraries that match this command and load
// on this system. If it has to build them, it first writes a line to progress.
func Libraries(ctx context.Context, progress io.Writer) (string, error) {
	p, err := newProvider(progress)
	if err != nil {
		return "", err
	}
	return p.libraries(ctx)
}

// Install writes the libraries into dir, and returns its absolute path.
func Install(ctx context.Context, dir string, progress io.Writer) (string, error) {
	p, err := newProvider(progress)
	if err != nil {
		return "", err
	}
	return p.install(ctx, dir)
}

// A provider finds or makes the libraries of one version of the source.
type provider struct {
	digest    string   // of the source
	readyMade []string // directories that may have the libraries
	progress  io.Writer

	// checkLoads returns an error unless the libraries in dir load on this system.
	checkLoads func(ctx context.Context, dir string) error
	// findBuilder returns an error if a tool is missing.
	findBuilder func() (builder, error)
}

// A builder writes the two libraries into the empty directory work.
type builder func(ctx context.Context, work string) error

func newProvider(progress io.Writer) (*provider, error) {
	loader, err := findLoader()
	if err != nil {
		return nil, err
	}
	files, err := readTree(source.Files)
	if err != nil {
		return nil, err
	}
	digest, err := files.digest()
	if err != nil {
		return nil, err
	}
	return &provider{
		digest:      digest,
		readyMade:   readyMadeDirs(),
		progress:    progress,
		checkLoads:  loader.checkLoads,
		findBuilder: func() (builder, error) { return findToolchain(files) },
	}, nil
}

// readyMadeDirs returns the directory that the environment already uses, and that
// of the release archive. The second counts only if it has the command's owner.
func readyMadeDirs() []string {
	var dirs []string
	for _, path := range preloaded() {
		if isLibibverbs(path) && filepath.IsAbs(path) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	if self, err := os.Executable(); err == nil && filepath.Base(filepath.Dir(self)) == "bin" {
		dir := filepath.Join(self, "../../lib/verbena")
		if sameOwner(self, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (p *provider) libraries(ctx context.Context) (string, error) {
	ready, whyNot := p.findReadyMade(ctx)
	if ready != "" && checkNameable(ready) == nil {
		return ready, nil
	}
	name := p.cacheName()
	caches, refusals := findCaches()
	for _, c := range caches {
		if p.usable(ctx, c.path(name)) {
			c.markUsed(name)
			return c.path(name), nil
		}
	}

	build := func(_ context.Context, work string) error { return copyLibraries(ready, work, p.digest) }
	if ready == "" {
		var err error
		build, err = p.findBuilder()
		if err != nil {
			return "", explain(whyNot, err)
		}
	}
	c, err := firstWritable(caches, refusals)
	if err != nil {
		return "", err
	}
	if ready == "" {
		fmt.Fprintf(p.progress, "verbena: building libibverbs into %s; this is done once, and can take a minute\n", c.path(name))
	}
	if err := p.fill(ctx, c, name, build); err != nil {
		return "", explain(whyNot, err)
	}
	return c.path(name), nil
}

// explain adds to the error of a build why one was needed, if that is unusual.
func explain(whyNotReadyMade, err error) error {
	if whyNotReadyMade == nil {
		return err
	}
	return fmt.Errorf("%w\n%w", whyNotReadyMade, err)
}

// findReadyMade returns a directory of usable libraries, if there is one. The
// error is about one that matches this command and does not load.
func (p *provider) findReadyMade(ctx context.Context) (dir string, whyNot error) {
	for _, dir := range p.readyMade {
		if !hasStamp(dir, p.digest) {
			continue
		}
		err := p.checkLoads(ctx, dir)
		if err == nil {
			return dir, nil
		}
		whyNot = fmt.Errorf("the ready-made libraries do not load on this system: %w", err)
	}
	return "", whyNot
}

// usable asks the loader too, because hosts with different versions of glibc may
// share a home directory.
func (p *provider) usable(ctx context.Context, dir string) bool {
	return hasStamp(dir, p.digest) && p.checkLoads(ctx, dir) == nil
}

// cacheName identifies the source, and the settings that change what is built from it.
func (p *provider) cacheName() string {
	hash := sha256.New()
	fmt.Fprintln(hash, p.digest)
	for _, name := range compilerVariables {
		fmt.Fprintf(hash, "%q\n", os.Getenv(name))
	}
	return fmt.Sprintf("%s%s-%.8x", buildPrefix, runtime.GOARCH, hash.Sum(nil))
}

// fill builds the libraries into the cache, unless another process does so first.
func (p *provider) fill(ctx context.Context, c cache, name string, build builder) error {
	unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if p.usable(ctx, c.path(name)) {
		return nil
	}
	work, err := os.MkdirTemp(string(c), workPrefix)
	if err != nil {
		return err
	}
	defer removeAll(work)

	if err := build(ctx, work); err != nil {
		return err
	}
	if err := p.checkLoads(ctx, work); err != nil {
		return fmt.Errorf("the libraries were built but do not load; $CC must compile for this system and its glibc: %w", err)
	}
	if err := copyLibraries(work, c.path(name), p.digest); err != nil {
		return err
	}
	c.prune()
	return nil
}

func (p *provider) install(ctx context.Context, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := checkInstallable(dir); err != nil {
		return "", fmt.Errorf("cannot install the libraries: %w; choose another directory", err)
	}
	from, _ := p.findReadyMade(ctx) // libraries reports why there is none
	if from == "" {
		from, err = p.libraries(ctx)
		if err != nil {
			return "", err
		}
	}
	if err := copyLibraries(from, dir, p.digest); err != nil {
		return "", fmt.Errorf("cannot install the libraries: %w", err)
	}
	return dir, nil
}

func checkInstallable(dir string) error {
	if err := checkNameable(dir); err != nil {
		return err
	}
	if !exists(filepath.Join(dir, engineFile)) {
		for _, name := range []string{preloadFile, linkFile} {
			if exists(filepath.Join(dir, name)) {
				return fmt.Errorf("%s has a %s that is not Verbena's", dir, name)
			}
		}
	}
	return checkCreatable(dir)
}
