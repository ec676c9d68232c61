package fabric

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/verbena/verbena/mad"
)

// NameMap gives nodes, by GUID, the names that their operators know them by.
type NameMap map[mad.GUID]string

// of returns the name of a node, which may also be listed under a port's GUID.
func (m NameMap) of(n *Node) string {
	name := m[n.GUID]
	for _, p := range n.Ports {
		if name == "" && p.GUID != 0 {
			name = m[p.GUID]
		}
	}
	return name
}

// ParseNameMap reads the node-name map of OpenSM and the InfiniBand tools: on
// each line a GUID and a name, which is in quotes or runs to a comment.
func ParseNameMap(text string) (NameMap, error) {
	names := NameMap{}
	for number, line := range lines(text) {
		if line[0] == '#' {
			continue
		}
		guid, name, err := parseName(line)
		if earlier, ok := names[guid]; err == nil && ok && earlier != name {
			err = fmt.Errorf("%v is named %.80q here and %.80q above", guid, name, earlier)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		names[guid] = name
	}
	return names, nil
}

func parseName(line string) (mad.GUID, string, error) {
	end := strings.IndexFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
	if end < 0 {
		end = len(line)
	}
	guid, err := ParseGUID(line[:end])
	if err != nil {
		return 0, "", err
	}
	name := strings.TrimSpace(line[end:])
	if quoted, ok := strings.CutPrefix(name, `"`); ok {
		var rest string
		name, rest, ok = strings.Cut(quoted, `"`)
		if rest = strings.TrimSpace(rest); !ok || rest != "" && rest[0] != '#' {
			return 0, "", errors.New(`a name that starts with a quote must end with one, and can hold none: 0xGUID "name"`)
		}
	} else {
		name, _, _ = strings.Cut(name, "#")
		name = strings.TrimSpace(name)
	}
	if name == "" {
		return 0, "", fmt.Errorf(`%v has no name; write 0xGUID "name"`, guid)
	}
	return guid, name, nil
}

// ParseGUID reads a GUID in hexadecimal: after "0x", or as all its 16 digits,
// which may have colons between them. A shorter number without "0x" is refused,
// because other tools take it for decimal.
func ParseGUID(text string) (mad.GUID, error) {
	digits, prefixed := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	digits = strings.ReplaceAll(digits, ":", "")
	n, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || n == 0 || !prefixed && len(digits) != 16 {
		return 0, fmt.Errorf("%.40q is not a GUID such as 0x0002c90300001234", text)
	}
	return mad.GUID(n), nil
}
