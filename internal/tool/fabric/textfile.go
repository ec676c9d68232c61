package fabric

import (
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is twice the JSON of the largest subnet that there can be.
const maxFileSize = 256 << 20

// ReadFile parses a text file. An error names the file.
func ReadFile[T any](path string, parse func(text string) (T, error)) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileSize+1))
	switch {
	case err != nil:
		return value, err
	case len(data) > maxFileSize:
		return value, fmt.Errorf("%s: the file is larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	if value, err = parse(string(data)); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// lines yields the lines that are not blank, trimmed, with their numbers.
func lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(lineEnds.Replace(text)) {
			number++
			if line = strings.TrimSpace(line); line != "" && !yield(number, line) {
				return
			}
		}
	}
}
