package memprobe

import (
	"bufio"
	"os"
	"strconv"
	"strings"
)

// mapping is a line of /proc/self/maps.
type mapping struct {
	start, end         uintptr
	readable, writable bool
	anonymous          bool // private and without a file, so that the kernel can always back it
}

// readMappings returns the mappings between two addresses, cut to fit. It leaves
// out those that it cannot read.
func readMappings(path string, start, end uintptr) []mapping {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	var found []mapping
	for lines := bufio.NewScanner(file); lines.Scan(); {
		m, ok := parseMapping(lines.Text())
		if !ok || m.end <= start {
			continue
		}
		if m.start >= end {
			break
		}
		m.start = max(m.start, start)
		m.end = min(m.end, end)
		found = append(found, m)
	}
	return found
}

// parseMapping reads "START-END RIGHTS OFFSET DEVICE INODE [PATH]".
func parseMapping(line string) (mapping, bool) {
	fields := strings.Fields(line)
	if len(fields) < 5 || len(fields[1]) != 4 {
		return mapping{}, false
	}
	from, to, _ := strings.Cut(fields[0], "-")
	start, startErr := strconv.ParseUint(from, 16, strconv.IntSize)
	end, endErr := strconv.ParseUint(to, 16, strconv.IntSize)
	rights := fields[1]
	return mapping{
		start:     uintptr(start),
		end:       uintptr(end),
		readable:  rights[0] == 'r',
		writable:  rights[1] == 'w',
		anonymous: rights[3] == 'p' && fields[4] == "0",
	}, startErr == nil && endErr == nil
}
