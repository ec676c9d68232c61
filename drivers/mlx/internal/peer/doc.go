// Package peer is the C side of the driver's benchmark: a loop of posting and
// polling through the real libmlx5, with no Go in it. It is behind the ibverbs
// build tag, and a package of its own because a test file cannot use cgo.
package peer
