package plugin

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// binaryPrefix keeps a mistyped directory from having all its programs run.
const binaryPrefix = "verbena-driver-"

// binariesAt returns the absolute paths of the binaries, each once.
func binariesAt(paths []string) (all []string, err error) {
	if len(paths) == 0 || slices.Contains(paths, "") {
		return nil, errors.New("the path of a plugin is missing")
	}
	for _, path := range paths {
		found, err := binariesIn(path)
		if err != nil {
			return nil, err
		}
		for _, binary := range found {
			if !slices.Contains(all, binary) {
				all = append(all, binary)
			}
		}
	}
	return all, nil
}

func binariesIn(path string) (found []string, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case isProgram(info):
		return []string{path}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s: %w: it is not an executable file", path, ErrNotPlugin)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), binaryPrefix) {
			continue
		}
		binary := filepath.Join(path, entry.Name())
		if info, err := os.Stat(binary); err != nil {
			return nil, err
		} else if isProgram(info) {
			found = append(found, binary)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s: %w: the directory has no executable file named %s*", path, ErrNotPlugin, binaryPrefix)
	}
	return found, nil
}

func isProgram(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Mode()&0o111 != 0 }

// pins are checksums in lower-case hexadecimal.
type pins []string

func parsePins(given []string) (p pins, err error) {
	for _, text := range given {
		sum := ""
		if fields := strings.Fields(strings.TrimPrefix(text, "\uFEFF")); len(fields) > 0 {
			sum = strings.ToLower(fields[0])
		}
		if raw, err := hex.DecodeString(sum); err != nil || len(raw) != sha256.Size {
			return nil, fmt.Errorf("%.80q is not a SHA-256 checksum, which has 64 hexadecimal digits", text)
		}
		p = append(p, sum)
	}
	return p, nil
}

func (p pins) verify(path string) error {
	if len(p) == 0 {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); !slices.Contains(p, sum) {
		return fmt.Errorf("%w: the file has %s, and the pin is %s", ErrChecksum, sum, strings.Join(p, " or "))
	}
	return nil
}
