// Package filter watches the calls that cross between a consumer and a driver.
// A filter is an [iface.Provider] that wraps another:
//
//	counter := filter.Count(dev)
//	hca, err := verbs.Open(filter.Trace(counter, slog.Default()))
//
// Both filters cover every interface of the device, including those defined
// outside this module. They wrap functions and never handles, so objects made
// through a filter work with interfaces that were queried past it.
//
// # Names of calls
//
// A call of a table is named for its interface and its field: "verbs.CreateQP".
// When a call returns a struct that holds functions, as the create calls of
// verbs do for the hot path, those are wrapped too, and named for the struct as
// well: "verbs.QP.PostSend", "xrc.SRQ.PostRecv". A struct that is returned by
// pointer or as an interface value counts as a handle, and is left alone.
package filter
