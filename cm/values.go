package cm

// The value types that applications share with drivers, and their constants.
//go:generate go run ../internal/rig/reexport Params Reason Protocol ServiceID IPHeader Layout MaxRequestData QKey IPHeaderLen ServiceBaseTCP
