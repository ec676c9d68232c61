package iface

import (
	"cmp"
	"errors"
	"slices"

	"github.com/google/uuid"
)

// Extend returns a provider that has the interfaces of p, and the offers too. An
// offer takes the place of p's with the same GUID and major version.
//
// A reference to an offer keeps the device alive as one to p's own interfaces
// does, and is refused when those are. The result needs no closing.
func Extend(p Provider, offers ...Offer) Provider {
	return &extended{below: p, added: NewSet(nil, offers...)}
}

type extended struct {
	below Provider
	added *Set
}

// adds reports whether an offer has that GUID and major version.
func (e *extended) adds(guid uuid.UUID, version Version) bool {
	return slices.ContainsFunc(e.added.offers, func(offer Offer) bool {
		return offer.header.GUID == guid && offer.header.Version.Major() == version.Major()
	})
}

func (e *extended) Interfaces() []Header {
	own := slices.DeleteFunc(slices.Clone(e.below.Interfaces()), func(h Header) bool { return e.adds(h.GUID, h.Version) })
	return append(own, e.added.Interfaces()...)
}

func (e *extended) QueryInterface(guid uuid.UUID, want Version) (Interface, error) {
	if !e.adds(guid, want) {
		answer, err := e.below.QueryInterface(guid, want)
		if errors.Is(err, ErrNoInterface) {
			return e.added.QueryInterface(guid, want) // it tells of other major versions
		}
		return answer, err
	}
	device, err := e.holdDevice()
	if err != nil {
		return Interface{}, err
	}
	answer, err := e.added.QueryInterface(guid, want)
	if err != nil {
		device.release()
		return Interface{}, err
	}
	releaseOffer := answer.Release
	answer.Release = func() {
		releaseOffer()
		device.release()
	}
	return answer, nil
}

// holdDevice takes a reference to any interface of the device that can be had.
func (e *extended) holdDevice() (Interface, error) {
	var failure error
	for _, h := range e.below.Interfaces() {
		answer, err := e.below.QueryInterface(h.GUID, V(h.Version.Major(), 0))
		if err == nil {
			return answer, nil
		}
		failure = cmp.Or(failure, err)
	}
	return Interface{}, failure
}
