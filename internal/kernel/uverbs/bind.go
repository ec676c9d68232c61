package uverbs

import (
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// Posting does not allocate, even to refuse.
var (
	errZeroBasedType1 = fmt.Errorf("%w: only a window of type 2 can be ZeroBased", driver.ErrInvalid)
	errEmptyType2     = fmt.Errorf("%w: a window of type 2 cannot be bound to 0 bytes; invalidate it", driver.ErrInvalid)
	errOtherPD        = fmt.Errorf("%w: the window and the region are of different PDs", driver.ErrInvalid)
	errNotBindable    = fmt.Errorf("%w: the region was not registered with WindowBind", driver.ErrInvalid)
	errNotWritable    = fmt.Errorf("%w: a window that grants writing needs a region with LocalWrite", driver.ErrInvalid)
	errOutsideRegion  = fmt.Errorf("%w: the window reaches outside the region", driver.ErrInvalid)
)

// CheckBind checks a bind before it is posted. A ConnectX takes one as an edit
// of a key and knows nothing of these rules, and rdma_rxe may report a breach as
// a mere flush. The last two arguments do not matter for a bind of length 0.
func CheckBind(bind *driver.Bind, kind driver.MWType, region *driver.MRConfig, samePD bool) error {
	switch {
	case kind == driver.MWType1 && bind.Access&driver.ZeroBased != 0:
		return errZeroBasedType1
	case bind.Length == 0 && kind == driver.MWType2:
		return errEmptyType2
	case bind.Length == 0:
		return nil
	}
	switch offset := bind.Addr - region.IOVA; {
	case !samePD:
		return errOtherPD
	case region.Access&driver.WindowBind == 0:
		return errNotBindable
	case bind.Access&(driver.RemoteWrite|driver.RemoteAtomic) != 0 && region.Access&driver.LocalWrite == 0:
		return errNotWritable
	case offset > region.Length || bind.Length > region.Length-offset:
		return errOutsideRegion
	}
	return nil
}
