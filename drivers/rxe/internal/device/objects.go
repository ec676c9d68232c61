package device

import (
	"fmt"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
	"github.com/verbena/verbena/verbs/driver"
)

// kind is a kind of object, of which the device holds a limited number.
type kind int

const (
	kindPD kind = iota
	kindMR
	kindMW
	kindCQ
	kindSRQ
	kindQP
	kindAH
	kindDomain
	objectKinds
)

var kinds = [objectKinds]struct {
	name string
	most int
}{
	kindPD: {"PDs", queue.MaxPD}, kindMR: {"regions", queue.MaxMR}, kindMW: {"windows", queue.MaxMW},
	kindCQ: {"CQs", queue.MaxCQ}, kindSRQ: {"SRQs", queue.MaxSRQ}, kindQP: {"QPs", queue.MaxQP},
	kindAH: {"address handles", queue.MaxAH}, kindDomain: {"XRC domains", queue.MaxPD},
}

// get runs a control call under the device's lock, unless the device is gone.
func get[T any](d *Device, call func() (T, error)) (value T, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return value, d.err
	}
	return call()
}

// create is get for a call that makes an object.
func create[T any](d *Device, k kind, call func() (T, error)) (T, error) {
	return get(d, func() (value T, err error) {
		if d.counts[k] == kinds[k].most {
			return value, fmt.Errorf("%w: the device allows %d %s", driver.ErrLimit, kinds[k].most, kinds[k].name)
		}
		value, err = call()
		if err == nil {
			d.counts[k]++
		}
		return value, err
	})
}

// destroy runs a call that destroys an object. It works on a device that is gone.
func (d *Device) destroy(k kind, call func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := call()
	if err == nil {
		d.counts[k]--
	}
	return err
}

// VerbsTable returns the table of the verbs interface.
func (d *Device) VerbsTable() *driver.Table {
	return &driver.Table{
		OpenContext: d.openContext, CloseContext: d.closeContext,
		NextEvent: d.nextEvent, Progress: d.lendProcessor,
		QueryDevice: d.queryDevice, QueryPort: d.queryPort, QueryGIDs: d.queryGIDs, QueryPKey: d.queryPKey, QueryCounters: d.queryCounters,
		AllocPD: d.allocPD, DeallocPD: d.deallocPD,
		RegisterMR: d.registerMR, DeregisterMR: d.deregisterMR, ReregisterMR: d.reregisterMR, RedirectMR: d.redirectMR,
		AllocMW: d.allocMW, DeallocMW: d.deallocMW,
		CreateCQ: d.createCQ, ResizeCQ: d.resizeCQ, DestroyCQ: d.destroyCQ,
		CreateSRQ: d.createSRQ, ModifySRQ: d.modifySRQ, QuerySRQ: d.querySRQ, DestroySRQ: d.destroySRQ,
		CreateQP: d.createQP, ModifyQP: d.modifyQP, QueryQP: d.queryQP, QueryFailure: d.queryFailure, DrainQP: d.drainQP, DestroyQP: d.destroyQP,
		CreateAH: d.createAH, DestroyAH: d.destroyAH, AttachMulticast: d.attachMulticast, DetachMulticast: d.detachMulticast,
	}
}
