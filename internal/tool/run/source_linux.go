package run

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Where the libraries' source is in the module.
const (
	preloadDir = "internal/libibverbs/preload"
	engineDir  = "internal/libibverbs/engine"
)

// A tree is the source of the libraries. It leaves out tests, which an embed
// pattern cannot.
type tree struct {
	files fs.FS
	names []string // in lexical order
}

func readTree(files fs.FS) (tree, error) {
	t := tree{files: files}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata":
			return fs.SkipDir
		case isSource(name):
			t.names = append(t.names, name)
		}
		return nil
	})
	return t, err
}

func isSource(name string) bool {
	switch path.Ext(name) {
	case ".go", ".s", ".c", ".h", ".map", ".mod", ".sum":
		return !strings.HasSuffix(name, "_test.go")
	}
	return false
}

// filter returns the part of the tree whose names have the prefix and the suffix.
func (t tree) filter(prefix, suffix string) tree {
	part := tree{files: t.files}
	for _, name := range t.names {
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) {
			part.names = append(part.names, name)
		}
	}
	return part
}

// digest identifies the names and the contents of the files.
func (t tree) digest() (string, error) {
	hash := sha256.New()
	buffer := make([]byte, 32<<10)
	for _, name := range t.names {
		f, err := t.files.Open(name)
		if err != nil {
			return "", err
		}
		size, err := io.CopyBuffer(hash, f, buffer)
		_ = f.Close() // it was only read
		if err != nil {
			return "", err
		}
		fmt.Fprintf(hash, "\x00%s\x00%d\x00", name, size)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// extract writes the files below dir.
func (t tree) extract(dir string) error {
	for _, name := range t.names {
		data, err := fs.ReadFile(t.files, name)
		if err != nil {
			return err
		}
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(target, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
