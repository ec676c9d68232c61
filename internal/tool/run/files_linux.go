package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// The files in a directory of libraries.
const (
	preloadFile = "libibverbs.so.1"
	linkFile    = "libibverbs.so"
	engineFile  = "libverbena.so"
	stampFile   = "libverbena.sum" // the digest of the source
)

// hasStamp reports whether the libraries in dir come from the source with that digest.
func hasStamp(dir, digest string) bool {
	stamp, err := os.ReadFile(filepath.Join(dir, stampFile))
	return err == nil && strings.TrimSpace(string(stamp)) == digest
}

// copyLibraries puts the libraries of one directory into another, readable by
// all. It renames whole files into place, so a program that has the old ones
// mapped goes on, and one that starts meanwhile finds no partial file.
func copyLibraries(from, to, digest string) error {
	if err := makeReadableDir(to); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(to, ".verbena-")
	if err != nil {
		return err
	}
	defer removeAll(staging)

	for _, name := range []string{engineFile, preloadFile} {
		data, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := writeFile(filepath.Join(staging, name), data, 0o755); err != nil {
			return err
		}
	}
	if err := os.Symlink(preloadFile, filepath.Join(staging, linkFile)); err != nil {
		return err
	}
	if err := writeFile(filepath.Join(staging, stampFile), []byte(digest+"\n"), 0o644); err != nil {
		return err
	}
	// While the files are of two versions, no stamp may vouch for them.
	if !hasStamp(to, digest) {
		_ = os.Truncate(filepath.Join(to, stampFile), 0) // there may be none
	}
	for _, name := range []string{engineFile, preloadFile, linkFile, stampFile} {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// writeFile creates a file on disk, with the mode whatever the umask.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Chmod(mode), f.Sync(), f.Close())
}

// makeReadableDir is os.MkdirAll with the mode 0755 whatever the umask. It leaves
// the directories that exist as they are.
func makeReadableDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeReadableDir(filepath.Dir(dir)); err != nil {
		return err
	}
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// removeAll removes temporary files. What it leaves behind does no harm.
func removeAll(dir string) {
	// Go makes the directories of a module cache read-only.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}

// nearestExisting returns path, or the first of its parents that exists.
func nearestExisting(path string) string {
	for {
		_, err := os.Lstat(path)
		parent := filepath.Dir(path)
		if !errors.Is(err, fs.ErrNotExist) || parent == path {
			return path
		}
		path = parent
	}
}

// checkWritable returns an error if this user can neither write nor create the file.
func checkWritable(file string) error {
	err := unix.Access(file, unix.W_OK)
	if errors.Is(err, unix.ENOENT) {
		err = unix.Access(filepath.Dir(file), unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	return nil
}

// checkCreatable returns an error unless this user can create dir, or write in it.
func checkCreatable(dir string) error {
	// The "." fails what is not a directory.
	if err := unix.Access(nearestExisting(dir)+"/.", unix.W_OK); err != nil {
		return fmt.Errorf("cannot write %s: %w", dir, err)
	}
	return nil
}

// mountedWith reports whether the file system of path has a flag such as ST_NOEXEC.
func mountedWith(path string, flag int64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && int64(stat.Flags)&flag != 0 //nolint:unconvert // the type varies by architecture
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
