package ibsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	"github.com/verbena/verbena/registry"
)

// maxSimName leaves room in a socket address for the longest suffix.
const maxSimName = 90

func init() { registry.Register(registry.Driver{Name: "ibsim", Devices: devices, Open: open}) }

func defaultSim() string { return cmp.Or(os.Getenv("IBSIM_SOCKNAME"), "sim") }

func info(sim string) registry.Info {
	return registry.Info{Name: sim, Description: "a port on the ibsim fabric simulator", Rank: -1}
}

func devices(context.Context) ([]registry.Info, error) {
	if !running(defaultSim()) {
		return nil, nil
	}
	return []registry.Info{info(defaultSim())}, nil
}

func open(ctx context.Context, spec string) (*registry.Device, error) {
	sim, options, err := registry.ParseSpec(spec, "node")
	if err != nil {
		return nil, err
	}
	d := &device{sim: cmp.Or(sim, defaultSim()), node: cmp.Or(options["node"], os.Getenv("SIM_HOST"))}
	switch {
	case len(d.sim) > maxSimName:
		return nil, fmt.Errorf("%w: the simulator's name has %d bytes, and the limit is %d", registry.ErrBadName, len(d.sim), maxSimName)
	case len(d.node) > maxNodeName:
		return nil, fmt.Errorf("%w: node %q is longer than the simulator's limit of %d bytes", registry.ErrBadName, d.node, maxNodeName)
	}
	d.client, err = connect(ctx, d.sim, d.node, false)
	switch {
	case errors.Is(err, errRefused) && d.node != "":
		return nil, fmt.Errorf("%w: %w: it has no node %q, or has %d clients already", registry.ErrNoDevice, err, d.node, maxClients)
	case errors.Is(err, errRefused):
		return nil, fmt.Errorf("%w: it has %d clients already; one that crashed keeps its slot until ibsim is restarted", err, maxClients)
	case err != nil:
		return nil, err
	}
	d.mux = madmux.New(madmux.Link{Ports: d.ports, Admit: d.admit, Transmit: d.transmit})
	d.set = iface.NewSet(d.destroy, d.mux.Offer())
	ports, err := d.ports()
	if err != nil {
		d.destroy()
		return nil, err
	}
	d.port = ports[0].Number
	d.readers.Go(func() { d.read(d.client) })
	return registry.NewDevice(info(d.sim), d.set, d.set), nil
}
