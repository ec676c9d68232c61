package mad

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/mad/driver"
)

// QueryPorts lists the ports of a device.
func QueryPorts(dev iface.Provider) ([]PortAttr, error) {
	ref, err := iface.Query(dev, driver.Def, iface.V(1, 0))
	if err != nil {
		return nil, fmt.Errorf("mad: list ports: %w", err)
	}
	defer ref.Release()
	ports, err := ref.Table.QueryPorts()
	if err != nil {
		return nil, fmt.Errorf("mad: list ports: %w", err)
	}
	return ports, nil
}

// Port is a local port that has been opened for management datagrams.
type Port struct {
	ref        *iface.Ref[driver.Table]
	number     uint8
	guid       GUID
	options    Options
	dispatcher *dispatcher
	close      func() error

	// mu is held, at least for reading, during every call of the driver that is
	// not an agent's.
	mu     sync.RWMutex
	agents map[*Agent]struct{} // nil once the port is closed
}

// Open attaches to the port of dev that has a GUID. Zero means the first port
// that is active, else the first whose link is up, else the first. The device
// stays usable until the port is closed.
func Open(dev iface.Provider, guid GUID, options Options) (*Port, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("mad: open: %w", err)
	}
	ref, err := iface.Query(dev, driver.Def, iface.V(1, 0))
	if err != nil {
		return nil, fmt.Errorf("mad: open: %w", err)
	}
	attr, err := choosePort(ref.Table, guid, options.PortNumber)
	if err != nil {
		ref.Release()
		return nil, fmt.Errorf("mad: open: %w", err)
	}
	p := &Port{
		ref: ref, number: attr.Number, guid: attr.GUID, options: options,
		dispatcher: &dispatcher{limit: options.Dispatchers}, agents: map[*Agent]struct{}{},
	}
	p.close = sync.OnceValue(p.shutdown)
	return p, nil
}

func choosePort(table *driver.Table, guid GUID, number uint8) (PortAttr, error) {
	ports, err := table.QueryPorts()
	if err != nil {
		return PortAttr{}, err
	}
	if len(ports) == 0 {
		return PortAttr{}, fmt.Errorf("%w: the device has none for management datagrams", ErrNoPort)
	}
	var fitting []PortAttr
	var others []string
	for _, p := range ports {
		switch {
		case number != 0 && p.Number != number:
		case guid == 0 || p.GUID == guid:
			fitting = append(fitting, p)
		default:
			others = append(others, p.GUID.String())
		}
	}
	switch {
	case len(fitting) > 0:
		rank := func(p PortAttr) int { return int(min(p.State, PortActive)) / 2 } // Down, Init or Armed, Active
		return slices.MaxFunc(fitting, func(a, b PortAttr) int { return rank(a) - rank(b) }), nil
	case len(others) == 0:
		return PortAttr{}, fmt.Errorf("%w: the device has none with the number %d", ErrNoPort, number)
	}
	return PortAttr{}, fmt.Errorf("%w: %v; the device has %s", ErrNoPort, guid, strings.Join(others, ", "))
}

// GUID returns the GUID of the port that is attached.
func (p *Port) GUID() GUID { return p.guid }

// Query describes the port as it is now.
func (p *Port) Query() (PortAttr, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.agents == nil {
		return PortAttr{}, fmt.Errorf("mad: port %v: %w", p.guid, ErrClosed)
	}
	ports, err := p.ref.Table.QueryPorts()
	if err != nil {
		return PortAttr{}, fmt.Errorf("mad: port %v: %w", p.guid, err)
	}
	for _, attr := range ports {
		if attr.Number == p.number {
			return attr, nil
		}
	}
	return PortAttr{}, fmt.Errorf("mad: port %v: %w", p.guid, ErrRemoved)
}

// Bind returns an agent for a class and version. ClassSubnet and
// ClassSubnetDirected are one class here: the agent of either sends both, as
// each [Target] asks. A class may be bound many times.
func (p *Port) Bind(class Class, version uint8, options ...BindOption) (*Agent, error) {
	fail := func(err error) (*Agent, error) {
		return nil, fmt.Errorf("mad: bind %v version %d: %w", class, version, err)
	}
	var config bindConfig
	for _, option := range options {
		option(&config)
	}
	binding, err := config.binding(p.number, class.bound(), version)
	if err != nil {
		return fail(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.agents == nil {
		return fail(ErrClosed)
	}
	handle, err := p.ref.Table.Bind(binding)
	if err != nil {
		return fail(err)
	}
	a := newAgent(p, binding, handle)
	p.agents[a] = struct{}{}
	return a, nil
}

// Close closes the port's agents and gives up the device. It is idempotent.
func (p *Port) Close() error { return p.close() }

func (p *Port) shutdown() error {
	p.mu.Lock()
	agents := p.agents
	p.agents = nil
	p.mu.Unlock()
	var errs []error
	for a := range agents {
		errs = append(errs, a.Close())
	}
	p.ref.Release()
	return errors.Join(errs...)
}

func (p *Port) forget(a *Agent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.agents, a)
}
