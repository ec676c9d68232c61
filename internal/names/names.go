// Package names prints and parses enumerations and bit masks.
package names

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// Unsigned is any type that an enumeration or a mask is made of.
type Unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Of returns the name of v, or "kind(N)" if it has none.
func Of[T Unsigned](v T, kind string, names map[T]string) string {
	if name, ok := names[v]; ok {
		return name
	}
	return fmt.Sprintf("%s(%d)", kind, uint64(v))
}

// Bits returns the names of the bits of mask, lowest first. A bit with no name
// is given in hexadecimal.
func Bits[T Unsigned](mask T, names map[T]string) []string {
	list := make([]string, 0, bits.OnesCount64(uint64(mask)))
	for ; mask != 0; mask &= mask - 1 {
		bit := mask & -mask
		name, ok := names[bit]
		if !ok {
			name = fmt.Sprintf("%#x", uint64(bit))
		}
		list = append(list, name)
	}
	return list
}

// Mask returns Bits joined by "|", or "0".
func Mask[T Unsigned](mask T, names map[T]string) string {
	if mask == 0 {
		return "0"
	}
	return strings.Join(Bits(mask, names), "|")
}

// ParseMask reads names in any case, and numbers, separated by "|", commas or
// white space.
func ParseMask[T Unsigned](text string, names map[T]string) (T, error) {
	var mask T
words:
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("|, \t\r\n", r) }) {
		for bit, name := range names {
			if strings.EqualFold(word, name) {
				mask |= bit
				continue words
			}
		}
		n, err := strconv.ParseUint(word, 0, bits.Len64(uint64(^T(0))))
		if err != nil {
			return 0, fmt.Errorf("%q is neither the name of a bit nor a number that fits the mask", word)
		}
		mask |= T(n)
	}
	return mask, nil
}
