// Package crossing is where bridges meet the transport, so that package bridge
// need not import gRPC, nor export what only the transport uses.
package crossing

import (
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
)

// Bridge carries one major version of an interface.
type Bridge struct {
	GUID    uuid.UUID
	Version iface.Version // the highest that this build knows
	Name    string
	Package string // the one that registers it
	// Proxy makes the host's table, with just those calls.
	Proxy func(device *Remote, index int, version iface.Version, calls []string) (iface.Offer, error)
	// Stub queries the plugin's device, and returns what it has of the host's version.
	Stub func(device *Local, provider iface.Provider, host iface.Version) (Stub, error)
}

// Stub is one interface of a device in the plugin.
type Stub struct {
	Version iface.Version
	Calls   []string
	Methods map[string]Handler
}

var bridges struct {
	sync.Mutex
	all []Bridge
}

// Register adds a bridge, or panics if its interface has one.
func Register(b Bridge) {
	bridges.Lock()
	defer bridges.Unlock()
	if slices.ContainsFunc(bridges.all, func(old Bridge) bool { return old.Carries(b.GUID, b.Version) }) {
		panic(fmt.Sprintf("bridge: major version %d of %s has a bridge already", b.Version.Major(), b.Name))
	}
	bridges.all = append(bridges.all, b)
}

// Bridges returns all that are registered.
func Bridges() []Bridge {
	bridges.Lock()
	defer bridges.Unlock()
	return slices.Clone(bridges.all)
}

// Find returns the bridge for that GUID and major version.
func Find(guid uuid.UUID, version iface.Version) (Bridge, bool) {
	for _, b := range Bridges() {
		if b.Carries(guid, version) {
			return b, true
		}
	}
	return Bridge{}, false
}

// Carries reports whether b is for that GUID and major version.
func (b Bridge) Carries(guid uuid.UUID, version iface.Version) bool {
	return b.GUID == guid && b.Version.Major() == version.Major()
}

// Scope is what the bridges of one open device share, on either side.
type Scope struct {
	values sync.Map

	mu      sync.Mutex
	closers []func()
}

// Shared returns the value of key, which is fresh if the key is new.
func (s *Scope) Shared(key, fresh any) any {
	value, _ := s.values.LoadOrStore(key, fresh)
	return value
}

// OnClose adds to what Close runs.
func (s *Scope) OnClose(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, f)
}

// Close runs what OnClose was given, last first.
func (s *Scope) Close() {
	s.mu.Lock()
	closers := s.closers
	s.closers = nil
	s.mu.Unlock()
	for _, f := range slices.Backward(closers) {
		f()
	}
}
