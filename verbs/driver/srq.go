package driver

import "github.com/verbena/verbena/internal/names"

// SRQConfig describes a shared receive queue to create.
type SRQConfig struct {
	_      [0]func() // no ==, so that any field can be added
	Depth  int
	MaxSGE int
	Cookie uint64 // names the SRQ in events
}

// SRQ is a shared receive queue and its hot path.
type SRQ struct {
	_             struct{}
	Handle        Handle
	Depth, MaxSGE int // at least what was asked for

	// PostRecv is as QP.PostRecv. Its calls overlap neither with each other nor
	// with ModifySRQ, but do with the polling of any CQ.
	PostRecv func(wrs []RecvWR) (int, error) `since:"1.0"`
}

// SRQAttr holds the attributes of an SRQ.
type SRQAttr struct {
	_      struct{}
	Depth  int
	MaxSGE int
	// Limit arms EventSRQLimit, which comes once when fewer than this many
	// requests are left. It is 0 when not armed.
	Limit int
}

// SRQAttrMask says which fields of an SRQAttr to set.
type SRQAttrMask uint32

// The attributes that can be set.
const (
	SRQAttrDepth SRQAttrMask = 1 << 0
	SRQAttrLimit SRQAttrMask = 1 << 1
)

var srqAttrNames = map[SRQAttrMask]string{SRQAttrDepth: "Depth", SRQAttrLimit: "Limit"}

func (m SRQAttrMask) String() string { return names.Mask(m, srqAttrNames) }
