package host

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin/internal/crossing"
	"github.com/verbena/verbena/plugin/internal/protocol"
)

// unbridged is an interface that the device has and the host cannot reach. It is
// the error of its own query.
type unbridged struct {
	iface.Header
	theirs string // the package of the plugin's bridge, if it has one
}

func (u unbridged) Error() string {
	remedy := "neither this program nor the plugin has a bridge for it; both must import a package that calls bridge.Derive or bridge.Register for it"
	if ours, found := crossing.Find(u.GUID, u.Version); found && u.theirs == "" {
		remedy = fmt.Sprintf("the plugin has no bridge for it; build the plugin with import _ %q", ours.Package)
	} else if u.theirs == "main" {
		remedy = "this program has no bridge for it; move the plugin's out of its package main, and import it in both"
	} else if u.theirs != "" {
		remedy = fmt.Sprintf("this program has no bridge for it; add import _ %q", u.theirs)
	}
	return fmt.Sprintf("the plugin's device has %q %v, but %s", u.Name, u.Version, remedy)
}

func (unbridged) Unwrap() []error { return []error{iface.ErrNoInterface, errors.ErrUnsupported} }

func sameMajor(h iface.Header, guid uuid.UUID, version iface.Version) bool {
	return h.GUID == guid && h.Version.Major() == version.Major()
}

// listUnbridged takes over the plugin's list, less what would be listed twice.
func (d *device) listUnbridged(list []*protocol.Unbridged) {
	bridged := d.set.Interfaces()
	seen := map[iface.Header]bool{}
	for _, in := range list {
		guid, err := uuid.FromBytes(in.GetGuid())
		version := iface.Version(in.GetVersion())
		key := iface.Header{GUID: guid, Version: iface.V(version.Major(), 0)}
		if err != nil || seen[key] || slices.ContainsFunc(bridged, func(h iface.Header) bool { return sameMajor(h, guid, version) }) {
			continue
		}
		seen[key] = true
		d.unbridged = append(d.unbridged, unbridged{iface.Header{Name: string(in.GetName()), GUID: guid, Version: version}, in.GetBridge()})
	}
}

func (d *device) Interfaces() []iface.Header {
	headers := d.set.Interfaces()
	for _, u := range d.unbridged {
		headers = append(headers, u.Header)
	}
	return headers
}

func (d *device) QueryInterface(guid uuid.UUID, want iface.Version) (iface.Interface, error) {
	if d.Life.Err() != nil {
		d.set.Remove()
	}
	answer, err := d.set.QueryInterface(guid, want)
	if !errors.Is(err, iface.ErrNoInterface) && !errors.Is(err, iface.ErrVersion) {
		return answer, err
	}
	for _, u := range d.unbridged {
		switch {
		case u.GUID != guid:
		case u.Version.Meets(want):
			return iface.Interface{}, u
		case errors.Is(err, iface.ErrNoInterface):
			err = fmt.Errorf("%w: %v is needed and the device offers %v", iface.ErrVersion, want, u.Version)
		default:
			err = fmt.Errorf("%w, %v", err, u.Version)
		}
	}
	return iface.Interface{}, err
}
