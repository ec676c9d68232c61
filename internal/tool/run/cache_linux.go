package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	buildPrefix = "run-"  // of a directory of libraries
	workPrefix  = "work-" // of a build in progress

	// A build stays while it is among the most recently used, or has been used
	// recently: a program that still runs may load it again, in a child.
	keptBuilds = 4
	keptFor    = 7 * 24 * time.Hour
)

// A cache is a directory of builds that no other user can change.
type cache string

func (c cache) path(name string) string { return filepath.Join(string(c), name) }

// findCaches returns the caches of this user, best first, and the reasons why
// other places cannot be one. It creates nothing.
func findCaches() (caches []cache, refusals []error) {
	var places []string
	if dir, err := os.UserCacheDir(); err == nil {
		places = append(places, filepath.Join(dir, "verbena"))
	}
	places = append(places, filepath.Join(os.TempDir(), "verbena-"+strconv.Itoa(os.Geteuid())))
	for _, place := range places {
		c, err := checkCache(place)
		if err != nil {
			refusals = append(refusals, err)
			continue
		}
		caches = append(caches, c)
	}
	return caches, refusals
}

// checkCache returns the cache at dir, which need not exist. Its path is free of
// symbolic links, so that what was checked is what programs load from.
func checkCache(dir string) (cache, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	existing := nearestExisting(dir)
	resolved, err := filepath.EvalSymlinks(existing)
	if err != nil {
		return "", err
	}
	dir = filepath.Join(resolved, strings.TrimPrefix(dir, existing))
	if err := checkNameable(dir); err != nil {
		return "", err
	}
	if mountedWith(resolved, unix.ST_NOEXEC) {
		return "", fmt.Errorf("%s is mounted noexec", resolved)
	}
	for path := resolved; path != "/"; path = filepath.Dir(path) {
		if err := checkTrusted(path, path == dir); err != nil {
			return "", err
		}
	}
	return cache(dir), nil
}

// checkTrusted returns an error if another user could replace what is in dir.
// Above the cache, a sticky directory such as /tmp is safe.
func checkTrusted(dir string, isCache bool) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	// In a user namespace, the owner of / may appear as another number than 0.
	if uid := owner(info); uid != os.Geteuid() && uid != 0 && !sameOwner(dir, "/") {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	protected := info.Mode()&fs.ModeSticky != 0 && !isCache
	if info.Mode()&0o022 != 0 && !protected {
		return fmt.Errorf("other users can write to %s", dir)
	}
	return nil
}

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func sameOwner(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && owner(infoA) == owner(infoB)
}

// firstWritable creates and returns the best of the caches that this user can write.
func firstWritable(caches []cache, refusals []error) (cache, error) {
	for _, c := range caches {
		err := c.create()
		if err == nil {
			return c, nil
		}
		refusals = append(refusals, err)
	}
	return "", fmt.Errorf("there is no place for the libraries; set XDG_CACHE_HOME to a directory of your own:\n%w", errors.Join(refusals...))
}

func (c cache) create() error {
	if err := os.MkdirAll(filepath.Dir(string(c)), 0o700); err != nil {
		return err
	}
	if err := makeReadableDir(string(c)); err != nil {
		return err
	}
	// Another user may have created it since it was checked.
	resolved, err := checkCache(string(c))
	if err != nil {
		return err
	}
	if resolved != c {
		return fmt.Errorf("%s has become a symbolic link", c)
	}
	return checkCreatable(string(c))
}

// lock waits until no other process builds in the cache, and then removes the work
// of builds that were killed. The kernel releases the lock of a process that dies.
//
// Where the file system has no locks it returns at once. Builds then repeat each
// other's work, and are still right.
func (c cache) lock(ctx context.Context) (unlock func(), err error) {
	f, err := os.OpenFile(c.path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() } // nothing was written
	// A blocking flock could not be interrupted.
	for errors.Is(tryLock(f), unix.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	if tryLock(f) == nil {
		for _, work := range c.list(workPrefix) {
			removeAll(c.path(work.Name()))
		}
	}
	return unlock, nil
}

func tryLock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// list returns the entries whose names have the prefix, most recently used first.
func (c cache) list(prefix string) []fs.FileInfo {
	entries, _ := os.ReadDir(string(c)) // only cleaning depends on it
	var infos []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), prefix) {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return infos
}

// markUsed keeps a build from being pruned.
func (c cache) markUsed(name string) {
	_ = os.Chtimes(c.path(name), time.Time{}, time.Now()) // the cache may be read-only
}

// prune removes old builds.
func (c cache) prune() {
	for i, build := range c.list(buildPrefix) {
		if i >= keptBuilds && time.Since(build.ModTime()) > keptFor {
			removeAll(c.path(build.Name()))
		}
	}
}
