package device

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/lane"
	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/internal/ownfd"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// domain is an XRC domain, which the contexts that name its file share.
type domain struct {
	queue.Domain
	lane      *lane.Lane // of its SRQs and receive QPs
	file      *os.File   // held open, so that no other file gets its identity
	identity  fs.FileInfo
	handles   int
	receivers map[uint32]*qp
}

type domainHandle struct {
	*domain
	owner *owner
}

// XRCTable returns the table of the XRC interface.
func (d *Device) XRCTable() *xrc.Table {
	return &xrc.Table{
		OpenDomain: d.openDomain, CloseDomain: d.closeDomain, CreateSRQ: d.createXRCSRQ,
		CreateSendQP: d.createSendQP, CreateRecvQP: d.createRecvQP, OpenRecvQP: d.openRecvQP,
	}
}

func (d *Device) openDomain(hca driver.Handle, config xrc.DomainConfig) (driver.Handle, error) {
	fresh := &domain{receivers: map[uint32]*qp{}}
	if config.Path != "" {
		if err := fresh.identify(config.Path); err != nil {
			return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
		}
	}
	var opened *domain
	handle, err := create(d, kindDomain, func() (driver.Handle, error) {
		switch i := slices.IndexFunc(d.domains, func(x *domain) bool { return os.SameFile(x.identity, fresh.identity) }); {
		case fresh.file == nil:
			opened = fresh
		case i >= 0 && config.Create && config.Exclusive:
			return nil, fmt.Errorf("%w: %s has a domain already: %w", driver.ErrInvalid, config.Path, fs.ErrExist)
		case i >= 0:
			opened = d.domains[i]
		case !config.Create:
			return nil, fmt.Errorf("%w: %s has no domain on this device; set Create: %w", driver.ErrInvalid, config.Path, fs.ErrNotExist)
		default:
			opened = fresh
		}
		if opened == fresh {
			if err := d.addDomain(fresh); err != nil {
				return nil, err
			}
		}
		opened.handles++
		return &domainHandle{opened, hca.(*owner)}, nil
	})
	if opened != fresh || err != nil {
		fresh.release()
	}
	return handle, err
}

func (d *Device) addDomain(x *domain) (err error) {
	x.lane, err = d.quietestLane()
	if err != nil {
		return err
	}
	d.loads[x.lane].users++
	if x.file != nil {
		d.domains = append(d.domains, x)
	}
	return nil
}

func (x *domain) identify(path string) (err error) {
	x.file, err = ownfd.Lasting(func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return err
	}
	if x.identity, err = x.file.Stat(); err != nil {
		x.release()
	}
	return err
}

func (x *domain) release() {
	if x.file != nil {
		_ = x.file.Close() // it was only read
	}
}

func (d *Device) closeDomain(handle driver.Handle) error {
	return d.destroy(kindDomain, func() error {
		x := handle.(*domainHandle).domain
		x.handles--
		if x.handles == 0 {
			d.loads[x.lane].users--
			d.domains = slices.DeleteFunc(d.domains, func(other *domain) bool { return other == x })
			x.release()
		}
		return nil
	})
}

func (d *Device) createXRCSRQ(domain, protection, cq driver.Handle, config driver.SRQConfig) (xrc.SRQ, error) {
	x := domain.(*domainHandle)
	srq, err := create(d, kindSRQ, func() (driver.SRQ, error) {
		return d.newSRQ(protection.(*pd), config, &x.Domain, d.partIn(x.lane, cq))
	})
	if err != nil {
		return xrc.SRQ{}, err
	}
	return xrc.SRQ{SRQ: srq, Num: srq.Handle.(*queue.SRQ).Num()}, nil
}

func (d *Device) createSendQP(protection driver.Handle, config driver.QPConfig) (driver.QP, error) {
	p := protection.(*pd)
	return create(d, kindQP, func() (driver.QP, error) {
		l, err := d.laneFor(config.SendCQ)
		if err != nil {
			return driver.QP{}, err
		}
		return d.newQP(l, p.owner, config.Cookie, queue.QPConfig{
			Transport: xrc.SendTransport(), Service: wire.XRC, PD: &p.PD, SendCQ: d.partIn(l, config.SendCQ), Cap: config.Cap,
		})
	})
}

func (d *Device) createRecvQP(domain driver.Handle, config driver.QPConfig) (driver.QP, error) {
	x := domain.(*domainHandle)
	return create(d, kindQP, func() (driver.QP, error) {
		if !d.hasRoom(x.lane) {
			return driver.QP{}, fmt.Errorf("%w: the domain's lane holds %d QPs; open another domain", driver.ErrLimit, laneQPs)
		}
		made, err := d.newQP(x.lane, x.owner, config.Cookie, queue.QPConfig{Transport: xrc.RecvTransport(), Service: wire.XRC, Domain: &x.Domain})
		if err == nil {
			q := made.Handle.(*qpHandle).qp
			q.domain = x.domain
			x.receivers[made.Num] = q
		}
		return made, err
	})
}

func (d *Device) openRecvQP(domain driver.Handle, num uint32, config driver.QPConfig) (driver.QP, error) {
	x := domain.(*domainHandle)
	return create(d, kindQP, func() (driver.QP, error) {
		q := x.receivers[num]
		if q == nil {
			return driver.QP{}, fmt.Errorf("%w: the domain has no receive QP %#x", driver.ErrInvalid, num)
		}
		return q.open(x.owner, config.Cookie), nil
	})
}
