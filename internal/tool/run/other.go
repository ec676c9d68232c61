//go:build !linux

package run

import (
	"context"
	"errors"
	"io"
)

var errNeedsLinux = errors.New("run needs Linux, as libibverbs does: use a Linux container or virtual machine")

func FindProgram(string) (string, error)                         { return "", errNeedsLinux }
func CheckDevice(context.Context, string) (string, error)        { return "", errNeedsLinux }
func Libraries(context.Context, io.Writer) (string, error)       { return "", errNeedsLinux }
func Install(context.Context, string, io.Writer) (string, error) { return "", errNeedsLinux }
func Variables(_, _ string) []Variable                           { return nil }
func Exec(context.Context, string, []string, []Variable) error   { return errNeedsLinux }
