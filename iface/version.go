package iface

import (
	"fmt"
	"strconv"
	"strings"
)

// Version is the version of an interface: major<<8 | minor.
type Version uint16

// V returns the version major.minor.
func V(major, minor uint8) Version { return Version(major)<<8 | Version(minor) }

// Major returns the part that changes when a table breaks compatibility.
func (v Version) Major() uint8 { return uint8(v >> 8) }

// Minor returns the part that changes when a table grows.
func (v Version) Minor() uint8 { return uint8(v) }

// Meets reports whether a table of version v serves a request for want.
func (v Version) Meets(want Version) bool { return v.Major() == want.Major() && v >= want }

// String returns the version as "1.0".
func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major(), v.Minor()) }

// MarshalText encodes the version as String does.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText decodes "MAJOR.MINOR".
func (v *Version) UnmarshalText(text []byte) error {
	before, after, _ := strings.Cut(string(text), ".")
	major, errMajor := strconv.ParseUint(before, 10, 8)
	minor, errMinor := strconv.ParseUint(after, 10, 8)
	if errMajor != nil || errMinor != nil {
		return fmt.Errorf("iface: version %q is not MAJOR.MINOR with both from 0 to 255", text)
	}
	*v = V(uint8(major), uint8(minor))
	return nil
}
