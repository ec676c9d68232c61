package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/shm"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/internal/memprobe"
	"github.com/verbena/verbena/internal/shmem"
	"github.com/verbena/verbena/verbs/driver"
)

type pd struct {
	queue.PD
	owner *owner
}

func (d *Device) allocPD(hca driver.Handle) (driver.Handle, error) {
	return create(d, kindPD, func() (driver.Handle, error) { return &pd{owner: hca.(*owner)}, nil })
}

func (d *Device) deallocPD(driver.Handle) error {
	return d.destroy(kindPD, func() error { return nil })
}

func checkRegion(config *driver.MRConfig) error {
	switch {
	case config.Kind != driver.MemoryPrivate && config.Kind != driver.MemoryShared:
		return fmt.Errorf("memory of kind %v: %w", config.Kind, errors.ErrUnsupported)
	case config.Access&driver.OnDemand != 0:
		return fmt.Errorf("access OnDemand: %w", errors.ErrUnsupported)
	case config.Length > queue.MaxMRSize:
		return fmt.Errorf("%w: the region has %d bytes, and the device allows %d", driver.ErrLimit, config.Length, uint64(queue.MaxMRSize))
	case config.Addr == nil || config.Length == 0 || config.IOVA > math.MaxUint64-config.Length:
		return fmt.Errorf("%w: the region is empty, or wraps around", driver.ErrInvalid)
	}
	return config.Access.CheckRegion()
}

// file is a memory file that local peers may map. The device holds it open for as long
// as it has a region that is long enough to be lent.
type file struct {
	queue.File
	regions int
}

func (d *Device) registerMR(domain driver.Handle, config driver.MRConfig) (driver.MR, error) {
	if err := cmp.Or(d.Err(), checkRegion(&config)); err != nil {
		return driver.MR{}, err
	}
	mem := unsafe.Slice((*byte)(config.Addr), config.Length) // the caller keeps it valid
	if config.Kind == driver.MemoryPrivate {
		// A window may give write access to a region that has none.
		if err := memprobe.Check(mem, config.Access&(driver.LocalWrite|driver.WindowBind) != 0); err != nil {
			return driver.MR{}, err
		}
	}
	return create(d, kindMR, func() (driver.MR, error) {
		r := new(queue.Region)
		if config.Kind == driver.MemoryShared && d.listener != nil && len(mem) >= shm.MinLent {
			r.File = d.holdFile(config.FD)
			r.FileOffset = config.Offset
		}
		d.shared.Register(r, &domain.(*pd).PD, mem, config.IOVA, config.Access)
		return driver.MR{Handle: r, LKey: r.Key(), RKey: r.Key()}, nil
	})
}

func (d *Device) setShadow(mr driver.Handle, shadow faults.Shadow) {
	mr.(*queue.Region).Shadow = shadow
	d.passThroughLanes()
}

func (d *Device) deregisterMR(mr driver.Handle) error {
	r := mr.(*queue.Region)
	if err := d.destroy(kindMR, func() error { return d.shared.Deregister(r) }); err != nil {
		return err
	}
	for _, l := range d.lanes.All() {
		l.Recall(r)
	}
	// The region holds its file until here. Otherwise a call for the file's last region
	// could withdraw it while a peer still reads this one's loans.
	if r.File != nil && d.releaseFile(r.File.Inode) {
		for _, l := range d.lanes.All() {
			l.Withdraw(r.File)
		}
		shmem.CloseFD(r.File.FD)
	}
	return nil
}

// releaseFile reports whether that was the file's last region. A later region of the
// same file gets a new queue.File.
func (d *Device) releaseFile(inode uint64) (last bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.files[inode]
	f.regions--
	if f.regions == 0 {
		delete(d.files, inode)
	}
	return f.regions == 0
}

func (d *Device) allocMW(domain driver.Handle, kind driver.MWType) (driver.MW, error) {
	return create(d, kindMW, func() (driver.MW, error) {
		if kind != driver.MWType1 && kind != driver.MWType2 {
			return driver.MW{}, fmt.Errorf("%w: there are no windows of %v", driver.ErrInvalid, kind)
		}
		w := d.shared.AllocWindow(&domain.(*pd).PD, kind)
		return driver.MW{Handle: w, RKey: w.Key()}, nil
	})
}

func (d *Device) deallocMW(mw driver.Handle) error {
	return d.destroy(kindMW, func() error {
		d.shared.FreeWindow(mw.(*queue.Window))
		return nil
	})
}
