package registry

import (
	"fmt"
	"slices"
	"strings"
)

// ParseSpec is for drivers. It splits "DEVICE,key=value,..." into the device,
// which may be absent, and the options. Spaces around the parts are ignored. A
// key that is not among keys, or is given twice, is an error that wraps
// ErrBadName.
func ParseSpec(spec string, keys ...string) (device string, options map[string]string, err error) {
	options = map[string]string{}
	for i, part := range strings.Split(spec, ",") {
		key, value, isOption := strings.Cut(part, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		_, repeated := options[key]
		switch {
		case !isOption && i == 0:
			device = key
		case !isOption && key == "":
		case !isOption:
			return "", nil, fmt.Errorf("%w: option %q is not key=value", ErrBadName, key)
		case len(keys) == 0:
			return "", nil, fmt.Errorf("%w: unknown option %q; this device takes none", ErrBadName, key)
		case !slices.Contains(keys, key):
			return "", nil, fmt.Errorf("%w: unknown option %q; the options are %s", ErrBadName, key, strings.Join(keys, ", "))
		case repeated:
			return "", nil, fmt.Errorf("%w: option %q is given twice", ErrBadName, key)
		default:
			options[key] = value
		}
	}
	return device, options, nil
}
