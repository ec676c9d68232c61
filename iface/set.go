package iface

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// Offer is one table that a driver offers. [Def.Offer] makes it.
type Offer struct {
	header Header
	table  any
}

// Offer returns an offer of table as the given version of the interface. State
// the version that the driver was written for, not d.Version(), which rises
// when the interface grows.
func (d Def[T]) Offer(version Version, table *T) Offer {
	return Offer{Header{GUID: d.GUID(), Version: version, Name: d.Name()}, table}
}

// Set is a driver's answer to interface queries. It does the version logic and
// counts references.
type Set struct {
	offers  []Offer
	destroy func()

	mu      sync.Mutex
	refs    int // the Set itself holds one until it is closed
	closed  bool
	removed bool
}

// NewSet returns a provider of the offers. It calls destroy, if that is not
// nil, when the Set has been closed and its last reference released.
func NewSet(destroy func(), offers ...Offer) *Set {
	return &Set{offers: slices.Clone(offers), destroy: destroy, refs: 1}
}

// Interfaces lists the offers.
func (s *Set) Interfaces() []Header {
	headers := make([]Header, len(s.offers))
	for i, offer := range s.offers {
		headers[i] = offer.header
	}
	return headers
}

// QueryInterface returns a reference to the offer that meets want. It goes on
// answering after Close for as long as a reference keeps the device alive, so
// that the holder of one interface can reach the others.
func (s *Set) QueryInterface(guid uuid.UUID, want Version) (Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.refs == 0:
		return Interface{}, ErrClosed
	case s.removed:
		return Interface{}, ErrRemoved
	}
	var offered []string
	for _, offer := range s.offers {
		if offer.header.GUID != guid {
			continue
		}
		if offer.header.Version.Meets(want) {
			s.refs++
			return Interface{Header: offer.header, Table: offer.table, Release: sync.OnceFunc(s.release)}, nil
		}
		offered = append(offered, offer.header.Version.String())
	}
	if offered == nil {
		return Interface{}, fmt.Errorf("%w: %v", ErrNoInterface, guid)
	}
	return Interface{}, fmt.Errorf("%w: %v is needed and the device offers %s", ErrVersion, want, strings.Join(offered, ", "))
}

// Remove records that the device has gone: queries fail with ErrRemoved from
// now on. Making the tables' own calls fail is the driver's part.
func (s *Set) Remove() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removed = true
}

// Close gives up the opener's hold on the device. It is idempotent.
func (s *Set) Close() error {
	s.mu.Lock()
	first := !s.closed
	s.closed = true
	s.mu.Unlock()
	if first {
		s.release()
	}
	return nil
}

func (s *Set) release() {
	s.mu.Lock()
	s.refs--
	last := s.refs == 0
	s.mu.Unlock()
	if last && s.destroy != nil {
		s.destroy()
	}
}
