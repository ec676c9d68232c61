package loopback

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/verbena/verbena/verbs/driver"
)

type domain struct{ hca *hca }

func (d *device) allocPD(h driver.Handle) (driver.Handle, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := checkRoom("PDs", d.pds); err != nil {
		return nil, err
	}
	d.pds++
	return &domain{h.(*hca)}, nil
}

func (d *device) deallocPD(driver.Handle) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pds--
	return nil
}

type region struct {
	pd     *domain
	key    uint32
	iova   uint64
	access driver.Access
	bytes  []byte
}

func (d *device) registerMR(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch err := errors.Join(config.Access.CheckRegion(), checkRoom("regions", len(d.regions))); {
	case err != nil:
		return driver.MR{}, err
	case config.Kind == driver.MemoryDMABuf:
		return driver.MR{}, fmt.Errorf("dma-buf memory: %w", errors.ErrUnsupported)
	case config.Length > maxRegion || config.IOVA+config.Length < config.IOVA:
		return driver.MR{}, fmt.Errorf("%w: a region of %d bytes at %#x", driver.ErrInvalid, config.Length, config.IOVA)
	}
	// Addr stays valid, and does not move, until the region is deregistered.
	r := &region{pd.(*domain), d.newID() << 8, config.IOVA, config.Access, unsafe.Slice((*byte)(config.Addr), config.Length)}
	d.regions[r.key] = r
	return driver.MR{Handle: r, LKey: r.key, RKey: r.key}, nil
}

func (d *device) deregisterMR(mr driver.Handle) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.regions, mr.(*region).key)
	return nil
}

// memory is the pieces of one request.
type memory [maxSGE][]byte

// resolve returns the memory of an SGL and its length, if the keys grant access.
func (d *device) resolve(pd *domain, sgl []driver.SGE, access driver.Access) (m memory, length int, ok bool) {
	for i, sge := range sgl {
		if sge.Length == 0 {
			continue // its key and address mean nothing
		}
		r := d.regions[sge.LKey]
		if r == nil || r.pd != pd || r.access&access != access {
			return m, 0, false
		}
		offset, size := sge.Addr-r.iova, uint64(len(r.bytes))
		if offset > size || uint64(sge.Length) > size-offset {
			return m, 0, false
		}
		m[i] = r.bytes[offset:][:sge.Length]
		length += int(sge.Length)
	}
	return m, length, true
}

// move copies all of from, for which to has room.
func move(to, from memory) {
	next := 0
	for _, piece := range from {
		for len(piece) > 0 {
			n := copy(to[next], piece)
			if piece, to[next] = piece[n:], to[next][n:]; len(to[next]) == 0 {
				next++
			}
		}
	}
}
