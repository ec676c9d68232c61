//go:build amd64 || arm64

package mlx

import (
	"fmt"

	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/internal/uverbs"
	"github.com/verbena/verbena/internal/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// createAH builds the address that each send will carry. Only Ethernet needs
// the kernel, to find the next hop.
func createAH(ah *uverbs.AH) error {
	path := &ah.Attr
	if ah.Context.Ports[path.Port-1].LinkLayer != driver.LinkEthernet {
		ah.Private = queue.InfiniBandAddress(path)
		return nil
	}
	var resp command.AHResp
	if err := ah.Create(uverbs.UData{Out: abi.Bytes(&resp)}); err != nil {
		return err
	}
	// The kernel's handle holds the GID, so its type cannot change any more.
	kind := driver.GIDRoCEv1
	if ah.Context.Device.PortAttr(int(path.Port), fmt.Sprintf("gid_attrs/types/%d", path.GIDIndex)) == "RoCE v2" {
		kind = driver.GIDRoCEv2
	}
	ah.Private = queue.RoCEAddress(path, resp.DMAC, kind)
	return nil
}

func addressOf(ah driver.Handle) *queue.Address { return ah.(*uverbs.AH).Private.(*queue.Address) }

// The device takes a bind as an edit of a key, and knows nothing of these rules.
var (
	errZeroBasedType1 = fmt.Errorf("%w: only a window of type 2 can be ZeroBased", driver.ErrInvalid)
	errEmptyType2     = fmt.Errorf("%w: a window of type 2 cannot be bound to 0 bytes; invalidate it", driver.ErrInvalid)
	errOtherPD        = fmt.Errorf("%w: the window and the region are of different PDs", driver.ErrInvalid)
	errNotBindable    = fmt.Errorf("%w: the region was not registered with WindowBind", driver.ErrInvalid)
	errNotWritable    = fmt.Errorf("%w: a window that grants writing needs a region with LocalWrite", driver.ErrInvalid)
	errOutsideRegion  = fmt.Errorf("%w: the window reaches outside the region", driver.ErrInvalid)
)

// windowOf checks a bind, and finds what its handles stand for.
func windowOf(bind *driver.Bind) (queue.Window, error) {
	mw := bind.MW.(*uverbs.MW)
	window := queue.Window{Type: mw.Type}
	switch {
	case mw.Type == driver.MWType1 && bind.Access&driver.ZeroBased != 0:
		return window, errZeroBasedType1
	case bind.Length == 0 && mw.Type == driver.MWType2:
		return window, errEmptyType2
	case bind.Length == 0:
		return window, nil
	}
	mr := bind.MR.(*uverbs.MR)
	window.LKey = mr.LKey
	switch region, offset := &mr.Config, bind.Addr-mr.Config.IOVA; {
	case mr.PD != mw.PD:
		return window, errOtherPD
	case region.Access&driver.WindowBind == 0:
		return window, errNotBindable
	case bind.Access&(driver.RemoteWrite|driver.RemoteAtomic) != 0 && region.Access&driver.LocalWrite == 0:
		return window, errNotWritable
	case offset > region.Length || bind.Length > region.Length-offset:
		return window, errOutsideRegion
	}
	return window, nil
}
