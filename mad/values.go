package mad

// The value types that applications share with drivers.
//go:generate go run ../internal/rig/reexport PortAttr Address
