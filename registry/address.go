package registry

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Candidates lists the devices that may carry traffic between two IP addresses,
// best first, for the caller to try in turn. local is an address of this host
// or a wildcard, and remote is the zero value for a listener.
//
// Hardware comes first, except for loopback, and then what drivers can make up
// for the address. If $VERBENA_DEVICE is set, only what it names is listed.
func (r *Registry) Candidates(ctx context.Context, local, remote netip.Addr) ([]Info, error) {
	name := strings.TrimSpace(os.Getenv(envDevice))
	if name != "" && name != nameHardware {
		d, spec, err := r.resolve(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("registry: $%s: %w", envDevice, err)
		}
		return []Info{{Driver: d.Name, Name: spec}}, nil
	}
	var madeUp []Info
	for _, d := range r.Drivers() {
		if d.ForAddress == nil || name == nameHardware {
			continue
		}
		if spec, ok := d.ForAddress(local, remote); ok {
			madeUp = append(madeUp, Info{Driver: d.Name, Name: spec})
		}
	}
	if local.IsLoopback() && len(madeUp) > 0 {
		return madeUp, nil
	}
	infos, err := r.Devices(ctx)
	if err != nil {
		return nil, err // a driver that could not list its devices may be hiding hardware
	}
	return append(slices.DeleteFunc(infos, func(info Info) bool { return class(info) != classHardware }), madeUp...), nil
}
