// Package cm tests connection management and rsocket against the real kernel
// and the real librdmacm programs, in the lab:
//
//	go test -tags lab ./internal/rig/interop/cm
package cm
