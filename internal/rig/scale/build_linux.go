package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	// releasedCommit is the build that today's must work with.
	releasedCommit = "a957b7608ad5beb9d361f9eb1eb63de7e21afa23"
	// buildsVariable names the directory of the two builds, inside the namespace.
	buildsVariable = "VERBENA_SCALE_BUILDS"

	// The builds, by the names of their directories.
	released = "released"
	current  = "current"

	// streamSource is the peer for rsocket, which no command of verbena uses.
	streamSource = "internal/rig/scale/testdata/stream"
)

// buildBoth builds the commands verbena and stream into dir twice: from a commit
// of the repository's history, and from its working tree.
func buildBoth(dir, commit string) error {
	root, err := output("", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return fmt.Errorf("the released build comes from git history, so run this in a clone: %w", err)
	}
	if _, err := output(root, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return fmt.Errorf("the history lacks the released commit %s; in a shallow clone, run git fetch --unshallow: %w", commit, err)
	}
	source := filepath.Join(dir, "source")
	archive := filepath.Join(dir, "source.tar")
	// With -trimpath, the two builds share what is compiled with each other and with later runs.
	build := func(tree, name, stream string) []string {
		return []string{"go", "-C", tree, "build", "-trimpath", "-buildvcs=false", "-o", filepath.Join(dir, name) + "/", "./cmd/verbena", "./" + stream}
	}
	for _, args := range [][]string{
		{"git", "archive", "--prefix", "source/", "--output", archive, commit},
		{"tar", "-x", "-f", archive, "-C", dir},
		{"cp", "-R", streamSource, filepath.Join(source, "stream")},
		build(source, released, "stream"),
		build(root, current, streamSource),
	} {
		if _, err := output(root, args...); err != nil {
			return err
		}
	}
	return nil
}

// output runs a command in dir, and returns what it printed.
func output(dir string, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOWORK=off")
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(complaints.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
