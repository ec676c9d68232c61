package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var sizeForm = regexp.MustCompile(`^(\d+) ?(?:([kmg])(?:ib?)?|b)?$`)

// parseSize reads a number of bytes such as 4096, 0x1000, 4k or 4 KiB. It
// refuses KB, which some take for 1,000 bytes and some for 1,024.
func parseSize(text string) (int, error) {
	digits, base, shift := strings.ToLower(strings.TrimSpace(text)), 10, 0
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	} else if m := sizeForm.FindStringSubmatch(digits); m != nil {
		digits, shift = m[1], map[string]int{"k": 10, "m": 20, "g": 30}[m[2]]
	}
	n, err := strconv.ParseUint(digits, base, 31-shift)
	if err != nil {
		return 0, fmt.Errorf("%q is not a size below 2 GiB, such as 4096, 64K or 1MiB", text)
	}
	return int(n) << shift, nil
}

// parseSizes reads sizes, and ranges FROM..TO that double, separated by commas.
func parseSizes(text string) ([]int, error) {
	var sizes []int
	for item := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(item, "..")
		if !isRange {
			last = first
		}
		from, err := parseSize(first)
		if err != nil {
			return nil, err
		}
		to, err := parseSize(last)
		if err != nil {
			return nil, err
		}
		if from < 1 || to < from {
			return nil, fmt.Errorf("%q is neither a size from 1 up nor a rising range of them", item)
		}
		for ; from < to; from *= 2 {
			sizes = append(sizes, from)
		}
		sizes = append(sizes, to)
	}
	return sizes, nil
}

// sizeFlag is a flag's value in bytes.
type sizeFlag int

func (s *sizeFlag) String() string { return strconv.Itoa(int(*s)) }
func (s *sizeFlag) Type() string   { return "BYTES" }

func (s *sizeFlag) Set(text string) error {
	n, err := parseSize(text)
	*s = sizeFlag(n)
	return err
}
