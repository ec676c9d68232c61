package device

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/internal/mirror"
	"github.com/verbena/verbena/verbs/driver"
)

type pd struct {
	roce.PD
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
	case config.Length > roce.MaxMRSize:
		return fmt.Errorf("%w: the region has %d bytes, and the device allows %d", driver.ErrLimit, config.Length, uint64(roce.MaxMRSize))
	case config.Addr == nil || config.Length == 0 || config.IOVA > math.MaxUint64-config.Length:
		return fmt.Errorf("%w: the region is empty, or wraps around", driver.ErrInvalid)
	}
	return config.Access.CheckRegion()
}

func (d *Device) registerMR(domain driver.Handle, config driver.MRConfig) (driver.MR, error) {
	return create(d, kindMR, func() (driver.MR, error) {
		if err := checkRegion(&config); err != nil {
			return driver.MR{}, err
		}
		mem := unsafe.Slice((*byte)(config.Addr), config.Length) // the caller keeps it valid
		r := d.engine.Register(&domain.(*pd).PD, mem, config.IOVA, config.Access, mirror.At(config.Addr))
		if config.Kind == driver.MemoryShared {
			r.Shared = d.local.Share(config.FD, int64(config.Offset), mem)
		}
		return driver.MR{Handle: r, LKey: r.Key(), RKey: r.Key()}, nil
	})
}

func (d *Device) deregisterMR(mr driver.Handle) error {
	return d.destroy(kindMR, func() error {
		r := mr.(*roce.Region)
		err := d.engine.Deregister(r)
		if err == nil && r.Shared != nil {
			d.local.Unshare(r.Shared)
		}
		return err
	})
}

func (d *Device) allocMW(domain driver.Handle, kind driver.MWType) (driver.MW, error) {
	return create(d, kindMW, func() (driver.MW, error) {
		if kind != driver.MWType1 && kind != driver.MWType2 {
			return driver.MW{}, fmt.Errorf("%w: there are no windows of %v", driver.ErrInvalid, kind)
		}
		w := d.engine.AllocWindow(&domain.(*pd).PD, kind)
		return driver.MW{Handle: w, RKey: w.Key()}, nil
	})
}

func (d *Device) deallocMW(mw driver.Handle) error {
	return d.destroy(kindMW, func() error {
		d.engine.FreeWindow(mw.(*roce.Window))
		return nil
	})
}
