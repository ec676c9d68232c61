package run

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// FindProgram returns the file that a shell would run for name. It refuses one
// that would not load the libraries, and so would find no device or the wrong one.
func FindProgram(name string) (string, error) {
	path, err := lookPath(name)
	if err != nil {
		return "", err
	}
	if err := checkProgram(path); err != nil {
		return "", fmt.Errorf("%w %s: %w", ErrCannotRun, path, err)
	}
	return path, nil
}

// lookPath differs from exec.LookPath in telling a program that is not there from
// one that is not executable, and in obeying a $PATH that has relative entries.
func lookPath(name string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = searchPath(name)
	}
	failure := fmt.Errorf("%s: %w", name, ErrNotFound)
	for _, path := range candidates {
		err := unix.Access(path, unix.X_OK)
		if isDir(path) {
			err = unix.EISDIR
		}
		if err == nil {
			return path, nil
		}
		if !errors.Is(err, unix.ENOENT) {
			failure = fmt.Errorf("%w %s: %w", ErrCannotRun, path, err)
		}
	}
	return "", failure
}

// searchPath returns the files of that name in the directories of $PATH.
func searchPath(name string) []string {
	dirs, isSet := os.LookupEnv("PATH")
	if !isSet {
		dirs = "/bin:/usr/bin"
	}
	var files []string
	for dir := range strings.SplitSeq(dirs, ":") {
		path := filepath.Join(dir, name)
		if exists(path) && !isDir(path) {
			files = append(files, path)
		}
	}
	return files
}

func checkProgram(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return unix.EACCES
	}
	if self, err := os.Stat("/proc/self/exe"); err == nil && os.SameFile(self, info) {
		return nil // "verbena run" may be nested
	}
	program, err := elf.Open(path)
	if err != nil {
		return nil // a script, or a file that only exec can judge
	}
	defer program.Close()

	launcher := "If it only starts other programs, use 'verbena run -- env " + filepath.Base(path) + " ...'"
	l := loaderOf(program)
	switch {
	case program.Class != elf.ELFCLASS64 || program.Machine != architectures[runtime.GOARCH].machine:
		return fmt.Errorf("it is built for %v (%v), and the libraries for %s; build it for %[3]s, or use a verbena of its architecture",
			program.Machine, program.Class, runtime.GOARCH)
	case l == "" && !isLoader(program):
		return errors.New("it is linked statically, so it cannot load Verbena's libibverbs; link it dynamically. " + launcher)
	case l.isMusl():
		return errors.New("it is linked against musl, which cannot load Verbena's libraries; build it against glibc")
	}
	if privilege := gainedPrivilege(path, info); privilege != "" {
		return fmt.Errorf("it %s, so the loader would ignore LD_PRELOAD; run a plain copy of it, since the userspace device needs no privilege. "+
			"For sudo, put it first: 'sudo verbena run ...'", privilege)
	}
	return nil
}

// isLoader reports whether a program is glibc's loader, which can be run by hand.
func isLoader(program *elf.File) bool {
	names, _ := program.DynString(elf.DT_SONAME) // a static program has none
	return len(names) > 0 && strings.HasPrefix(names[0], "ld-linux")
}

// gainedPrivilege says why the kernel would start the program in secure mode, if it would.
func gainedPrivilege(path string, info fs.FileInfo) string {
	if mountedWith(path, unix.ST_NOSUID) {
		return ""
	}
	if size, err := unix.Getxattr(path, "security.capability", nil); err == nil && size > 0 && os.Getuid() != 0 {
		return "has file capabilities"
	}
	if ignored, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); ignored == 1 {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	switch {
	case info.Mode()&fs.ModeSetuid != 0 && int(stat.Uid) != os.Getuid():
		return "is setuid"
	case info.Mode()&fs.ModeSetgid != 0 && int(stat.Gid) != os.Getgid():
		return "is setgid"
	}
	return ""
}
