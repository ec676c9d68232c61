// Package verbena is the root of an RDMA stack for Go, and exports nothing.
// Programs import [github.com/verbena/verbena/verbs] and a driver, such
// as [github.com/verbena/verbena/drivers/rxe].
//
// The command imports this package to carry the source from which "verbena run"
// builds its libraries. Only a package at the root can embed go.mod.
package verbena
