//go:build !linux

package share

import (
	"context"
	"errors"
)

// Member is never made on this system.
type Member struct{}

// Join returns errors.ErrUnsupported.
func Join(context.Context, Config) (*Member, error) { return nil, errors.ErrUnsupported }

// The methods are as on Linux, where they are described.

func (*Member) Home() int                          { return 0 }
func (*Member) Socket(int) int                     { return -1 }
func (*Member) Claim(context.Context) (int, error) { return 0, errors.ErrUnsupported }
func (*Member) Close()                             {}
func (*Member) Offer(string) (func(), error)       { return func() {}, nil }
func (*Member) SendTo(int, []byte) bool            { return false }
func (*Member) SendToOffer(string, []byte) bool    { return false }
func (*Member) Broadcast([]byte) bool              { return false }
