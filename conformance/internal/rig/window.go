package rig

import "github.com/verbena/verbena/verbs/driver"

// Window is a memory window.
type Window struct {
	*Object
	RKey uint32 // of the last bind that was built
}

// NewWindow returns a window in the host's PD.
func (h *Host) NewWindow(kind driver.MWType) *Window {
	w, err := h.TryWindow(h.PD, kind)
	h.Must(err, "AllocMW")
	return w
}

// TryWindow allocates a window, or returns the refusal.
func (h *Host) TryWindow(pd driver.Handle, kind driver.MWType) (*Window, error) {
	raw, err := h.Verbs.AllocMW(pd, kind)
	if err != nil {
		return nil, err
	}
	return &Window{h.own(stageWindow, "DeallocMW", raw.Handle, h.Verbs.DeallocMW), raw.RKey}, nil
}

// Bind returns the request that binds the window to a span, under its next key.
// The zero Span unbinds a window of type 1.
func (w *Window) Bind(to Span, access driver.Access) driver.SendWR {
	w.RKey = w.RKey&^0xff | (w.RKey+1)&0xff
	bind := &driver.Bind{MW: w.Handle, Access: access, RKey: w.RKey}
	if to.Region != nil {
		bind.MR, bind.Addr, bind.Length = to.Region.Handle, to.Addr(), uint64(to.Len)
	}
	return driver.SendWR{ID: w.host.Serial(), Op: driver.OpBindMW, Flags: driver.FlagSignaled, Bind: bind}
}

// Invalidate returns the request that invalidates a key locally.
func (h *Host) Invalidate(key uint32) driver.SendWR {
	return driver.SendWR{ID: h.Serial(), Op: driver.OpLocalInv, Flags: driver.FlagSignaled, Imm: key}
}
