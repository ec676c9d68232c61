package verbs

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// SRQConfig describes a shared receive queue.
type SRQConfig struct {
	_      [0]func() // no ==, so that any field can be added
	Depth  int       // the default is 128
	MaxSGE int       // the default is 4, if the device has that many
}

// SRQ is a receive queue that many QPs share.
type SRQ struct {
	obj  object
	cqs  cqSet
	recv recvQueue
}

// CreateSRQ returns a new shared receive queue.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	srq, err := pd.newSRQ(config, nil, func(config driver.SRQConfig) (driver.SRQ, error) {
		return pd.obj.hca.table.CreateSRQ(pd.obj.handle, config)
	})
	return srq, failed("CreateSRQ", err)
}

func (pd *PD) newSRQ(config SRQConfig, uses []Object, create func(driver.SRQConfig) (driver.SRQ, error)) (*SRQ, error) {
	c := pd.obj.hca
	if c.attr.MaxSRQ == 0 {
		return nil, fmt.Errorf("the device has no SRQs: %w", errors.ErrUnsupported)
	}
	config.Depth = cmp.Or(config.Depth, min(defaultDepth, c.attr.MaxSRQDepth))
	config.MaxSGE = cmp.Or(config.MaxSGE, min(defaultSGE, c.attr.MaxSRQSGE))
	if err := checkLimits(limit{"Depth", config.Depth, c.attr.MaxSRQDepth}, limit{"MaxSGE", config.MaxSGE, c.attr.MaxSRQSGE}); err != nil {
		return nil, err
	}
	srq := &SRQ{cqs: cqsAmong(uses)}
	err := c.create(srq, "SRQ", append([]Object{pd}, uses...), func() (driver.Handle, error) {
		got, err := create(driver.SRQConfig{Depth: config.Depth, MaxSGE: config.MaxSGE, Cookie: srq.obj.id})
		srq.recv.init(got.PostRecv, got.Depth, got.MaxSGE)
		return got.Handle, err
	}, srq.destroy)
	if err != nil {
		return nil, err
	}
	return srq, nil
}

func (srq *SRQ) base() *object {
	if srq == nil {
		return nil
	}
	return &srq.obj
}

func (srq *SRQ) String() string { return srq.obj.String() }

// Close destroys the SRQ. Its outstanding requests get no completions.
func (srq *SRQ) Close() error { return srq.obj.close() }

func (srq *SRQ) destroy() error {
	srq.recv.mu.Lock()
	defer srq.recv.mu.Unlock()
	err := srq.cqs.unpolled(func() error { return gone(srq.obj.hca.table.DestroySRQ(srq.obj.handle)) })
	if err == nil {
		srq.recv.refuse = ErrClosed
	}
	return err
}

// PostRecv is as [QP.PostRecv].
func (srq *SRQ) PostRecv(wrs ...RecvWR) (n int, err error) { return srq.recv.postAll(wrs) }

// Query returns the size of the SRQ, and its limit if that is armed.
func (srq *SRQ) Query() (SRQAttr, error) {
	return query(&srq.obj, "Query", func() (SRQAttr, error) { return srq.obj.hca.table.QuerySRQ(srq.obj.handle) })
}

// Modify resizes the SRQ, or arms EventSRQLimit, or both.
func (srq *SRQ) Modify(attr SRQAttr, mask SRQAttrMask) error {
	c, q := srq.obj.hca, &srq.recv
	return failed("Modify", c.use(func() error {
		q.mu.Lock()
		defer q.mu.Unlock()
		depth := q.depth
		if mask&SRQAttrDepth != 0 {
			depth = attr.Depth
		}
		switch {
		case mask&^(SRQAttrDepth|SRQAttrLimit) != 0:
			return fmt.Errorf("attribute %v: %w", mask&^(SRQAttrDepth|SRQAttrLimit), errors.ErrUnsupported)
		case mask&SRQAttrDepth != 0 && c.attr.Caps&DeviceResizeSRQ == 0:
			return fmt.Errorf("the device cannot resize an SRQ: %w", errors.ErrUnsupported)
		case mask&SRQAttrDepth != 0 && (depth <= 0 || depth > c.attr.MaxSRQDepth):
			return fmt.Errorf("%w: Depth is %d, and the device allows 1 to %d", ErrInvalid, depth, c.attr.MaxSRQDepth)
		case mask&SRQAttrLimit != 0 && (attr.Limit < 0 || attr.Limit > depth):
			return fmt.Errorf("%w: Limit is %d, and the SRQ holds %d", ErrInvalid, attr.Limit, depth)
		}
		err := c.table.ModifySRQ(srq.obj.handle, attr, mask)
		if err == nil {
			q.depth = depth
		}
		return err
	}, srq))
}
