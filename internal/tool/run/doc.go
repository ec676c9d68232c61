// Package run starts programs that are written against libibverbs on a Verbena
// device. It provides the two libraries of internal/libibverbs, and the
// environment that makes the dynamic loader use them:
//
//	program, err := run.FindProgram("ib_write_bw")
//	device, err := run.CheckDevice(ctx, "rxe:loss=0.01")
//	dir, err := run.Libraries(ctx, os.Stderr)
//	err = run.Exec(ctx, program, args, run.Variables(dir, device))
//
// The libraries need cgo, and the command is static. So the command carries
// their source, and builds them into the user's cache unless it finds them
// ready-made. A directory of libraries has a stamp with the digest of their
// source, which is written last.
//
// It works only on Linux. Elsewhere every function fails and says so.
package run

import "errors"

// These errors are why a shell would end with status 127 and 126.
var (
	ErrNotFound  = errors.New("command not found")
	ErrCannotRun = errors.New("cannot run")
)

// A Variable is a setting of the environment.
type Variable struct{ Name, Value string }
