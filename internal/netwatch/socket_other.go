//go:build !linux

package netwatch

import "errors"

// socket is never made: only Linux has rtnetlink.
type socket struct{}

func openSocket() (*socket, []Link, error) { return nil, nil, errors.ErrUnsupported }

func (*socket) next() ([]Link, error) { return nil, errors.ErrUnsupported }
func (*socket) speed(string) int      { return 0 }
func (*socket) close()                {}
